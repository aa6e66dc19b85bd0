"""`ROWMILL_KEY`, the secret key of the protecting steps."""

import os
import secrets
from pathlib import Path
from typing import Final

NO_KEY: Final = (
    "there is no key; make one with: python -c 'import secrets; print(secrets.token_hex(32))', "
    "then export it as ROWMILL_KEY or put ROWMILL_KEY=... in a .env file beside the job"
)
"""The error message for a step that needs a key and has none. It says how to make one."""


def provide_key(directory: Path) -> bool:
    """Add a random `ROWMILL_KEY` to a folder's `.env`, and list that file in `.gitignore`.

    Return False, and keep the old key, if the file already has one.
    """
    _add_lines(directory / ".gitignore", [".env", ".rowmill/", "out/"], 0o666)
    return _add_lines(directory / ".env", [f"ROWMILL_KEY={secrets.token_hex(32)}"], 0o600)


def _add_lines(path: Path, lines: list[str], mode: int) -> bool:
    """Append the lines or settings that a file lacks. Return whether any were added."""
    old = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    present = {_setting(line) for line in old.splitlines()}
    new = "".join(f"{line}\n" for line in lines if _setting(line) not in present)
    if new:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, mode), "w") as file:
            file.write(new if old.endswith("\n") or not old else f"\n{new}")
    return bool(new)


def _setting(line: str) -> str:
    return line.strip().removeprefix("export ").partition("=")[0].strip()

"""`rowmill unmask`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import rowmill


@click.command()
@click.argument("tokens", nargs=-1)
@click.option(
    "--key-env",
    default="ROWMILL_KEY",
    show_default=True,
    metavar="NAME",
    help="The name of the variable that holds the key.",
)
@click.option(
    "--dir",
    "directory",
    default=".",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder whose .env may set that variable.",
)
def unmask(tokens: tuple[str, ...], key_env: str, directory: Path) -> None:
    """Turn tokens back into their values, printed as JSON, one to a line.

    Without TOKENS it reads standard input: a token on each line, or JSON Lines, in which it
    restores every token.
    """
    key = rowmill.host.environment(directory).get(key_env, "")
    if not key.strip():
        # Do not print --key-env's value: the user may have passed the key itself by mistake.
        variable = "ROWMILL_KEY" if key_env == "ROWMILL_KEY" else "the variable named by --key-env"
        raise rowmill.JobError(
            f"there is no key; export {variable}, or name the folder of its .env with --dir"
        )
    if not tokens and sys.stdin.isatty():
        raise click.UsageError("Give tokens as arguments or on standard input.")
    lines = (token.encode(errors="replace") for token in tokens) if tokens else sys.stdin.buffer
    noun = "token" if tokens else "line"
    with suppress(BrokenPipeError):  # as when piped to `head`
        for number, line in enumerate(lines, 1):
            try:
                sys.stdout.buffer.write(_restored_line(line, key) + b"\n")
            except rowmill.RunError as error:
                raise rowmill.RunError(f"{noun} {number}: {error}") from None
        sys.stdout.buffer.flush()


def _restored_line(line: bytes, key: str) -> bytes:
    from rowmill_mask.tokens import TOKEN, unmask

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: restored(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(restored, value))
        is_token = isinstance(value, str) and TOKEN.fullmatch(value)
        return unmask(value, key) if is_token else value

    line = line.removeprefix(b"\xef\xbb\xbf").strip()
    if line.startswith((b"{", b"[")):
        return rowmill.toolkit.encode_json(restored(rowmill.toolkit.decode_json(line)))
    token = line.strip(b'"').decode(errors="replace")
    return line and rowmill.toolkit.encode_json(unmask(token, key))

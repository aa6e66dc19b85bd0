"""Field names and paths in a form that is safe to show and save.

In a document a name can itself be personal data, as in an object keyed by email address.
"""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

Path = tuple[str, ...]
"""A field's path. Each part is a result of `safe_name`, or a pattern."""

ANY_NAME: Final = "*"
ANYTHING: Final = "**"
DATA_NAME: Final = "<data>"
"""What is shown and saved in place of a name that looks like personal data."""
DIGEST_PREFIX: Final = "<name "
_DIGITS: Final = re.compile(r"\d+")
_LONGEST_NAME: Final = 64


def escape_name(name: str) -> str:
    """Put a backslash before each character of a name that has a meaning in a path or pattern."""
    return re.sub(r"[\\.*#<]", r"\\\g<0>", name)


def number_pattern(name: str) -> str:
    """Replace each number in an escaped name by #."""
    return _DIGITS.sub("#", name)


@lru_cache(maxsize=10_000)
def safe_name(name: str) -> str:
    """Return a document's field name, escaped, or a pattern if the name looks like a value."""
    numbers = _DIGITS.findall(name)
    is_token = len(numbers) >= 3 and re.search(r"(?i)[a-z]\d|\d[a-z]", name) and len(name) >= 16
    if "@" in name or len(name) > _LONGEST_NAME or is_token:
        return DATA_NAME
    return number_pattern(escape_name(name)) if sum(map(len, numbers)) >= 4 else escape_name(name)


@lru_cache(maxsize=10_000)
def name_digest(name: str) -> str:
    """Return the digest of a safe name. It has no digits, so `number_pattern` leaves it alone."""
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    return f"{DIGEST_PREFIX}{''.join(chr(ord('a') + byte % 26) for byte in digest[:14])}>"


def is_pattern(name: str) -> bool:
    return name == DATA_NAME or "#" in re.sub(r"(?s)\\.", "", name)


def literal(path: Path) -> Path:
    """Unescape a path. It ends in ANYTHING at the first part that is a pattern or a digest."""
    for at, name in enumerate(path):
        if name in (ANY_NAME, ANYTHING) or name.startswith(DIGEST_PREFIX) or is_pattern(name):
            return (*literal(path[:at]), ANYTHING)
    return tuple(re.sub(r"(?s)\\(.)", r"\1", name) for name in path)


def joined(path: Sequence[str]) -> str:
    return ".".join(path)


def split(text: str) -> Path:
    parts = [""]
    for token in re.findall(r"(?s)\\.|.", text):
        if token == ".":
            parts.append("")
        else:
            parts[-1] += token
    return tuple(parts)

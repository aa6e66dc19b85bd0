"""Names and paths of fields, as they may be shown and saved: in documents a name can be a value."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

Path = tuple[str, ...]
"""Names as `spelt` gives them, or patterns."""

ANY_NAME: Final = "*"
ANYTHING: Final = "**"
DATA_NAME: Final = "<data>"
VEIL: Final = "<name "
_DIGITS: Final = re.compile(r"\d+")
_LONGEST_NAME: Final = 64


def escape_name(name: str) -> str:
    return re.sub(r"[\\.*#<]", r"\\\g<0>", name)


def numbered(name: str) -> str:
    """Put # for each number in an escaped name."""
    return _DIGITS.sub("#", name)


@lru_cache(maxsize=10_000)
def safe_name(name: str) -> str:
    """Escape a name in a document, or give a pattern for one that looks like a value."""
    numbers = _DIGITS.findall(name)
    is_token = len(numbers) >= 3 and re.search(r"(?i)[a-z]\d|\d[a-z]", name) and len(name) >= 16
    if "@" in name or len(name) > _LONGEST_NAME or is_token:
        return DATA_NAME
    return numbered(escape_name(name)) if sum(map(len, numbers)) >= 4 else escape_name(name)


@lru_cache(maxsize=10_000)
def veiled(name: str) -> str:
    """Return a digest that stands for a spelt name. It has no digits, so it joins no series."""
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    return f"{VEIL}{''.join(chr(ord('a') + byte % 26) for byte in digest[:14])}>"


def is_pattern(name: str) -> bool:
    return name == DATA_NAME or "#" in re.sub(r"(?s)\\.", "", name)


def literal(path: Path) -> Path:
    """Return the names as rows have them, with ANYTHING from the first that stands for others."""
    for at, name in enumerate(path):
        if name in (ANY_NAME, ANYTHING) or name.startswith(VEIL) or is_pattern(name):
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

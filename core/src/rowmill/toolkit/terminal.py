"""Escapes text from rows, so that it cannot control a terminal."""

import re
from typing import Final

# Control characters, line separators, and the marks that reorder text.
_ACTIVE: Final = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(line: str) -> str:
    """Escape the characters that a terminal would obey. A line of JSON keeps its meaning."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)

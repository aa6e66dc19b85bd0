"""The log holds text in each column's character set, where a SELECT has it converted."""

import codecs
from collections.abc import Callable
from functools import cached_property
from typing import Any, Final

from rowmill import RunError
from rowmill.toolkit import RESET_ADVICE

Recode = Callable[[bytes], bytes]

_UTF8: Final = ("utf8", "utf8mb3", "utf8mb4", "binary")
_WIDE: Final = {"ucs2": "utf-16-be", "utf16": "utf-16-be", "utf16le": "utf-16-le"}
_WIDE["utf32"] = "utf-32-be"
_COLLATIONS: Final = "SELECT id, character_set_name FROM information_schema.collations"
# Where MariaDB lists the collations that serve several character sets.
_MORE_COLLATIONS: Final = (
    " /*M!101001 UNION SELECT id, character_set_name"
    " FROM information_schema.collation_character_set_applicability */"
)
_SINGLE_BYTE: Final = (
    "SELECT character_set_name FROM information_schema.character_sets WHERE maxlen = 1"
)


class Charsets:
    def __init__(self, fetch: Callable[[str], list[tuple[Any, ...]]]) -> None:
        self._fetch = fetch
        self._tables: dict[str, str] = {}

    @cached_property
    def _names(self) -> dict[int, str]:
        return {int(id): name for id, name in self._fetch(_COLLATIONS + _MORE_COLLATIONS) if id}

    @cached_property
    def readable(self) -> set[str]:
        return {*_UTF8, *_WIDE, *(name for (name,) in self._fetch(_SINGLE_BYTE))}

    def to_utf8(self, collation: int) -> Recode | None:
        """Return a converter to UTF-8, or None if the text is UTF-8 already."""
        if (name := self._names[collation]) in _UTF8:
            return None
        if name in _WIDE:
            return lambda text: text.decode(_WIDE[name]).encode()
        if name not in self.readable:
            raise RunError(f"the log holds text in {name}, which cannot be read; {RESET_ADVICE}")
        if name not in self._tables:  # the server's own table, since Python's differ in places
            every_byte = f"_{name} x'{bytes(range(256)).hex()}'"
            [(self._tables[name],)] = self._fetch(f"SELECT CONVERT({every_byte} USING utf8mb4)")
        table: Any = self._tables[name]
        return lambda text: codecs.charmap_decode(text, "strict", table)[0].encode()

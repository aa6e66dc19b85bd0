"""Noticing that a table's columns changed, which alters its rows with no entry in the log.

A position holds the layout under which each table was last read whole. A table whose layout is
missing or differs is read again.
"""

import re
from typing import Final

import msgspec

from rowmill import Schema

# Within one of these families, a change of type keeps every value or fails.
_FAMILIES: Final = re.compile(
    r"(?P<integer>(tiny|small|medium|big)?int(eger)?(\(\d+\))?( unsigned)?)"
    r"|(?P<text>(varchar|character varying)(\(\d+\))?|(tiny|medium|long)?text)",
    re.IGNORECASE,
)


class Layout(msgspec.Struct, frozen=True):
    """A table's columns, each with its type, and its key."""

    columns: tuple[tuple[str, str], ...]
    key: tuple[str, ...]
    revision: str = ""
    """Any other value from the database that changes when rows change with no log entry."""

    @classmethod
    def of(cls, schema: Schema, revision: str = "") -> "Layout":
        columns = tuple((field.name, field.source_type or field.type) for field in schema.fields)
        return cls(columns, schema.key, revision)

    def alike(self, now: "Layout") -> frozenset[str]:
        """Name the columns that are still there, with a type that keeps their values."""
        after = {name: _family(kind) for name, kind in now.columns}
        return frozenset(name for name, kind in self.columns if after.get(name) == _family(kind))

    def changes(self, now: "Layout") -> list[str]:
        before, after = dict(self.columns), dict(now.columns)
        retyped = {name: kind for name, kind in after.items() if before.get(name, kind) != kind}
        return [
            *(f"{name} was added" for name in after if name not in before),
            *(f"{name} was dropped" for name in before if name not in after),
            *(f"{name} is now {kind}" for name, kind in retyped.items()),
            *["its primary key changed"] * (self.key != now.key),
        ]


def _family(kind: str) -> str:
    match = _FAMILIES.fullmatch(kind)
    return (match and match.lastgroup) or kind

"""What a checkpoint keeps of an incremental read."""

from datetime import datetime
from typing import Any, Final

import msgspec

from rowmill.toolkit import read_versioned
from rowmill_sql.incremental.digests import RowDigests
from rowmill_sql.incremental.row_summary import RowSummary

FORMAT_VERSION: Final = 1

Value = int | datetime
"""A cursor's value. A time has no zone; where the column has one, it is in UTC."""


class Bounds(msgspec.Struct, frozen=True, kw_only=True):
    """Where a table's cursor stood in one snapshot."""

    top: Value | None = None
    """The highest value."""
    newest: Value | None = None
    """The highest value that was not in the future."""
    first_future: Value | None = None
    reach: Value | None = None
    """The lowest value that a transaction may write if it begins after the snapshot."""
    holds: dict[str, Value | None] = {}
    """The lowest value that each open transaction may write, for those whose age does not show
    it."""
    floor: Value | None = None
    """Rows below this are never looked at again."""


class TablePosition(msgspec.Struct, frozen=True, kw_only=True):
    cursor: str
    options: dict[str, str]
    """A digest of each thing that decides which rows are read."""
    hints: dict[str, str] = {}
    """Short digests of the same, for when the job's keys have changed."""
    bounds: Bounds
    digested: tuple[str, ...]
    """The columns that `seen` covers."""
    seen: RowDigests
    """The rows from the floor on, and those without a usable cursor."""
    top_key: tuple[str, int] | None = None
    """The name and highest value of those rows' key, if it is one integer that no step protects."""
    outline: RowSummary | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns, as far as they were recorded."""
        return tuple(self.outline.forms) if self.outline else self.digested


class Position(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    tables: dict[str, TablePosition] = {}

    @classmethod
    def decode(cls, stored: Any) -> "Position":
        return cls() if stored is None else read_versioned(stored, cls, FORMAT_VERSION)

    def encode(self) -> Any:
        return msgspec.to_builtins(self)

    def facts(self) -> dict[str, str]:
        return {name: _described(table) for name, table in self.tables.items()}


def _described(table: TablePosition) -> str:
    top, floor = table.bounds.top, table.bounds.floor
    reached = f"no {table.cursor} yet" if top is None else f"{table.cursor} up to {top}"
    back = "the start" if floor is None else floor
    return f"{reached}; the next run looks back to {back}, over {table.seen.rows:,} row(s)"

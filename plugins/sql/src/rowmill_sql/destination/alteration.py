"""Changes to a table's definition, in the terms that all dialects share."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from rowmill_sql.destination.columns import TargetColumn, same_type


class TableIndex(NamedTuple):
    """An index other than the primary key."""

    name: str
    columns: tuple[str, ...]
    unique: bool
    is_constraint: bool = False


class ColumnChange(NamedTuple):
    """A column's definition before and after an alteration."""

    old: TargetColumn
    new: TargetColumn

    @property
    def retypes(self) -> bool:
        return not same_type(self.old, self.new)


@attrs.frozen(kw_only=True)
class Alteration:
    """The changes that one commit makes to a table's definition."""

    added: Sequence[TargetColumn] = ()
    dropped: Sequence[str] = ()
    changed: Sequence[ColumnChange] = ()
    dropped_uniques: Sequence[TableIndex] = ()
    key: tuple[str, ...] | None = None
    """The primary key, if it changes."""
    replaces_values: bool = False
    """Whether every row is written again, so that a changed column's values need not convert."""
    empties: bool = False
    """Whether all rows are deleted before the table is altered."""

    @property
    def retyped(self) -> list[str]:
        return [change.old.name for change in self.changed if change.retypes]

    @property
    def only_adds(self) -> bool:
        others = self.dropped or self.changed or self.dropped_uniques or self.empties
        return not others and self.key is None

    def __bool__(self) -> bool:
        return bool(self.added) or not self.only_adds

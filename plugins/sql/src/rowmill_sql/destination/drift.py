"""Schema drift: how an existing table differs from the incoming rows, and how to alter it."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from rowmill_sql.destination.alteration import Alteration, ColumnChange, TableIndex
from rowmill_sql.destination.columns import TargetColumn


class Retype(NamedTuple):
    wanted: TargetColumn
    common: TargetColumn | None
    """A type that holds the earlier values and the new ones alike, if there is one."""


@attrs.define(kw_only=True)
class Drift:
    columns: Sequence[TargetColumn] = ()
    """The table's columns as they are."""
    old_key: tuple[str, ...] = ()
    added: list[TargetColumn] = attrs.field(factory=list)
    dropped: list[str] = attrs.field(factory=list)
    relaxed: list[str] = attrs.field(factory=list)
    required: list[str] = attrs.field(factory=list)
    """Columns that are to be NOT NULL, which must wait until all rows are replaced."""
    retyped: dict[str, Retype] = attrs.field(factory=dict)
    dropped_uniques: list[TableIndex] = attrs.field(factory=list)
    key: tuple[str, ...] | None = None
    """The primary key, if it changes."""
    new_labels: list[str] = attrs.field(factory=list)
    """The statements that extend its enums, which run before any row is staged."""
    obstacles: list[str] = attrs.field(factory=list)
    """Descriptions of the changes that are possible only if the existing rows are replaced."""
    blanked: list[str] = attrs.field(factory=list)
    """Columns that no field fills, and that are set to NULL when the rows are replaced."""
    carried: list[str] = attrs.field(factory=list)
    """Columns that no field fills, and that keep their values when the rows are replaced."""

    @property
    def needs_no_rows(self) -> bool:
        """Whether only an empty table can take the definition that a fresh load would give."""
        return bool(self.key or self.required) or any(
            r.common != r.wanted for r in self.retyped.values()
        )

    @property
    def changes_identity(self) -> bool:
        """Whether the earlier rows can no longer be found by the new rows' keys."""
        lost = [name for name, retype in self.retyped.items() if retype.common is None]
        return bool(self.key and self.obstacles) or not set(lost).isdisjoint(self.old_key)

    def expects_new_rows(self, is_refilled: bool) -> bool:
        """Say whether the next commit will replace all rows, or must do so to alter the table."""
        return is_refilled or bool(self.obstacles)

    def refusal(self, table: str) -> str:
        return (
            f"{' and '.join(self.obstacles)}, which its earlier rows cannot follow unchanged; "
            f"alter the table yourself, or run 'rowmill reset --table {table}' to replace them"
        )

    def alteration(self, *, replaces: bool, can_empty: bool) -> Alteration:
        """Say what a commit does to the table, which depends on whether it replaces the rows."""
        empties = replaces and can_empty and self.needs_no_rows
        key = self.key if empties or self.key == () else None
        final_key = self.old_key if key is None else key
        changed = []
        touched = {*self.relaxed, *self.required, *self.retyped, *(key or ())}
        for old in (column for column in self.columns if column.name in touched):
            new, nullable = old, old.nullable or old.name in self.relaxed
            if retype := self.retyped.get(old.name):
                new = retype.wanted if empties else retype.common or retype.wanted
                nullable = new.nullable if empties else nullable or not retype.common
            if empties and old.name in self.required:
                nullable = False
            if old.name in final_key:
                nullable = old.nullable and key is None
            new = attrs.evolve(new, name=old.name, nullable=nullable)
            if (change := ColumnChange(old, new)).retypes or nullable != old.nullable:
                changed.append(change)
        return Alteration(
            added=[c if empties else attrs.evolve(c, nullable=True) for c in self.added],
            dropped=self.dropped,
            changed=changed,
            dropped_uniques=self.dropped_uniques,
            key=key,
            replaces_values=replaces,
            empties=empties,
        )

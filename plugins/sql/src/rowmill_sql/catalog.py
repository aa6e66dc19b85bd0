"""What a database says about its tables, in the terms that all dialects share."""

from collections.abc import Callable, Collection
from typing import Any, Final, NamedTuple

import attrs
import polars as pl

from rowmill import Field, Type
from rowmill.toolkit import ForeignKey, Index

OWN_PREFIX: Final = "_rowmill_"
"""How the names of the destination's tables for state and staging begin."""


@attrs.frozen
class SqlTable:
    """A table or view, under the names that the database has for it."""

    name: str
    namespace: str | None = None
    is_derived: bool = False
    """Whether it has no values of its own, as views and partitions. "*" leaves it out."""


class TypeMapping(NamedTuple):
    """What a database's type becomes. `convert` and `expression` are as in `SqlColumn`."""

    type: Type
    convert: Callable[[pl.Series], pl.Series] | None = None
    expression: str = "{}"


@attrs.frozen
class SqlColumn:
    """A field, and how its values get from the database into their carried form."""

    field: Field
    expression: str = "{}"
    """What to select, with {} for the quoted name."""
    convert: Callable[[pl.Series], pl.Series] | None = None
    """From the database's text to the carried form, where the two differ."""

    def carried(self, values: pl.Series) -> pl.Series:
        return self.convert(values) if self.convert else values


@attrs.frozen
class TableDescription:
    """A table's columns and primary key."""

    columns: list[SqlColumn]
    key: tuple[str, ...] = ()
    is_complete: bool = False
    """Whether the catalog is sure to have listed every column, whatever the user's grants."""


class Structure(NamedTuple):
    """What a copy of a table needs besides its columns."""

    details: dict[str, dict[str, Any]]
    """Each column's `Field.details`."""
    indexes: list[Index]
    foreign_keys: list[tuple[str | None, ForeignKey]]
    """Each with the schema of the table that it refers to."""


def find_name(wanted: str, known: Collection[str]) -> str | None:
    """Return the name as the database spells it. Letter case counts only where it has to."""
    if wanted in known:
        return wanted
    alike = [name for name in known if name.casefold() == wanted.casefold()]
    return alike[0] if len(alike) == 1 else None

"""One field for a column whose type differs between files or batches."""

import attrs
import polars as pl

from rowmill import Field, column_dtype
from rowmill.toolkit import Column, common_type


def united(first: Field, second: Field) -> Field:
    """As with documents, what no single type holds is JSON."""
    nullable = first.nullable or second.nullable
    if attrs.evolve(first, nullable=nullable) == attrs.evolve(second, nullable=nullable):
        return attrs.evolve(first, nullable=nullable)
    return Field(first.name, common_type({first.type, second.type}), nullable=nullable)


def conformed(column: Column | None, field: Field, rows: int) -> pl.Series:
    """Return a column's values as those of a field that was united with its own."""
    if column is None or (column.field.type is not field.type and not column.values.count()):
        return pl.repeat(None, rows, dtype=column_dtype(field.type), eager=True)
    return column.widen(field.type).values

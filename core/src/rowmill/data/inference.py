"""Choosing a column's type from its values. Outputs map the result to their own types."""

from collections.abc import Set
from datetime import date, datetime, time
from decimal import Decimal
from typing import Final
from uuid import UUID

import polars as pl

from rowmill.data.schema import Type
from rowmill.data.values import Interval, SpelledDecimal

_TYPES: Final[dict[type, Type]] = {
    bool: Type.BOOLEAN,
    float: Type.FLOAT,
    str: Type.TEXT,
    bytes: Type.BYTES,
    Decimal: Type.DECIMAL,
    SpelledDecimal: Type.DECIMAL,
    date: Type.DATE,
    time: Type.TIME,
    Interval: Type.INTERVAL,
    UUID: Type.UUID,
}


def type_of(value: object) -> Type:
    """Return the logical type of one value in a document."""
    if type(value) is int:
        return Type.INTEGER if -(2**63) <= value < 2**63 else Type.DECIMAL
    if type(value) is datetime:
        return Type.TIMESTAMP if value.utcoffset() is None else Type.TIMESTAMPTZ
    return _TYPES.get(type(value), Type.JSON)


def common_type(types: Set[Type], *, empty: Type = Type.TEXT, mixed: Type = Type.JSON) -> Type:
    """Return the one type that holds values of all these types exactly.

    Integers and decimals together give decimal. Any other mix gives `mixed`, and no types at all
    give `empty`.
    """
    if types == {Type.INTEGER, Type.DECIMAL}:
        return Type.DECIMAL
    return mixed if len(types) > 1 else next(iter(types), empty)


def count_digits(numbers: pl.Series) -> tuple[int, int]:
    """Return the most digits that any number has before the point, and the most after it.

    The series holds integers, or decimals as text without exponents. Leading zeros do not count.
    """
    if numbers.dtype.is_integer():
        numbers = pl.Series(values=[numbers.min(), numbers.max()], dtype=numbers.dtype)
        numbers = numbers.cast(pl.String)
    return _longest(numbers, r"^-?0*(\d*)"), _longest(numbers, r"\.(\d+)")


def _longest(texts: pl.Series, pattern: str) -> int:
    length = texts.str.extract(pattern).str.len_bytes().max()
    return length if isinstance(length, int) else 0

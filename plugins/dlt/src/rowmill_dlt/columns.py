"""The dlt type that holds all of a column's values exactly, and the values in that type."""

from decimal import Decimal
from typing import Any, Final, cast

import attrs
import polars as pl
import pyarrow as pa

from rowmill import Field, Type, to_native
from rowmill.toolkit import Column, common_type, count_digits

Hint = dict[str, Any]

TEXT: Final[Hint] = {"data_type": "text"}
_MOST_DIGITS: Final = 38
# This scale leaves room for the values of later runs.
_USUAL_SCALE: Final = 9
_HINTS: Final[dict[Type, Hint]] = {
    Type.BOOLEAN: {"data_type": "bool"},
    Type.INTEGER: {"data_type": "bigint"},
    Type.FLOAT: {"data_type": "double"},
    Type.BYTES: {"data_type": "binary"},
    Type.DATE: {"data_type": "date"},
    Type.TIME: {"data_type": "time"},
    Type.TIMESTAMP: {"data_type": "timestamp", "timezone": False},
    Type.TIMESTAMPTZ: {"data_type": "timestamp", "timezone": True},
    Type.JSON: {"data_type": "json"},
}
_ARROW: Final = {
    "bool": pa.bool_(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
}
_TEMPORAL: Final = (Type.DATE, Type.TIME, Type.TIMESTAMP, Type.TIMESTAMPTZ)
_NUMBERS: Final = frozenset({Type.INTEGER, Type.DECIMAL})


@attrs.frozen
class ColumnProfile:
    """The types and sizes of one column's values, which decide its dlt type."""

    types: frozenset[Type] = frozenset()
    needs_text: bool = False
    """Whether a value, such as `infinity` or one with nanoseconds, fits no native type."""
    whole_digits: int = 0
    scale: int = 0

    @classmethod
    def of(cls, column: Column) -> "ColumnProfile":
        logical, values = column.field.type, column.values.drop_nulls()
        if values.is_empty():
            return cls()
        if logical is Type.INTEGER:
            logical = Type.DECIMAL if cast(int, values.max()) >= 2**63 else logical
            return cls(frozenset({logical}), whole_digits=max(count_digits(values)[0], 1))
        types = frozenset({logical})
        if logical is Type.DECIMAL:
            values = _plain_digits(values)
            whole, scale = count_digits(values)
            return cls(types, not values.str.contains(r"^-?\d+(\.\d+)?$").all(), whole, scale)
        if logical in _TEMPORAL:
            is_odd = values.str.contains(r"\.\d{7}|^(0000|[+-]|\d{5})").any()
            return cls(types, is_odd or to_native(column) is None)
        return cls(types)

    def __or__(self, other: "ColumnProfile") -> "ColumnProfile":
        return ColumnProfile(
            self.types | other.types,
            self.needs_text or other.needs_text,
            max(self.whole_digits, other.whole_digits),
            max(self.scale, other.scale),
        )

    def logical(self, declared: Field | None) -> Type:
        return common_type(self.types, empty=declared.type if declared else Type.TEXT)

    def hint(self, declared: Field | None) -> Hint:
        logical = self.logical(declared)
        if self.needs_text and logical is not Type.JSON:
            return TEXT
        if logical is not Type.DECIMAL:
            return _HINTS.get(logical, TEXT)
        sizes = [(_MOST_DIGITS, max(self.scale, _USUAL_SCALE)), (_MOST_DIGITS, self.scale)]
        if declared and declared.type is Type.DECIMAL and declared.precision:
            sizes.insert(0, (declared.precision, declared.scale or 0))
        hints = ({"data_type": "decimal", "precision": p, "scale": s} for p, s in sizes)
        return next((hint for hint in hints if self.fits(hint)), TEXT)

    def fits(self, hint: Hint) -> bool:
        """Say whether a column that exists already takes these values unchanged."""
        kind = hint["data_type"]
        if not self.types or kind == "json":
            return True
        if kind == "text":
            return Type.BYTES not in self.types and len(self.types - _NUMBERS) <= 1
        if self.needs_text:
            return False
        if kind == "decimal":
            precision, scale = hint.get("precision", _MOST_DIGITS), hint.get("scale", _USUAL_SCALE)
            is_small = self.scale <= scale and self.whole_digits <= precision - scale
            return self.types <= _NUMBERS and is_small and precision <= _MOST_DIGITS
        own = _HINTS.get(self.logical(None), TEXT)
        return (own["data_type"], own.get("timezone", True)) == (kind, hint.get("timezone", True))


def _plain_digits(values: pl.Series) -> pl.Series:
    """Write out short exponents, which JSON has for small and large numbers."""
    short = values.filter(values.str.contains(r"^-?[\d.]+[eE][+-]?\d\d?$")).unique()
    return values.replace({text: f"{Decimal(text):f}" for text in short}) if len(short) else values


def to_arrow(column: Column, hint: Hint) -> pa.Array:
    """Convert values that `fits` has accepted."""
    kind, values = hint["data_type"], column.values
    arrow = _ARROW.get(kind, pa.string())
    if kind == "decimal":
        arrow = pa.decimal128(hint.get("precision", _MOST_DIGITS), hint.get("scale", _USUAL_SCALE))
    elif kind == "timestamp":
        arrow = pa.timestamp("us", "UTC" if hint.get("timezone", True) else None)
    if values.null_count() == len(values):
        return pa.nulls(len(values), arrow)
    if kind == "json" and column.field.type is not Type.JSON:
        values = column.widen(Type.JSON).values
    elif kind in ("json", "text"):
        values = column.text()
    elif kind == "decimal":
        values = _plain_digits(column.text()).cast(pl.Decimal(_MOST_DIGITS, arrow.scale))
    else:
        native = to_native(column)
        assert native is not None
        values = native
    return values.to_arrow().cast(arrow)

"""One field's values as a Polars series, and the exact way to and from Python values."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import GenericAlias
from typing import Any, Final
from uuid import UUID

import attrs
import msgspec
import polars as pl

from rowmill.data.inference import common_type, type_of
from rowmill.data.json import decode_json_all, encode_json
from rowmill.data.schema import Field, Type
from rowmill.data.values import JSON_NULL, Interval, exact_decimal, temporal_text

_DTYPES: Final[dict[Type, pl.DataType]] = {
    Type.BOOLEAN: pl.Boolean(),
    Type.INTEGER: pl.Int64(),
    Type.FLOAT: pl.Float64(),
    Type.BYTES: pl.Binary(),
}
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{6})?"
# Only text of these shapes comes back the same from Python's types.
_TEMPORAL: Final[dict[Type, tuple[Any, str]]] = {
    Type.DATE: (date, f"^{_DAY}$"),
    Type.TIME: (time, f"^{_CLOCK}$"),
    Type.TIMESTAMP: (datetime, f"^{_DAY}T{_CLOCK}$"),
    Type.TIMESTAMPTZ: (datetime, f"^{_DAY}T{_CLOCK}Z$"),
}
_FIXED_INTERVAL: Final = re.compile(
    r"P(?:(-?\d{1,8})D)?(?:T(?:(-?\d{1,10})H)?(?:(-?\d\d?)M)?(?:(-?\d\d?(?:\.\d{1,6})?)S)?)?"
)


def column_dtype(logical: Type) -> pl.DataType:
    """Return the Polars type that carries a logical type. Integers may also be UInt64."""
    return _DTYPES.get(logical, pl.String())


def _unnamed(values: pl.Series) -> pl.Series:
    return values.alias("values")  # Polars reads a name such as ^a$ as a pattern


@attrs.frozen(eq=False)
class Column:
    """A field and its values, carried as `column_dtype` says."""

    field: Field
    values: pl.Series = attrs.field(converter=_unnamed, repr=False)

    @classmethod
    def from_python(cls, field: Field, values: Sequence[Any]) -> "Column":
        """Build a column from values that are all None or of the field's type."""
        dtype = column_dtype(field.type)
        if field.type is Type.INTEGER and max(filter(None, values), default=0) >= 2**63:
            dtype = pl.UInt64()
        if spell := _SPELLINGS.get(field.type):
            values = [None if value is None else spell(value) for value in values]
        return cls(field, pl.Series(values=values, dtype=dtype))

    @classmethod
    def infer(cls, name: str, values: Sequence[Any]) -> "Column":
        """Build a column of the one type that holds every value exactly: JSON, if no other."""
        types = {type_of(value) for value in values if value is not None}
        return cls.from_python(Field(name, common_type(types)), values)

    def widen(self, logical: Type) -> "Column":
        """Convert to a type that `common_type` chose for this column and others."""
        if logical is self.field.type:
            return self
        field = Field(self.field.name, logical)
        if logical is Type.DECIMAL:
            return Column(field, self.text())
        return Column.from_python(field, self.to_python())

    def to_python(self) -> list[Any]:
        """Return Python values. What Python's type cannot hold, such as `infinity`, stays text."""
        logical, values = self.field.type, self.values.to_list()
        if logical in _TEMPORAL:
            return self._temporal(values)
        if logical is Type.JSON:
            parsed = iter(decode_json_all([text.encode() for text in values if text is not None]))
            return [None if text is None else _json_value(next(parsed)) for text in values]
        parse = _PARSERS.get(logical)
        if logical is Type.DECIMAL and not self.values.str.contains(r"0\.0{6}|[eE]").any():
            parse = Decimal
        return [None if text is None else parse(text) for text in values] if parse else values

    def _temporal(self, texts: list[str | None]) -> list[Any]:
        kind, shape = _TEMPORAL[self.field.type]
        regular = self.values.str.contains(shape)
        if regular.all():
            try:
                return list(msgspec.convert(texts, GenericAlias(list, kind | None)))
            except msgspec.ValidationError:
                pass
        return [
            _parse_or_keep(text, kind) if fits else text
            for text, fits in zip(texts, regular.to_list(), strict=True)
        ]

    def text(self) -> pl.Series:
        """Return the values as exact text, for outputs without types. Bytes are base64."""
        if self.field.type is Type.BYTES:
            return self.values.bin.encode("base64")
        text = self.values.cast(pl.String)
        return text.str.replace("inf", "Infinity") if self.field.type is Type.FLOAT else text


def _parse_or_keep(text: str | None, kind: Any) -> Any:
    try:
        return msgspec.convert(text, kind)
    except msgspec.ValidationError:  # a date such as MariaDB's 0000-00-00
        return text


def _json_value(value: Any) -> Any:
    return JSON_NULL if value is None else value


def _parse_interval(text: str) -> Interval | str:
    parts = _FIXED_INTERVAL.fullmatch(text)
    if not parts:  # months and years have no fixed length
        return text
    days, hours, minutes, seconds = (float(part or 0) for part in parts.groups())
    return Interval.of(timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds), text)


def _temporal_text(value: date | time | str) -> str:
    return value if isinstance(value, str) else temporal_text(value)


_PARSERS: Final[dict[Type, Callable[[str], Any]]] = {
    Type.DECIMAL: exact_decimal,
    Type.INTERVAL: _parse_interval,
    Type.UUID: UUID,
}
_SPELLINGS: Final[dict[Type, Callable[[Any], str]]] = {
    **dict.fromkeys(_TEMPORAL, _temporal_text),
    Type.DECIMAL: str,
    Type.UUID: str,
    Type.INTERVAL: lambda value: value if isinstance(value, str) else value.text,
    Type.JSON: lambda value: encode_json(value).decode(),
}

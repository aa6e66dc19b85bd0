"""Choosing the Parquet type that holds every value of a column."""

from typing import Final

import attrs
import polars as pl
import pyarrow as pa

from rowmill import Field, Type, to_native
from rowmill.toolkit import Column
from rowmill_parquet.fields import merge_fields
from rowmill_parquet.metadata import described

# Wider decimals are valid Parquet, but DuckDB reads them as floats.
_LARGEST_PRECISION: Final = 38
_PLAIN: Final = {
    Type.BOOLEAN: pa.bool_(),
    Type.FLOAT: pa.float64(),
    Type.BYTES: pa.binary(),
    Type.JSON: pa.json_(),
}
_LEAP_YEAR: Final = "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)"
_DAY: Final = (  # only days that exist, so not MariaDB's 0000-00-00
    "(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)"
    f"|(?:0[13578]|1[02])-31)|{_LEAP_YEAR}-02-29)"
)
_CLOCK: Final = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{6}(?:[0-9]{3})?)?"
_SHAPES: Final = {
    Type.DECIMAL: r"(?:(?:0|-?[1-9][0-9]*)(?:\.[0-9]+)?|-0\.0*[1-9][0-9]*)",  # there is no -0
    Type.UUID: "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    Type.DATE: _DAY,
    Type.TIME: _CLOCK,
    Type.TIMESTAMP: f"{_DAY}T{_CLOCK}",
    Type.TIMESTAMPTZ: f"{_DAY}T{_CLOCK}Z",
}
_MICROSECOND_LENGTH: Final = {Type.TIME: 15, Type.TIMESTAMP: 26, Type.TIMESTAMPTZ: 27}


@attrs.define
class ColumnProfile:
    """Tracks one column's values, to choose the Parquet type that holds them all."""

    field: Field
    is_typed: bool = True
    """False while the column has held only nulls from documents, which have no type."""
    repeats: bool | None = None
    """Whether its first values repeat enough for dictionary encoding to pay off."""
    _is_irregular: bool = False
    _has_negatives: bool = False
    _is_unsigned: bool = False
    _exceeds_signed: bool = False
    _whole_digits: int = 1
    _scale: int = 0
    _least_scale: int = _LARGEST_PRECISION
    _zeros_scale: int = 0
    """The most decimal places of any value that ends in a zero."""
    _has_nanoseconds: bool = False
    _has_distant_years: bool = False
    _usual: str | None = None
    """A regular expression for decimals that cannot change the type, if there is one."""

    def see(self, column: Column, *, is_typed: bool = True) -> None:
        values, logical = column.values, column.field.type
        if is_typed and not (self.is_typed and column.field == self.field):
            self.field = merge_fields(self.field, column.field) if self.is_typed else column.field
            self.is_typed = True
        if values.null_count():
            self.allow_nulls()
        if self.repeats is None and values.count():
            self.repeats = values.n_unique() < 0.7 * values.count()
        if self._is_irregular or not values.count():
            return
        if logical is Type.DECIMAL and self._usual and _all_match(values, self._usual):
            return
        if logical in _SHAPES and not _all_match(values, _SHAPES[logical]):
            self._is_irregular = True
        elif logical is Type.INTEGER:
            self._see_integers(values)
        elif logical is Type.DECIMAL:
            self._see_decimals(values)
        elif logical in _MICROSECOND_LENGTH:
            self._see_moments(column)

    def allow_nulls(self) -> None:
        if not self.field.nullable:
            self.field = attrs.evolve(self.field, nullable=True)

    def _see_integers(self, values: pl.Series) -> None:
        least, most = _number(values.min()), _number(values.max())
        self._least_scale = 0
        self._has_negatives |= least < 0
        self._is_unsigned |= values.dtype == pl.UInt64
        self._exceeds_signed |= most >= 2**63
        self._whole_digits = max(self._whole_digits, len(str(max(most, -least))))
        if self._has_negatives and self._exceeds_signed and self.field.type is Type.INTEGER:
            self.field = Field(self.field.name, Type.DECIMAL, nullable=self.field.nullable)

    def _see_decimals(self, values: pl.Series) -> None:
        digits = values.str.strip_prefix("-")
        lengths, points = digits.str.len_bytes(), digits.str.find(".", literal=True)
        self._whole_digits = max(self._whole_digits, _number(points.fill_null(lengths).max()))
        scales = (lengths - points - 1).fill_null(lengths * 0)
        self._scale = max(self._scale, _number(scales.max()))
        self._least_scale = min(self._least_scale, _number(scales.min()))
        zeros = scales.filter(values.str.ends_with("0"))
        self._zeros_scale = max(self._zeros_scale, _number(zeros.max()))
        is_even = self._least_scale == self._zeros_scale == self._scale
        fits = self._whole_digits + self._scale <= _LARGEST_PRECISION
        self._usual = _decimals(self._whole_digits, self._scale) if is_even and fits else None

    def _see_moments(self, column: Column) -> None:
        values, logical = column.values, column.field.type
        self._has_nanoseconds |= (
            _number(values.str.len_bytes().max()) > _MICROSECOND_LENGTH[logical]
        )
        if logical is not Type.TIME:
            self._has_distant_years |= str(values.min()) < "1678" or str(values.max()) >= "2262"

    @property
    def is_settled(self) -> bool:
        """Whether rows written now could be read back exactly, if later rows change the type."""
        return self.field.type is not Type.DECIMAL or self.field.scale is not None

    def arrow_field(self) -> pa.Field:
        field = self.field
        kind = self._arrow_type() if self.is_typed else pa.null()
        is_padded = (
            pa.types.is_decimal(kind) and field.scale is None and self._least_scale < self._scale
        )
        about = described(field, self._least_scale if is_padded else None)
        return pa.field(field.name, kind, field.nullable, about)

    def _arrow_type(self) -> pa.DataType:
        logical, unit = self.field.type, "ns" if self._has_nanoseconds else "us"
        if logical in _PLAIN:
            return _PLAIN[logical]
        if self._is_irregular or (self._has_nanoseconds and self._has_distant_years):
            return pa.string()
        match logical:
            case Type.INTEGER:
                return pa.uint64() if self._is_unsigned and not self._has_negatives else pa.int64()
            case Type.DECIMAL:
                return self._decimal_type()
            case Type.UUID:
                return pa.uuid()
            case Type.DATE:
                return pa.date32()
            case Type.TIME:
                return pa.time64(unit)
            case Type.TIMESTAMP | Type.TIMESTAMPTZ:
                return pa.timestamp(unit, "UTC" if logical is Type.TIMESTAMPTZ else None)
        return pa.string()

    def _decimal_type(self) -> pa.DataType:
        if self.field.scale is None and self._zeros_scale > self._least_scale:
            # With one scale for the column, 1.5 and 2.50 could not both be read back as written.
            return pa.string()
        scale = max(self._scale, self.field.scale or 0)
        for precision in (self.field.precision or 0, _LARGEST_PRECISION):
            if self._whole_digits + scale <= precision <= _LARGEST_PRECISION:
                return pa.decimal128(precision, scale)
        return pa.string()


def stored(values: pl.Series, field: Field, kind: pa.DataType) -> pa.Array:
    """Convert values to the Arrow type that their column's `ColumnProfile` chose."""
    if pa.types.is_null(kind):
        return pa.nulls(len(values))
    if kind == pa.uuid():
        values = values.str.replace_all("-", "", literal=True).str.decode("hex")
    elif pa.types.is_time(kind) and (native := to_native(Column(field, values))) is not None:
        values = native
    array = values.to_arrow()
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, array.cast(kind.storage_type))
    return array.cast(kind)


def _decimals(whole_digits: int, scale: int) -> str:
    """Return a regular expression for decimals of exactly this scale, other than -0."""
    whole = f"-?[1-9][0-9]{{0,{whole_digits - 1}}}"
    if not scale:
        return f"0|{whole}"
    small = "|".join(f"0{{{zeros}}}[1-9][0-9]{{{scale - zeros - 1}}}" for zeros in range(scale))
    return rf"(?:0|{whole})\.[0-9]{{{scale}}}|-0\.(?:{small})"


def _all_match(values: pl.Series, shape: str) -> bool:
    return values.str.contains(f"^(?:{shape})$").all()


def _number(value: object) -> int:
    return value if isinstance(value, int) else 0

"""Passing columns to DuckDB and back. Values that a conversion would alter go as text."""

from decimal import Decimal
from typing import Any, Final

import attrs
import polars as pl
from duckdb.sqltypes import DuckDBPyType

from rowmill import BadRowError, Field, Type, column_dtype, from_native
from rowmill.toolkit import Column, count_digits
from rowmill_duckdb import long_numbers

WIDEST: Final = 38
# Below this precision, DuckDB multiplies in 64 bits and overflows early.
_WIDE: Final = 19
_CLOCK: Final = r"\d\d:\d\d:\d\d(\.\d{1,6})?"
_MOMENT: Final = rf"^(-?infinity|\d{{4,}}-\d\d-\d\d(T{_CLOCK}Z?)?)$"
_INTERVAL: Final = (
    r"^P(?:(?<years>-?\d+)Y)?(?:(?<months>-?\d+)M)?(?:(?<days>-?\d+)D)?"
    r"(?:T(?:(?<hours>-?\d+)H)?(?:(?<minutes>-?\d+)M)?(?:(?<seconds>-?\d+(?:\.\d{1,6})?)S)?)?$"
)
_SHAPES: Final = {
    Type.DATE: _MOMENT,
    Type.TIMESTAMP: _MOMENT,
    Type.TIMESTAMPTZ: _MOMENT,
    Type.TIME: f"^{_CLOCK}$",
    Type.INTERVAL: _INTERVAL,
}
_SQL_TYPES: Final = {Type.TEXT: "VARCHAR", Type.FLOAT: "DOUBLE", Type.BYTES: "BLOB"}
_LOGICAL: Final = {
    name: logical
    for logical, names in {
        Type.BOOLEAN: "boolean",
        Type.INTEGER: "tinyint,smallint,integer,bigint,utinyint,usmallint,uinteger,ubigint",
        Type.FLOAT: "float,double",
        Type.DECIMAL: "decimal,hugeint,uhugeint,bignum",
        Type.BYTES: "blob",
        Type.DATE: "date",
        Type.TIME: "time,time_ns",
        Type.TIMESTAMP: "timestamp,timestamp_s,timestamp_ms,timestamp_ns",
        Type.TIMESTAMPTZ: "timestamp with time zone",
        Type.INTERVAL: "interval",
        Type.UUID: "uuid",
        Type.JSON: "list,array,struct,tuple,map,union,variant",
    }.items()
    for name in names.split(",")
}


@attrs.frozen
class ArrowStream:
    """Hands a frame to DuckDB, which would import pyarrow on seeing the frame itself."""

    frame: pl.DataFrame

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.frame.__arrow_c_stream__(requested_schema)


def to_duckdb(column: Column) -> tuple[pl.Series, str]:
    """Return the values to register, and the SQL type to cast them to."""
    field, values = column.field, column.values
    if field.type is Type.DECIMAL:
        return _decimal(column)
    if field.type in _SHAPES and not values.str.contains(_SHAPES[field.type]).all():
        raise BadRowError(f"SQL's {field.type} cannot hold the value of {field.name!r} exactly")
    if field.type is Type.INTERVAL:
        parts = values.str.extract_groups(_INTERVAL).struct.unnest()
        words = (pl.col(unit).fill_null("0") + f" {unit} " for unit in parts.columns)
        values = parts.select(pl.when(values.is_not_null()).then(pl.concat_str(words))).to_series()
    if field.type is Type.JSON:
        values = long_numbers.quote(values)
    if field.type is Type.INTEGER:
        is_huge = values.dtype == pl.UInt64 and bool((values >= 2**63).any())
        return values, "HUGEINT" if is_huge else "BIGINT"
    return values, _SQL_TYPES.get(field.type, field.type.upper())


def decimal_places(values: pl.Series) -> pl.Series:
    return plain(values).str.extract(r"\.(\d+)").str.len_bytes().fill_null(0)


def plain(values: pl.Series) -> pl.Series:
    """Write out exponents, unless they are too large to fit anyway."""
    if not values.str.contains("[eE]").any():
        return values
    numbers = [text and Decimal(text) for text in values]
    texts = [n if n is None else format(n, "f" if abs(n.adjusted()) < 99 else "e") for n in numbers]
    return pl.Series(values=texts, dtype=pl.String)


def _decimal(column: Column) -> tuple[pl.Series, str]:
    field, values = column.field, plain(column.values)
    whole_digits, scale = count_digits(values)
    scale = max(scale, field.scale or 0)
    if whole_digits + scale > WIDEST or not values.str.contains(r"^-?\d*\.?\d*$").all():
        raise BadRowError(f"{field.name!r} has more than {WIDEST} digits, or is not finite")
    return values, decimal_type(whole_digits, scale)


def decimal_type(whole_digits: int, scale: int) -> str:
    return f"DECIMAL({max(whole_digits + scale, _WIDE)}, {scale})"


def field_of(name: str, sql_type: DuckDBPyType) -> Field:
    """Describe a column of a result."""
    if sql_type.id == "decimal":
        scale = dict[str, Any](sql_type.children)["scale"]
        return Field(name, Type.DECIMAL, precision=WIDEST, scale=scale)
    return Field(
        name, Type.JSON if str(sql_type) == "JSON" else _LOGICAL.get(sql_type.id, Type.TEXT)
    )


def exported(sql: str, field: Field) -> str:
    """Return the SQL that selects a result column in the form that `from_duckdb` reads."""
    if field.type is Type.JSON:
        # to_json would respell the numbers in what is JSON already.
        return f"if(typeof({sql}) = 'JSON', {sql}::VARCHAR, to_json({sql})::VARCHAR)"
    if field.type is Type.INTERVAL:
        return f"date_part(['year', 'month', 'day', 'hour', 'minute', 'microsecond'], {sql})"
    return f"CAST({sql} AS VARCHAR)" if column_dtype(field.type) == pl.String else sql


def from_duckdb(values: pl.Series, field: Field) -> Column:
    values = values.alias("values")
    if field.type is Type.INTERVAL:
        texts = [parts and _interval_text(*parts.values()) for parts in values.to_list()]
        return Column(field, pl.Series(values=texts, dtype=pl.String))
    if field.type in _SHAPES:
        values = (
            values.str.replace(r" (\d\d:)", "T${1}")
            .str.replace(r"\+00$", "Z")
            .str.replace(r"\.\d+", "${0}00000000")
            .str.replace(r"(\.\d{6})0+(Z?)$|(\.\d{9})0+(Z?)$", "${1}${2}${3}${4}")
            .str.replace(r" \(BC\)(.*)", "${1} BC")
        )
    elif field.type is Type.DECIMAL:
        values = values.str.replace(r"^(-?)\.", "${1}0.")
    return Column(field, from_native(values).values)


def _interval_text(
    years: int, months: int, days: int, hours: int, minutes: int, micros: int
) -> str:
    def spelled(counts: tuple[Any, ...], units: str) -> str:
        return "".join(f"{count}{unit}" for count, unit in zip(counts, units, strict=True) if count)

    seconds = micros and format(Decimal(micros).scaleb(-6).normalize(), "f")
    day, clock = spelled((years, months, days), "YMD"), spelled((hours, minutes, seconds), "HMS")
    return f"P{day}T{clock}" if clock else f"P{day or 'T0S'}"

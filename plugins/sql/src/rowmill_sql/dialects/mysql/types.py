"""The types of MySQL and MariaDB, and how the text of each becomes its carried form."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Final

import polars as pl
from pymysql.constants import FIELD_TYPE, FLAG

from rowmill import Field, Type
from rowmill_sql import carried
from rowmill_sql.catalog import SqlColumn, TypeMapping


def _cast(dtype: pl.DataType) -> Callable[[pl.Series], pl.Series]:
    return partial(pl.Series.cast, dtype=dtype)


def _singles(texts: pl.Series) -> pl.Series:
    return carried.single_floats(texts.cast(pl.Float64))


def _without_zero_fill(texts: pl.Series) -> pl.Series:
    return texts.str.replace(r"^0+(\d)", "${1}")


_INTEGERS: Final = ("tinyint", "smallint", "mediumint", "int", "bigint", "year")
_BINARY: Final = (
    *("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector"),
    *("geometry", "point", "linestring", "polygon", "geometrycollection", "geomcollection"),
    *("multipoint", "multilinestring", "multipolygon"),
)
_MAPPINGS: Final = {
    **dict.fromkeys(_INTEGERS, TypeMapping(Type.INTEGER, _cast(pl.Int64()))),
    **dict.fromkeys(_BINARY, TypeMapping(Type.BYTES)),
    "bigint unsigned": TypeMapping(Type.INTEGER, _cast(pl.UInt64())),
    "bit": TypeMapping(Type.INTEGER, _cast(pl.UInt64()), "CAST({} + 0 AS UNSIGNED)"),
    "float": TypeMapping(Type.FLOAT, _singles, "{} + 0e0"),  # by itself it prints six digits only
    "double": TypeMapping(Type.FLOAT, _cast(pl.Float64())),
    "decimal": TypeMapping(Type.DECIMAL),
    "decimal unsigned": TypeMapping(Type.DECIMAL, _without_zero_fill),
    "date": TypeMapping(Type.DATE),
    "time": TypeMapping(Type.TIME, carried.times),
    "datetime": TypeMapping(Type.TIMESTAMP, carried.timestamps),
    "timestamp": TypeMapping(Type.TIMESTAMPTZ, carried.utc_timestamps),
    "uuid": TypeMapping(Type.UUID),
    "json": TypeMapping(Type.JSON),
}
_RESULT_TYPES: Final = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.BIT: "bit",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.DECIMAL: "decimal",
    FIELD_TYPE.NEWDECIMAL: "decimal",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.NEWDATE: "date",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
    FIELD_TYPE.NULL: "text",
}
_BINARY_CHARSET: Final = 63


def column(name: str, source_type: str, *, nullable: bool = True) -> SqlColumn:
    """Map one column by its type as SQL spells it, such as "decimal(12,2) unsigned"."""
    base = re.split(r"\W", source_type, maxsplit=1)[0]
    unsigned = _MAPPINGS.get(f"{base} unsigned") if " unsigned" in source_type else None
    mapping = unsigned or _MAPPINGS.get(base, TypeMapping(Type.TEXT))
    sizes: dict[str, Any] = {}
    if size := re.match(r"(?:var)?char\((\d+)\)", source_type):
        sizes = {"length": int(size[1])}
    elif size := re.match(r"decimal\((\d+),(\d+)\)", source_type):
        sizes = {"precision": int(size[1]), "scale": int(size[2])}
    field = Field(name, mapping.type, nullable=nullable, source_type=source_type, **sizes)
    return SqlColumn(field, mapping.expression, mapping.convert)


def result_type(described: Any) -> str:
    """Spell the type of a query's column from what the protocol says about it."""
    other = "longblob" if described.charsetnr == _BINARY_CHARSET else "longtext"
    base: str = described.extended_type or _RESULT_TYPES.get(described.type_code, other)
    is_unsigned = bool(described.flags & FLAG.UNSIGNED)
    if base == "decimal":
        digits = described.length - bool(described.scale) - (not is_unsigned)
        base += f"({digits},{described.scale})"
    is_number = base.endswith("int") or base.startswith("decimal")
    return f"{base} unsigned" if is_unsigned and is_number else base

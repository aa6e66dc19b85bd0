"""DuckDB's types, and how each is selected in its carried form."""

import re
from typing import Any, Final

import polars as pl

from rowmill import Field, Type
from rowmill_sql import carried
from rowmill_sql.catalog import SqlColumn, TypeMapping

_AS_TEXT: Final = "CAST({} AS VARCHAR)"
_BITS: Final = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}


def _with_era(texts: pl.Series) -> pl.Series:
    return texts.str.replace(r" \(BC\)(.*)", "${1} BC")


def _timestamps(texts: pl.Series) -> pl.Series:
    texts = texts.str.replace(r"(\.\d{7})$", "${1}00").str.replace(r"(\.\d{8})$", "${1}0")
    return _with_era(carried.times(texts)).str.replace(r" (\d)", "T${1}")


def _utc_timestamps(texts: pl.Series) -> pl.Series:
    return _timestamps(texts).str.replace(r"(\d)( BC)?$", "${1}Z${2}")


_MAPPINGS: Final = {
    "BOOLEAN": TypeMapping(Type.BOOLEAN),
    **dict.fromkeys(
        [*_BITS, "UTINYINT", "USMALLINT", "UINTEGER"],
        TypeMapping(Type.INTEGER, expression="CAST({} AS BIGINT)"),
    ),
    "UBIGINT": TypeMapping(Type.INTEGER),
    "FLOAT": TypeMapping(Type.FLOAT, carried.single_floats),
    "DOUBLE": TypeMapping(Type.FLOAT),
    **dict.fromkeys(("HUGEINT", "UHUGEINT", "BIGNUM"), TypeMapping(Type.DECIMAL, None, _AS_TEXT)),
    "DECIMAL": TypeMapping(Type.DECIMAL, lambda t: t.str.replace(r"^(-?)\.", "${1}0."), _AS_TEXT),
    "BLOB": TypeMapping(Type.BYTES),
    "DATE": TypeMapping(Type.DATE, _with_era, _AS_TEXT),
    "TIME": TypeMapping(Type.TIME, carried.times, _AS_TEXT),
    **dict.fromkeys(
        ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"),
        TypeMapping(Type.TIMESTAMP, _timestamps, _AS_TEXT),
    ),
    "TIMESTAMP WITH TIME ZONE": TypeMapping(
        Type.TIMESTAMPTZ, _utc_timestamps, "CAST(CAST({} AS TIMESTAMP) AS VARCHAR)"
    ),
    "UUID": TypeMapping(Type.UUID, None, _AS_TEXT),
    "JSON": TypeMapping(Type.JSON, None, _AS_TEXT),
}


def integer_bounds(sql: str) -> tuple[int, int] | None:
    if bits := _BITS.get(sql):
        return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return (0, 2**bits - 1) if (bits := _BITS.get(sql.removeprefix("U"))) else None


def column(name: str, sql: str, *, nullable: bool = True) -> SqlColumn:
    """Map one column. Any other type travels as DuckDB's text of it, which loses no digit."""
    size = re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", sql)
    mapping = _MAPPINGS.get("DECIMAL" if size else sql, TypeMapping(Type.TEXT, None, _AS_TEXT))
    sizes: dict[str, Any] = {"precision": int(size[1]), "scale": int(size[2])} if size else {}
    field = Field(name, mapping.type, nullable=nullable, source_type=sql, **sizes)
    return SqlColumn(field, mapping.expression, mapping.convert)

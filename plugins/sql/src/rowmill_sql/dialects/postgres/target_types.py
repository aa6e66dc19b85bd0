"""PostgreSQL's columns for fields, and values as COPY reads them."""

import json
import re
from collections.abc import Sequence
from typing import Any, Final

import attrs
import polars as pl

from rowmill import Field, Type
from rowmill_sql.destination.columns import TargetColumn, integer_bounds, signed
from rowmill_sql.destination.values import refusal, require

_FACTS: Final[dict[str, tuple[Type, dict[str, Any]]]] = {
    "boolean": (Type.BOOLEAN, {}),
    "smallint": (Type.INTEGER, {"bounds": signed(16)}),
    "integer": (Type.INTEGER, {"bounds": signed(32)}),
    "bigint": (Type.INTEGER, {"bounds": signed(64)}),
    "oid": (Type.INTEGER, {"bounds": (0, 2**32 - 1)}),
    "real": (Type.FLOAT, {"is_single": True}),
    "double precision": (Type.FLOAT, {}),
    "numeric": (Type.DECIMAL, {}),
    # As text, money would be read by the server's locale.
    "money": (Type.DECIMAL, {"precision": 19, "scale": 2, "staged_as": "numeric"}),
    "character": (Type.TEXT, {"is_padded": True}),
    "name": (Type.TEXT, {"length": 63}),
    "bytea": (Type.BYTES, {}),
    "date": (Type.DATE, {}),
    "time without time zone": (Type.TIME, {"fraction": 6}),
    "time with time zone": (Type.TIME, {"fraction": 6, "is_zoned": True}),
    "timestamp without time zone": (Type.TIMESTAMP, {"fraction": 6}),
    "timestamp with time zone": (Type.TIMESTAMPTZ, {"fraction": 6}),
    "interval": (Type.INTERVAL, {"fraction": 6}),
    "uuid": (Type.UUID, {}),
    "json": (Type.JSON, {}),
    "jsonb": (Type.JSON, {}),
}
_GENERAL: Final = {
    Type.BOOLEAN: "boolean",
    Type.FLOAT: "double precision",
    Type.BYTES: "bytea",
    Type.DATE: "date",
    Type.TIME: "time without time zone",
    Type.TIMESTAMP: "timestamp without time zone",
    Type.TIMESTAMPTZ: "timestamp with time zone",
    Type.INTERVAL: "interval",
    Type.UUID: "uuid",
}
_SIZE: Final = re.compile(r"\((\d+)(?:,(-?\d+))?\)")
_ARRAY_TOKENS: Final = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{]')
_LONGEST_VARCHAR: Final = 10_485_760
_LARGEST_PRECISION: Final = 1000


def parsed(name: str, sql: str) -> TargetColumn:
    """Describe a column by its type as `format_type` spells it."""
    if sql.endswith("[]"):
        may_round = bool(re.search(r"\(|^(real|money|date|time|interval)\b|^timestamp", sql))
        element = parsed(name, sql.removesuffix("[]"))
        return TargetColumn(
            name, sql, Type.JSON, is_array=True, may_round=may_round, element=element
        )
    if sql.startswith("interval "):
        return TargetColumn(name, sql, Type.INTERVAL, may_round=True)
    base = _SIZE.sub("", sql)
    logical, facts = _FACTS.get(base, (Type.TEXT, {}))
    if size := _SIZE.search(sql):
        if logical is Type.DECIMAL:
            facts = {"precision": int(size[1]), "scale": int(size[2] or 0)}
        elif base.startswith("character"):
            facts = facts | {"length": int(size[1])}
        elif "fraction" in facts:
            facts = facts | {"fraction": int(size[1])}
    return TargetColumn(name, sql, logical, **facts)


def as_enum(column: TargetColumn, enum: str | None, labels: Sequence[str]) -> TargetColumn:
    if enum is None:
        return column
    element = column.element and as_enum(column.element, enum, labels)
    return attrs.evolve(column, enum=enum, labels=tuple(labels), element=element)


def general_type(field: Field) -> str:
    match field.type:
        case Type.INTEGER:
            low, high = integer_bounds(field)
            for sql in ("smallint", "integer", "bigint"):
                least, most = _FACTS[sql][1]["bounds"]
                if least <= low and high <= most:
                    return sql
            return "numeric(20,0)"
        case Type.DECIMAL if field.precision and field.precision <= _LARGEST_PRECISION:
            return f"numeric({field.precision},{field.scale or 0})"
        case Type.DECIMAL:
            return "numeric"
        case Type.TEXT if field.length and field.length <= _LONGEST_VARCHAR:
            return f"character varying({field.length})"
        case Type.JSON:  # jsonb would drop a key that another database's text has twice
            return "json" if field.source_type else "jsonb"
    return _GENERAL.get(field.type, "text")


def for_copy(values: pl.Series, column: TargetColumn) -> pl.Series:
    if column.type is Type.BYTES:
        return "\\x" + values.bin.encode("hex")
    if column.type is Type.TEXT:
        require(~values.str.contains("\0", literal=True), column, "the character NUL")
    if column.is_array:
        require(values.str.contains(r'^\s*[\["]'), column, "a value that is not a list")
        if not values.str.contains('["{]').any():
            return values.str.replace_many(["[", "]"], ["{", "}"])
        return pl.Series([text and _array(text, column) for text in values], dtype=pl.String)
    return values


def _array(text: str, column: TargetColumn) -> str:
    if text.startswith('"'):  # an array that does not start at 1 travels in its own text
        return str(json.loads(text))

    def respelled(token: re.Match[str]) -> str:
        if token[0] == "{":
            raise refusal(column, "a list of objects")
        if token[0] in "[]":
            return "{" if token[0] == "[" else "}"
        return '"' + str(json.loads(token[0])).replace("\\", "\\\\").replace('"', '\\"') + '"'

    return _ARRAY_TOKENS.sub(respelled, text)

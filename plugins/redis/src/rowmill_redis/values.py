"""How values are written to Redis: as exact text or raw bytes, and as JSON."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Final

import polars as pl

from rowmill import BadRowError, Field, Type
from rowmill.toolkit import Column, decode_json, encode_json

_LONG_NUMBER: Final = re.compile(rb"\d[\d.]{15}|\d[eE][+-]?\d{3}")
_UNSAFE_IN_PATH: Final = re.compile(r'["\\\x00-\x1f]')


def column_text(column: Column) -> pl.Series:
    """Return what `text` gives for each value, as a String or Binary series."""
    if column.field.type is Type.BYTES:
        return column.values
    if column.field.type is Type.JSON:
        texts = [None if value is None else encode_json(value) for value in column.to_python()]
        return pl.Series(values=texts, dtype=pl.Binary)
    return column.text()


def text(value: Any) -> str | bytes:
    """Return the text or bytes of a value that is not null."""
    return SPELLINGS.get(type(value), _as_in_json)(value)


def as_bytes(value: Any) -> bytes:
    return spelt.encode() if isinstance(spelt := text(value), str) else spelt


def comparable(value: Any, kind: str) -> bytes | None:
    """Return bytes that are equal for a value before it is stored and after it is read back."""
    if kind == "json" and isinstance(value := decode_json(document(value)), Decimal):
        value = str(float(value))
    return None if value is None else as_bytes(value)


def _timestamp(value: datetime) -> str:
    if value.utcoffset() is None:
        return value.isoformat()
    return value.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _float(value: float) -> str:
    if 1e-4 <= abs(value) < 1e15 or value == 0:
        return repr(value)
    spelt: str = Column.from_python(Field("", Type.FLOAT), [value]).text().item()
    return spelt  # Python writes exponents in another way than a column does


def _as_in_json(value: Any) -> bytes:
    encoded = encode_json(value)
    return encoded[1:-1] if encoded.startswith(b'"') else encoded  # a UUID, a time or an interval


SPELLINGS: Final[dict[type, Callable[[Any], str | bytes]]] = {
    str: str,
    int: str,
    bytes: bytes,
    Decimal: str,
    float: _float,
    date: date.isoformat,
    datetime: _timestamp,
    bool: ("false", "true").__getitem__,
}


def number(value: Any, what: str) -> Decimal:
    """Read a number, or text that is one."""
    if type(value) in (int, float, str) or isinstance(value, Decimal):
        with suppress(ArithmeticError):
            if not (exact := Decimal(str(value))).is_nan():
                return exact
    raise BadRowError(f"{what} must be a number")


def score(value: Any) -> str:
    exact = number(value, "a sorted set's score")
    if exact.is_finite() and abs(exact) > 2**53 and not _survives(exact):
        raise BadRowError("Redis would round this score, as it is above 2^53; scale it down")
    return repr(float(exact))


def document(value: Any) -> bytes:
    """Write JSON. A number that the server would round, by making it a float, becomes text."""
    encoded = encode_json(value)
    return encode_json(_spared(value)) if _LONG_NUMBER.search(encoded) else encoded


def _spared(value: Any) -> Any:
    if type(value) is dict:
        return {name: _spared(item) for name, item in value.items()}
    if type(value) is list:
        return [_spared(item) for item in value]
    if type(value) is int:
        return value if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, Decimal) and value.is_finite() and not _survives(value):
        return str(value)
    return value


def _survives(exact: Decimal) -> bool:
    return math.isfinite(nearest := float(exact)) and Decimal(repr(nearest)) == exact


def json_path(*names: str) -> str:
    """Return the JSONPath of one member. It uses no escapes, since servers differ in them."""
    if _UNSAFE_IN_PATH.search("".join(names)):
        raise BadRowError(
            "a name in a JSON path holds a double quote, a backslash or a control character; "
            "replace those first"
        )
    return "$" + "".join(f'["{name}"]' for name in names)

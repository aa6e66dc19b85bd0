"""The canonical text of a value: what gets hashed and put into keys.

Users keep digests for good, so nothing here may ever give another result. docs/types.md is
the definition.
"""

from decimal import Decimal
from typing import Any, Final

import polars as pl

from rowmill.data.column import Column
from rowmill.data.inference import type_of
from rowmill.data.json import encode_json
from rowmill.data.schema import Field, Type
from rowmill.data.values import JSON_NULL

_LONGEST_PLAIN_EXPONENT: Final = 1000


def canonical_text(values: pl.Series, field: Field) -> pl.Series:
    """Return each value's canonical text. Null stays null."""
    column = Column(field, values)
    match field.type:
        case Type.BYTES:
            return column.values.bin.encode("hex")
        case Type.DECIMAL | Type.FLOAT:
            return _numbers(column.text())
        case Type.JSON:
            return pl.Series(values=map(_whole_json, column.to_python()), dtype=pl.String)
        case _:
            return column.text()


def _numbers(texts: pl.Series) -> pl.Series:
    """Equal numbers get equal text, whatever their type and scale."""
    if texts.str.contains(rf"[eE]|^-?0\d|\d{{{_LONGEST_PLAIN_EXPONENT}}}").any():
        spelled = [None if text is None else _number(text) for text in texts]
        return pl.Series(values=spelled, dtype=pl.String)
    return texts.str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}").str.replace(r"^-0$", "0")


def _number(text: str) -> str:
    number = Decimal(text)
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        return str(number)
    kept = "".join(map(str, digits)).rstrip("0")
    if not kept:
        return "0"
    shortest = Decimal(f"{'-' * sign}{kept}E{exponent + len(digits) - len(kept)}")
    return format(shortest, "f" if abs(number.adjusted()) <= _LONGEST_PLAIN_EXPONENT else "e")


def _whole_json(value: Any) -> str | None:
    if value is None or value is JSON_NULL:
        return None
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(name)}:{_json(value[name])}" for name in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    return _number(str(value)) if type_of(value) is Type.DECIMAL else encode_json(value).decode()

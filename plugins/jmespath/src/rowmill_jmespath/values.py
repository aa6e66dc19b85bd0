"""How JMESPath, which knows only JSON, sees the values of a row."""

import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

import attrs

from rowmill import JSON_NULL, BadRowError, canonical_text
from rowmill.toolkit import Column, encode_json

NULL_IN_KEY: Final = "concat() was given a null in a key; filter such rows out, or fill it in"
_KINDS: Final = {
    "NoneType": "null",
    "JsonNull": "null",
    "bool": "boolean",
    "int": "number",
    "float": "number",
    "Decimal": "number",
    "SpelledDecimal": "number",
    "list": "array",
    "dict": "object",
    "_Expression": "expref",
}
_PLAIN: Final = frozenset({str, int, float, bool, list, dict, type(None)})


def kind_named(python_type: str) -> str:
    """Return a Python type's JMESPath type. Dates, UUIDs and bytes count as their text."""
    return _KINDS.get(python_type, "string")


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value).__name__, "string")


def exact_text(value: Any) -> str:
    """Return a value's text as in JSON Lines, without quotes."""
    if isinstance(value, str):
        return value
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    if isinstance(value, date | time | UUID | Decimal):
        text = value.isoformat() if isinstance(value, date | time) else str(value)
        return text.replace("+00:00", "Z")
    text = encode_json(value).decode().strip('"')
    return re.sub(r"e(?=\d)", "e+", text) if type(value) is float else text


def as_moment(value: Any) -> datetime | None:
    """Read a timestamp, a date or ISO 8601 text as a time in UTC, which is the default zone."""
    try:
        moment = datetime.fromisoformat(str(value)) if isinstance(value, str | date) else None
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def as_decimal(number: int | float | Decimal) -> Decimal:
    """Read a float as it is written, so that the literal 0.1 equals the decimal 0.1."""
    return Decimal(repr(number) if isinstance(number, float) else number)


@attrs.frozen(kw_only=True)
class Dialect:
    """The language's options, and whether the expression makes a key."""

    python_text: bool
    float_fractions: bool
    text_decimals: bool
    for_key: bool = False

    def view(self, value: Any) -> Any:
        """Return what a function or a comparison sees in place of a value."""
        if type(value) in _PLAIN:
            return value
        if value is JSON_NULL:
            return None
        if isinstance(value, Decimal) and not self.text_decimals:
            return value
        return exact_text(value) if kind_of(value) != "expref" else value

    def deep_view(self, value: Any) -> Any:
        return map_leaves(value, self.view)

    def spell(self, value: Any) -> str | None:
        """Return the text of one of concat's items."""
        if type(value) is str:
            return value
        if value is None or value is JSON_NULL:
            if self.for_key:
                raise BadRowError(NULL_IN_KEY)
            return "None" if self.python_text else None
        if self.python_text or type(value) is int:
            return str(self.deep_view(value))
        if self.for_key and isinstance(value, float | Decimal | bytes | dict | list):
            column = Column.infer("", [value])
            return str(canonical_text(column.values, column.field).item())
        return exact_text(value)

    def json(self, value: Any, *, sort_keys: bool, ensure_ascii: bool) -> str:
        """Write compact JSON as the standard library does, with decimals as numbers."""

        def write(value: Any) -> str:
            value = self.view(value)
            if type(value) is dict:
                names = sorted(value) if sort_keys else value
                return "{" + ",".join(f"{write(name)}:{write(value[name])}" for name in names) + "}"
            if type(value) is list:
                return "[" + ",".join(map(write, value)) + "]"
            if isinstance(value, Decimal):
                return str(value)
            return json.dumps(value, ensure_ascii=ensure_ascii)

        return write(value)

    def compared(self, left: Any, right: Any) -> tuple[Any, Any]:
        """Return two values in the forms in which they are compared."""
        if type(left) in _PLAIN and type(right) in _PLAIN:
            return left, right
        if kind_of(left) == kind_of(right) == "number":
            numbers = as_decimal(left), as_decimal(right)
            if any(number.is_nan() for number in numbers):  # a Decimal would raise
                return float(left), float(right)
            return numbers
        if datetime in (type(left), type(right)):
            moments = as_moment(left), as_moment(right)
            if all(moments):
                return moments
        return self.view(left), self.view(right)


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {name: map_leaves(item, change) for name, item in value.items()}
    if type(value) is list:
        return [map_leaves(item, change) for item in value]
    return change(value)

"""The Python values that documents hold, and how a user's objects become them."""

import dataclasses
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Final
from uuid import UUID

import attrs

from rowmill.errors import BadRowError

Row = dict[str, Any]
"""One row: a dict from field names to values."""

MAX_DEPTH: Final = 128
TOO_DEEP: Final = f"a value is nested more than {MAX_DEPTH} levels deep; flatten it first"


class JsonNull:
    """A JSON column that holds `null`, which is not SQL's NULL. It is false and equals None."""

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return other is None or other is self

    def __hash__(self) -> int:
        return hash(None)

    def __repr__(self) -> str:
        return "JSON_NULL"

    def __reduce__(self) -> str:
        return "JSON_NULL"


JSON_NULL: Final = JsonNull()
"""The JSON value `null` in a JSON column, as distinct from SQL's NULL, which is None."""


class SpelledDecimal(Decimal):
    """A Decimal that keeps its text, where Python would write 0.0000001 as 1E-7."""

    text: str

    def __new__(cls, text: str) -> "SpelledDecimal":
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type["SpelledDecimal"], tuple[str]]:
        return SpelledDecimal, (self.text,)


def exact_decimal(text: str) -> Decimal:
    """Return a Decimal whose `str` is exactly this text."""
    number = Decimal(text)
    return number if str(number) == text else SpelledDecimal(text)


class Interval(timedelta):
    """A timedelta that keeps its ISO 8601 text: to a database, P1D is not PT24H."""

    text: str

    @classmethod
    def of(cls, length: timedelta, text: str | None = None) -> "Interval":
        interval = cls(length.days, length.seconds, length.microseconds)
        interval.text = text or _interval_text(length)
        return interval

    def __reduce__(self) -> tuple[Any, ...]:
        return Interval.of, (timedelta(self.days, self.seconds, self.microseconds), self.text)


def _interval_text(length: timedelta) -> str:
    """Spell a length as PostgreSQL does, with the sign on every part."""
    sign = "-" if length < timedelta(0) else ""
    length = abs(length)
    hours, rest = divmod(length.seconds, 3600)
    minutes, whole = divmod(rest, 60)
    seconds = f"{whole}.{length.microseconds:06}".rstrip("0").rstrip(".")
    parts = ((str(hours), "H"), (str(minutes), "M"), (seconds, "S"))
    clock = "".join(f"{sign}{count}{unit}" for count, unit in parts if count != "0")
    days = f"{sign}{length.days}D" if length.days else ""
    return f"P{days}T{clock}" if clock else f"P{days or 'T0S'}"


def temporal_text(value: date | time) -> str:
    """Return ISO 8601 text, with zoned timestamps in UTC."""
    if isinstance(value, datetime) and value.utcoffset() is not None:
        value = value.astimezone(UTC)
    return value.isoformat().replace("+00:00", "Z")


_SCALARS: Final = frozenset(
    {type(None), bool, int, float, str, bytes, Decimal, SpelledDecimal}
    | {date, time, datetime, Interval, UUID, JsonNull}
)


def own_row(row: object) -> Row:
    """Copy a user's row deeply, converting its values to the types that a document may hold."""
    if type(row) is dict and _SCALARS.issuperset(map(type, row.values())):
        try:
            "".join(row)  # the quickest check that every name is text
        except TypeError:
            pass
        else:
            return row.copy()
    owned = _own(row, "the row", 0)
    if type(owned) is not dict:
        raise BadRowError(f"a row must be a dict, not {type(row).__name__}")
    return owned


def _own(value: Any, label: str, depth: int) -> Any:
    if type(value) in _SCALARS:
        return value
    if depth >= MAX_DEPTH:
        raise BadRowError(TOO_DEEP)
    if isinstance(value, Mapping):
        return _own_object(value, label, depth)
    if isinstance(value, list | tuple) and not hasattr(value, "_asdict"):
        return [_own(item, label, depth + 1) for item in value]
    return _own(_plain(value, label), label, depth + 1)


def _own_object(value: Mapping[Any, Any], label: str, depth: int) -> Row:
    owned = {}
    for key, item in value.items():
        name = key if type(key) is str else _own(key, label, depth + 1)
        if type(name) not in (str, int):
            raise BadRowError(f"{label} has a field name of type {type(key).__name__}; use text")
        # Only top-level names label a message: deeper ones may be data, such as emails.
        owned[str(name)] = _own(item, label if depth else f"field {name!r}", depth + 1)
    if len(owned) < len(value):
        raise BadRowError(f"{label} has two field names that are the same as text")
    return owned


def _plain(value: Any, label: str) -> Any:
    """Take one step from a library's object towards a known type."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time | timedelta):
        return _plain_temporal(value)
    if isinstance(value, str):
        return str.__str__(value[:])
    for base in (int, float, Decimal):
        if isinstance(value, base):
            return base(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if getattr(getattr(value, "dtype", None), "kind", None) not in ("M", "m"):  # would be integers
        for method in ("_asdict", "model_dump", "tolist"):  # named tuples, pydantic, NumPy
            if hasattr(value, method):
                return getattr(value, method)()
    raise BadRowError(
        f"{label} holds a {type(value).__name__}, which has no exact form in a row; "
        "convert it to text, a number, a list or a dict"
    )


def _plain_temporal(value: date | time | timedelta) -> Any:
    """Reduce the subclasses of pandas and pendulum to the standard library's types."""
    if value != value:  # pandas' NaT
        return None
    if isinstance(value, timedelta):
        if getattr(value, "nanoseconds", 0):
            raise BadRowError("a timedelta has nanoseconds, which would be cut; convert it to text")
        return Interval.of(timedelta.__pos__(value))
    if getattr(value, "nanosecond", 0):
        return temporal_text(value)
    base = next(kind for kind in (datetime, date, time) if isinstance(value, kind))
    return base.fromisoformat(value.isoformat())

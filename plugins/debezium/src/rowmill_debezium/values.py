"""From Kafka Connect's JSON and Debezium's logical types to the values of a row."""

import re
import struct
from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, Final, NamedTuple
from uuid import UUID

from rowmill import JSON_NULL, Field, Type
from rowmill.toolkit import decode_json, own_row

Decode = Callable[[Any], Any]

_EPOCH: Final = datetime(1970, 1, 1)
_SECOND: Final = 10**9
_MILLI, _MICRO, _NANO = 10**6, 10**3, 1
_INFINITIES: Final = {9223372036825200000: "infinity", -9223372036832400000: "-infinity"}
_NANOSECONDS: Final = re.compile(r"\.\d{6}(\d{1,3})")
_SHORT_DIGITS: Final = 10


class Kind(NamedTuple):
    type: Type
    decode: Decode


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError
    return value


def _bytes(text: str) -> bytes:
    return b64decode(text, validate=True)


def _decimal(scale: int, value: Any) -> Decimal:
    if not isinstance(value, str):  # decimal.format=NUMERIC
        return Decimal(value)
    return Decimal(f"{int.from_bytes(_bytes(value), signed=True)}E{-scale}")


def _single(value: Any) -> float:
    """Decode a 32-bit float as other sources do.

    A short exact value keeps its digits, and 0.1 stays 0.1.
    """
    stored: float = struct.unpack("f", struct.pack("f", float(value)))[0]
    return stored if float(f"{stored:.{_SHORT_DIGITS}g}") == stored else float(value)


def _date(days: int) -> date:
    return _EPOCH.date() + timedelta(days=_exactly(int, days))


def _time(unit: int, count: int) -> time | str:
    """MySQL's times may be negative or pass 24 hours; these and nanoseconds stay text."""
    seconds, nanos = divmod(abs(_exactly(int, count)) * unit, _SECOND)
    fraction = f".{nanos:09}".removesuffix("000") if nanos else ""
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
    if count < 0:
        return f"-{text}"
    return text if seconds >= 24 * 3600 or nanos % _MICRO else time.fromisoformat(text)


def _timestamp(unit: int, count: int) -> datetime | str:
    if _exactly(int, count) in _INFINITIES:
        return _INFINITIES[count]
    micros, nanos = divmod(count * unit, _MICRO)
    moment = _EPOCH + timedelta(microseconds=micros)
    return f"{moment.isoformat(timespec='microseconds')}{nanos:03}" if nanos else moment


def _with_nanoseconds(value: datetime | time, text: str) -> datetime | time | str:
    found = _NANOSECONDS.search(text)
    if not (found and int(found[1])):
        return value
    clock = value.replace(tzinfo=None).isoformat(timespec="microseconds")
    return f"{clock}{found[1]:0<3}{'Z' if value.tzinfo else ''}"


def zoned_timestamp(text: str) -> Any:
    if text in _INFINITIES.values():
        return text
    if (moment := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError
    return _with_nanoseconds(moment.astimezone(UTC), text)


def _unzoned(kind: Any, text: str) -> Any:
    return _with_nanoseconds(kind.fromisoformat(text.removesuffix("Z")), text)


def _duration(micros: int) -> Any:
    return own_row({"length": timedelta(microseconds=_exactly(int, micros))})["length"]


def _json(text: str) -> Any:
    return JSON_NULL if (value := decode_json(text)) is None else value


_TEXT: Final = Kind(Type.TEXT, partial(_exactly, str))
_PLAIN: Final = {
    **{f"int{bits}": Kind(Type.INTEGER, partial(_exactly, int)) for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("float", "float32"), Kind(Type.FLOAT, _single)),
    **dict.fromkeys(("double", "float64"), Kind(Type.FLOAT, float)),
    "boolean": Kind(Type.BOOLEAN, partial(_exactly, bool)),
    "string": _TEXT,
    "bytes": Kind(Type.BYTES, _bytes),
}
_CONNECT: Final = "org.apache.kafka.connect.data"
_LOGICAL: Final = {
    f"{_CONNECT}.Date": Kind(Type.DATE, _date),
    f"{_CONNECT}.Time": Kind(Type.TIME, partial(_time, _MILLI)),
    f"{_CONNECT}.Timestamp": Kind(Type.TIMESTAMP, partial(_timestamp, _MILLI)),
    "io.debezium.time.Date": Kind(Type.DATE, _date),
    "io.debezium.time.Time": Kind(Type.TIME, partial(_time, _MILLI)),
    "io.debezium.time.MicroTime": Kind(Type.TIME, partial(_time, _MICRO)),
    "io.debezium.time.NanoTime": Kind(Type.TIME, partial(_time, _NANO)),
    "io.debezium.time.Timestamp": Kind(Type.TIMESTAMP, partial(_timestamp, _MILLI)),
    "io.debezium.time.MicroTimestamp": Kind(Type.TIMESTAMP, partial(_timestamp, _MICRO)),
    "io.debezium.time.NanoTimestamp": Kind(Type.TIMESTAMP, partial(_timestamp, _NANO)),
    "io.debezium.time.ZonedTimestamp": Kind(Type.TIMESTAMPTZ, zoned_timestamp),
    "io.debezium.time.IsoDate": Kind(Type.DATE, partial(_unzoned, date)),
    "io.debezium.time.IsoTime": Kind(Type.TIME, partial(_unzoned, time)),
    "io.debezium.time.IsoTimestamp": Kind(Type.TIMESTAMP, partial(_unzoned, datetime)),
    "io.debezium.time.MicroDuration": Kind(Type.INTERVAL, _duration),
    "io.debezium.time.Interval": Kind(Type.INTERVAL, _TEXT.decode),
    "io.debezium.data.Json": Kind(Type.JSON, _json),
    "io.debezium.data.Uuid": Kind(Type.UUID, UUID),
    "io.debezium.data.VariableScaleDecimal": Kind(
        Type.DECIMAL, lambda parts: _decimal(parts["scale"], parts["value"])
    ),
}


def kind_of(schema: dict[str, Any]) -> Kind:
    """A logical type that is not known here is read as the plain type that carries it."""
    name, parameters = schema.get("name"), schema.get("parameters") or {}
    if name == f"{_CONNECT}.Decimal":
        return Kind(Type.DECIMAL, partial(_decimal, int(parameters["scale"])))
    if name == "io.debezium.data.Bits" and int(parameters.get("length", 0)) <= 64:
        return Kind(Type.INTEGER, lambda text: int.from_bytes(_bytes(text), "little"))
    if name in _LOGICAL:
        return _LOGICAL[name]
    if schema["type"] == "array":
        item = _optional(schema["items"])
        return Kind(Type.JSON, lambda items: [item(each) for each in _exactly(list, items)])
    if schema["type"] == "struct":
        members = {each["field"]: _optional(each) for each in schema["fields"]}
        return Kind(Type.JSON, lambda row: {n: members[n](value) for n, value in row.items()})
    if schema["type"] == "map":
        return Kind(
            Type.JSON, partial(_map, _optional(schema["keys"]), _optional(schema["values"]))
        )
    return _PLAIN[schema["type"]]


def _optional(schema: dict[str, Any]) -> Decode:
    decode = kind_of(schema).decode
    return lambda value: None if value is None else decode(value)


def _map(key: Decode, value: Decode, entries: Any) -> Any:
    if isinstance(entries, dict):
        return {name: value(each) for name, each in entries.items()}
    return [[key(name), value(each)] for name, each in entries]


def field_of(schema: dict[str, Any]) -> Field:
    parameters = schema.get("parameters") or {}
    sizes: dict[str, Any] = {}
    if precision := parameters.get("connect.decimal.precision"):
        scale = int(parameters["scale"])
        sizes = (
            {"precision": int(precision), "scale": scale} if 0 <= scale <= int(precision) else {}
        )
    return Field(schema["field"], kind_of(schema).type, **sizes)

"""MongoDB's documents, which events hold as texts of extended JSON."""

from base64 import b64decode
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

from rowmill.toolkit import decode_json
from rowmill_debezium.values import Decode, zoned_timestamp

_UUID_SUBTYPE: Final = 4


def _moment(value: Any) -> Any:
    if isinstance(value := _plain(value), str):
        return zoned_timestamp(value)
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=value)


def _binary(text: str, subtype: str) -> bytes | UUID:
    content = b64decode(text, validate=True)
    return UUID(bytes=content) if int(subtype, 16) == _UUID_SUBTYPE else content


_WRAPPERS: Final[dict[str, Decode]] = {
    "$oid": str,
    "$numberInt": int,
    "$numberLong": int,
    "$numberDouble": float,
    "$numberDecimal": Decimal,
    "$date": _moment,
    "$binary": lambda parts: _binary(parts["base64"], parts["subType"]),
}


def value_of(text: str) -> Any:
    """Types that a row has no place for, such as regular expressions, keep their wrapper."""
    return _plain(decode_json(text))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):  # a bare fraction is a double
        return float(value)
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$binary", "$type"}:
        return _binary(value["$binary"], value["$type"])
    if len(value) == 1 and (name := next(iter(value))) in _WRAPPERS:
        return _WRAPPERS[name](value[name])
    return {name: _plain(item) for name, item in value.items()}

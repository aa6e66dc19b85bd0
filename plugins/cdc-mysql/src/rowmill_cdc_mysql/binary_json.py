"""MySQL's binary JSON, spelt as a SELECT spells it."""

import json
import struct
from base64 import encodebytes
from decimal import Decimal
from typing import Final

from rowmill_cdc_mysql import spelling

_SMALL_OBJECT, _LARGE_OBJECT, _SMALL_ARRAY, _LARGE_ARRAY, _LITERAL = range(5)
_DOUBLE, _STRING = 11, 12
_INTEGERS: Final = dict(enumerate(map(struct.Struct, ("<h", "<H", "<i", "<I", "<q", "<Q")), 5))
_LITERALS: Final = (b"null", b"true", b"false")
_TIMESTAMP, _DATE, _TIME, _DATETIME, _DECIMAL, _VAR_STRING = 7, 10, 11, 12, 246, 253
_PLAIN_DIGITS: Final = 15


def spell(packed: bytes) -> bytes:
    return _value(packed[0], packed, 1) if packed else b"null"


def _value(kind: int, data: bytes, at: int) -> bytes:
    if kind < _LITERAL:
        return _container(kind, data, at)
    if kind == _LITERAL:
        return _LITERALS[data[at]]
    if kind in _INTEGERS:
        return b"%d" % _INTEGERS[kind].unpack_from(data, at)[0]
    if kind == _DOUBLE:
        return _double(*struct.unpack_from("<d", data, at)).encode()
    if kind == _STRING:
        return _quoted(_sized(data, at))
    return _opaque(data[at], _sized(data, at + 1))


def _container(kind: int, data: bytes, start: int) -> bytes:
    width = 4 if kind in (_LARGE_OBJECT, _LARGE_ARRAY) else 2

    def number(at: int, size: int = width) -> int:
        return int.from_bytes(data[at : at + size], "little")

    count, at, keys, values = number(start), start + 2 * width, [], []
    for _ in range(count if kind < _SMALL_ARRAY else 0):
        key = start + number(at)
        keys.append(_quoted(data[key : key + number(at + width, 2)]))
        at += width + 2
    for _ in range(count):
        inner = data[at]
        is_inline = inner == _LITERAL or (inner in _INTEGERS and _INTEGERS[inner].size <= width)
        values.append(_value(inner, data, at + 1 if is_inline else start + number(at + 1)))
        at += 1 + width
    if kind < _SMALL_ARRAY:
        return b"{%b}" % b", ".join(map(b": ".join, zip(keys, values, strict=True)))
    return b"[%b]" % b", ".join(values)


def _sized(data: bytes, at: int) -> bytes:
    size = shift = 0
    while True:
        size |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return data[at : at + size]


def _quoted(text: bytes) -> bytes:
    return json.dumps(text.decode(), ensure_ascii=False).encode()


def _double(value: float) -> str:
    number = Decimal(repr(value)).normalize()
    digits, point = len(number.as_tuple().digits), number.adjusted() + 1
    if point > -_PLAIN_DIGITS and (point <= _PLAIN_DIGITS or digits > point):
        return text if "." in (text := f"{number:f}") else f"{text}.0"
    return f"{number:e}".replace("+", "")


def _opaque(kind: int, content: bytes) -> bytes:
    """Decode a JSON value that holds a SQL type, such as a decimal or a date."""
    if kind == _DECIMAL:
        return spelling.Decimals(content[0], content[1]).spell(content[2:])
    if kind == _VAR_STRING:
        return _quoted(content)
    if kind not in (_TIMESTAMP, _DATE, _TIME, _DATETIME):
        return _quoted(b"base64:type%d:%b" % (kind, encodebytes(content).rstrip()))
    signed = int.from_bytes(content, "little", signed=True)
    bits, micros = divmod(abs(signed), 2**24)
    if kind == _TIME:
        return b'"%b%b.%06d"' % (b"-" * (signed < 0), spelling.clock(bits), micros)
    text = spelling.day_and_clock(bits)
    return b'"%b"' % text[:10] if kind == _DATE else b'"%b.%06d"' % (text, micros)

"""Reading one column's value from a row event, as the number or the text that a SELECT gives."""

import re
import struct
import zlib
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from rowmill import Field, Type
from rowmill_cdc_mysql import binary_json, spelling
from rowmill_cdc_mysql.charsets import Charsets
from rowmill_cdc_mysql.table_map import BINARY_COLLATION, INTEGER_BYTES, LoggedColumn, Packing

Read = Callable[[bytes, int], tuple[Any, int]]
"""Takes an event and a value's offset, and returns the value and the offset after it."""

_FIXED_BINARIES: Final = {
    ("uuid", 16): (Type.UUID, spelling.uuid),
    ("inet6", 16): (Type.TEXT, spelling.inet6),
    ("inet4", 4): (Type.TEXT, spelling.inet4),
}
_TIMES: Final = {
    Packing.TIME: (Type.TIME, 3, spelling.time_of_day),
    Packing.TIMESTAMP: (Type.TIMESTAMPTZ, 4, spelling.timestamp),
    Packing.DATETIME: (Type.TIMESTAMP, 5, spelling.datetime),
}


class Cell(NamedTuple):
    type: Type
    read: Read


def cell(column: LoggedColumn, field: Field | None, charsets: Charsets) -> Cell:
    """Return a column's decoder.

    `field` supplies what the log omits, and is None for a skipped column.
    """
    packing, size = column.packing, column.size
    declared = (field.source_type or "") if field else ""
    if packing in INTEGER_BYTES:
        return Cell(Type.INTEGER, _integer(INTEGER_BYTES[packing], not column.is_unsigned))
    if packing in _TIMES:
        kind, whole, spell = _TIMES[packing]
        return Cell(kind, _fixed(whole + (size + 1) // 2, spell))
    match packing:
        case Packing.DATE:
            return Cell(Type.DATE, _fixed(3, spelling.date))
        case Packing.YEAR:
            return Cell(Type.INTEGER, _fixed(1, lambda year: year[0] and 1900 + year[0]))
        case Packing.BIT:
            return Cell(Type.INTEGER, _fixed((size + 7) // 8, int.from_bytes))
        case Packing.DECIMAL:
            decimals = spelling.Decimals(size, column.scale)
            return Cell(Type.DECIMAL, _fixed(decimals.size, decimals.spell))
        case Packing.FLOAT | Packing.DOUBLE:
            read = _unpacked(struct.Struct("<f" if packing is Packing.FLOAT else "<d"))
            if shown := re.match(r"double\(\d+,(\d+)\)", declared):
                read = _then(read, lambda value: round(value, int(shown[1])))
            return Cell(Type.FLOAT, read)
        case Packing.ENUM | Packing.SET:
            return Cell(Type.TEXT, _labelled(column, charsets) if field else _fixed(size, bytes))
    return _string(column, declared, charsets if field else None)


def _string(column: LoggedColumn, declared: str, charsets: Charsets | None) -> Cell:
    packing, size = column.packing, column.size
    is_short = packing in (Packing.STRING, Packing.VARCHAR, Packing.VARCHAR_COMPRESSED)
    read = _sized(1 + (size > 255) if is_short else size)
    if charsets is None:
        return Cell(Type.BYTES, read)
    if packing is Packing.JSON:
        return Cell(Type.JSON, _then(read, binary_json.spell))
    if packing in (Packing.BLOB_COMPRESSED, Packing.VARCHAR_COMPRESSED):
        read = _then(read, _inflated)
    if column.collation != BINARY_COLLATION:
        recode = charsets.to_utf8(column.collation)
        kind = Type.JSON if declared == "json" else Type.TEXT
        return Cell(kind, _then(read, recode) if recode else read)
    if packing is not Packing.STRING:
        return Cell(Type.BYTES, read)
    kind, spell = _FIXED_BINARIES.get((declared, size), (Type.BYTES, bytes))
    return Cell(kind, _then(read, lambda cut: spell(cut.ljust(size, b"\0"))))


def _labelled(column: LoggedColumn, charsets: Charsets) -> Read:
    labels = list(map(charsets.to_utf8(column.collation) or bytes, column.labels))
    number = _integer(column.size, False)
    if column.packing is Packing.ENUM:
        return _then(number, [b"", *labels].__getitem__)
    return _then(number, lambda bits: b",".join(x for at, x in enumerate(labels) if bits >> at & 1))


def _inflated(stored: bytes) -> bytes:
    """The first byte says whether it is compressed, how long its length is, and if zlib is bare."""
    if not (stored and stored[0]):
        return stored[1:]
    return zlib.decompress(stored[1 + (stored[0] & 7) :], -15 if stored[0] & 8 else 15)


def _integer(size: int, is_signed: bool) -> Read:
    if code := {1: "b", 2: "h", 4: "i", 8: "q"}.get(size):
        return _unpacked(struct.Struct("<" + (code if is_signed else code.upper())))
    return _fixed(size, lambda packed: int.from_bytes(packed, "little", signed=is_signed))


def _unpacked(layout: struct.Struct) -> Read:
    unpack, size = layout.unpack_from, layout.size
    return lambda data, at: (unpack(data, at)[0], at + size)


def _fixed(size: int, spell: Callable[[bytes], Any]) -> Read:
    return lambda data, at: (spell(data[at : at + size]), at + size)


def _sized(width: int) -> Read:
    def short(data: bytes, at: int) -> tuple[bytes, int]:
        end = at + 1 + data[at]
        return data[at + 1 : end], end

    def two(data: bytes, at: int) -> tuple[bytes, int]:
        end = at + 2 + data[at] + 256 * data[at + 1]
        return data[at + 2 : end], end

    def long(data: bytes, at: int) -> tuple[bytes, int]:
        end = at + width + int.from_bytes(data[at : at + width], "little")
        return data[at + width : end], end

    return {1: short, 2: two}.get(width, long)


def _then(read: Read, convert: Callable[[Any], Any]) -> Read:
    def converted(data: bytes, at: int) -> tuple[Any, int]:
        value, end = read(data, at)
        return convert(value), end

    return converted

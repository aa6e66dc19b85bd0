"""The event that says how a table's rows are packed in the events after it."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Final

import attrs


class Packing(IntEnum):
    """The protocol's column types."""

    TINY, SHORT, LONG, FLOAT, DOUBLE = 1, 2, 3, 4, 5
    LONGLONG, INT24, DATE, YEAR = 8, 9, 10, 13
    VARCHAR, BIT, TIMESTAMP, DATETIME, TIME = 15, 16, 17, 18, 19
    BLOB_COMPRESSED, VARCHAR_COMPRESSED = 140, 141
    VECTOR, JSON, DECIMAL, ENUM, SET = 242, 245, 246, 247, 248
    BLOB, STRING, GEOMETRY = 252, 254, 255


INTEGER_BYTES: Final = {
    Packing.TINY: 1,
    Packing.SHORT: 2,
    Packing.INT24: 3,
    Packing.LONG: 4,
    Packing.LONGLONG: 8,
}
_WITHOUT_SIZE: Final = {*INTEGER_BYTES, Packing.DATE, Packing.YEAR}
_VARCHARS: Final = {Packing.VARCHAR, Packing.VARCHAR_COMPRESSED}
_WITH_TWO_SIZES: Final = {*_VARCHARS, Packing.STRING, Packing.BIT, Packing.DECIMAL}
_WITH_SIGN: Final = {*INTEGER_BYTES, Packing.YEAR, Packing.FLOAT, Packing.DOUBLE, Packing.DECIMAL}
_WITH_CHARSET: Final = {
    *_VARCHARS,
    *(Packing.STRING, Packing.BLOB, Packing.BLOB_COMPRESSED, Packing.VECTOR),
}
_SIGNS, _USUAL_CHARSET, _CHARSETS, _NAMES, _SET_LABELS, _ENUM_LABELS = range(1, 7)
_USUAL_LABEL_CHARSET, _LABEL_CHARSETS = 10, 11
BINARY_COLLATION: Final = 63


@attrs.define
class LoggedColumn:
    packing: Packing
    size: int = 0
    """The most bytes, digits or bits, or the bytes of a blob's length or of a label's number."""
    scale: int = 0
    name: str | None = None
    is_unsigned: bool = False
    collation: int = BINARY_COLLATION
    labels: list[bytes] = attrs.field(factory=list)


class Cursor:
    """Reads the protocol's numbers and texts."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def __bool__(self) -> bool:
        return self.at < len(self.data)

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self) -> int:
        first = self.take(1)[0]
        size = {252: 2, 253: 3, 254: 8}.get(first)
        return int.from_bytes(self.take(size), "little") if size else first

    def text(self) -> bytes:
        return self.take(self.number())

    def numbers(self) -> Iterator[int]:
        while self:
            yield self.number()


def table_name(body: bytes) -> tuple[str, str, Cursor]:
    """Return the database, the table, and a cursor for `columns`."""
    cursor = Cursor(body, 8)
    database, _, table, _ = cursor.text(), cursor.take(1), cursor.text(), cursor.take(1)
    return database.decode(), table.decode(), cursor


def columns(cursor: Cursor, *, is_mariadb: bool) -> list[LoggedColumn]:
    """Read a table map's columns. Raise ValueError for an unknown type."""
    packings, sizes = cursor.text(), Cursor(cursor.text())
    found = [_column(Packing(packing), sizes) for packing in packings]
    cursor.take((len(found) + 7) // 8)
    extras = {}
    while cursor:
        kind = cursor.take(1)[0]
        extras[kind] = Cursor(cursor.text())

    def having(*packings: Packing) -> list[LoggedColumn]:
        return [column for column in found if column.packing in packings]

    if _NAMES not in extras:
        return found
    for column in found:
        column.name = extras[_NAMES].text().decode()
    for index, column in enumerate(having(*_WITH_SIGN)):
        column.is_unsigned = bool(extras[_SIGNS].data[index // 8] & 0x80 >> index % 8)
    for packing, kind in (Packing.SET, _SET_LABELS), (Packing.ENUM, _ENUM_LABELS):
        for column in having(packing):
            column.labels = [extras[kind].text() for _ in range(extras[kind].number())]
    texts = having(*_WITH_CHARSET, *[Packing.GEOMETRY] * is_mariadb)
    _set_collations(texts, extras.get(_USUAL_CHARSET), extras.get(_CHARSETS))
    labelled = having(Packing.SET, Packing.ENUM)
    _set_collations(labelled, extras.get(_USUAL_LABEL_CHARSET), extras.get(_LABEL_CHARSETS))
    return found


def _column(packing: Packing, sizes: Cursor) -> LoggedColumn:
    if packing in _WITHOUT_SIZE:
        return LoggedColumn(packing)
    if packing not in _WITH_TWO_SIZES:
        return LoggedColumn(packing, sizes.take(1)[0])
    first, second = sizes.take(2)
    if packing is Packing.DECIMAL:
        return LoggedColumn(packing, first, second)
    if packing is Packing.STRING:  # the first holds the real type, and the length's high bits
        return LoggedColumn(Packing(first | 0x30), second + ((first & 0x30 ^ 0x30) << 4))
    return LoggedColumn(packing, first + second * (8 if packing is Packing.BIT else 256))


def _set_collations(found: list[LoggedColumn], usual: Cursor | None, each: Cursor | None) -> None:
    collations = list(each.numbers()) if each else []
    if usual:
        default, *exceptions = usual.numbers()
        other = dict(zip(exceptions[::2], exceptions[1::2], strict=True))
        collations = [other.get(index, default) for index in range(len(found))]
    for column, collation in zip(found, collations, strict=True):
        column.collation = collation

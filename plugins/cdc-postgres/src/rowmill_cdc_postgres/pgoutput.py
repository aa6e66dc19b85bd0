"""pgoutput's messages. Offsets count from the start of the 25-byte envelope."""

import struct
from collections.abc import Sequence
from typing import Final, NamedTuple

import polars as pl

KEEPALIVE: Final = ord("k")
KIND_AT: Final = 25
BEGIN, COMMIT, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BCRIUDT"
RELATION_ID: Final = slice(26, 30)
EPOCH_MICROSECONDS: Final = 946_684_800 * 10**6

read_keepalive: Final = struct.Struct("!xQ8x?").unpack_from
"""How far the server has read, and whether it wants an answer."""
read_begin: Final = struct.Struct("!26xQqI").unpack_from
"""Where the commit starts, its time, and the transaction's id."""
read_sending_time: Final = struct.Struct("!17xq").unpack_from
read_commit: Final = struct.Struct("!35xQ").unpack_from
"""Where the commit ends."""

_TUPLE_AT: Final = 30
_TUPLE_HEAD: Final = 3
_NEW, _TEXT, _UNCHANGED = b"Ntu"


class LoggedColumn(NamedTuple):
    """A column of a relation, as it was when the changes that follow were made."""

    name: str
    type: int
    modifier: int
    is_identity: bool


class Relation(NamedTuple):
    oid: int
    has_old_rows: bool
    columns: tuple[LoggedColumn, ...]


def read_relation(message: bytes) -> Relation:
    rest = message[RELATION_ID.stop :].split(b"\0", 2)[2]
    identity, count = struct.unpack_from("!ch", rest)
    at, columns = 3, []
    for _ in range(count):
        end = rest.index(0, at + 1)
        kind, modifier = struct.unpack_from("!Ii", rest, end + 1)
        columns.append(
            LoggedColumn(rest[at + 1 : end].decode(), kind, modifier, bool(rest[at] & 1))
        )
        at = end + 9
    return Relation(int.from_bytes(message[RELATION_ID]), identity == b"f", tuple(columns))


def read_truncate(message: bytes) -> set[int]:
    (count,) = struct.unpack_from("!26xI", message)
    return set(struct.unpack_from(f"!31x{count}I", message))


def read_tuples(messages: Sequence[bytes], wanted: Sequence[int], width: int) -> pl.DataFrame:
    """Split changes of one relation into a row for each image, all of a column at a time.

    The frame has the `change`'s number and `kind`, whether the image `is_old`, and for each wanted
    column `text<n>` and `unchanged<n>`. What is unchanged is filled in from the old image.
    """
    message = pl.col("message")
    changes = pl.DataFrame({"message": pl.Series(values=messages, dtype=pl.Binary)}).with_columns(
        change=pl.int_range(pl.len()),
        kind=message.bin.get(KIND_AT),
        is_old=message.bin.get(_TUPLE_AT) != _NEW,
        at=pl.lit(_TUPLE_AT + _TUPLE_HEAD, pl.Int64),
    )
    first = _walked(changes, wanted, width)
    olds = first.filter(pl.col("is_old") & (pl.col("kind") == UPDATE))
    if olds.is_empty():
        return first.drop("message")
    starts = olds.select(changes.columns).with_columns(is_old=False, at=pl.col("at") + _TUPLE_HEAD)
    news = _walked(starts, wanted, width)
    for n in wanted:
        if (unchanged := news[f"unchanged{n}"]).any():
            text = olds[f"text{n}"].zip_with(unchanged, news[f"text{n}"])
            news = news.with_columns(text, unchanged & text.is_null())
    return pl.concat([first, news]).drop("message").sort("change", maintain_order=True)


def _walked(changes: pl.DataFrame, wanted: Sequence[int], width: int) -> pl.DataFrame:
    """A value is one letter and, if that says text, its size and bytes."""
    message, at, size, letter = (
        pl.col("message").bin,
        pl.col("at"),
        pl.col("size"),
        pl.col("letter"),
    )
    stated = message.slice(at + 1, 4).bin.reinterpret(dtype=pl.Int32, endianness="big")
    frame = changes.lazy()
    for n in range(width):
        frame = frame.with_columns(letter=message.get(at), size=stated.fill_null(0).clip(0))
        is_text = letter == _TEXT
        found = {
            f"text{n}": pl.when(is_text).then(message.slice(at + 5, size)).cast(pl.String),
            f"unchanged{n}": letter == _UNCHANGED,
        }
        following = at + pl.when(is_text).then(size + 5).otherwise(1)
        frame = frame.with_columns(at=following, **(found if n in wanted else {}))
    return frame.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())

"""Streaming a statement's rows, with Polars taking them apart instead of PyMySQL's Python loop.

In the text protocol a row is one packet, which holds each value behind its length.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Final

import polars as pl
import pymysql

from rowmill_sql.batching import grouped

_NULL: Final = 251
_LENGTH_BYTES: Final = {252: 2, 253: 3, 254: 8}


def stream_rows(
    connection: Any, statement: str, first_rows: int | None, emit: Callable[[list[bytes]], None]
) -> None:
    packets = connection.row_packets(statement)
    with connection.watchdog:
        try:
            for rows in grouped(packets, first_rows, bytes):
                connection.watchdog.heard()
                emit(rows)
        finally:
            with suppress(pymysql.Error):
                for _ in packets:  # what a cancelled statement had sent, so that the next can start
                    pass


def split_rows(rows: list[bytes], columns: int) -> Iterator[pl.Series]:
    """Yield each column's values as bytes."""
    frame = pl.Series("rest", rows, dtype=pl.Binary).to_frame()
    rest, first = pl.col("rest").bin, pl.col("first")
    for _ in range(columns):
        frame = frame.select("rest", first=rest.get(0).cast(pl.Int64))
        start, length = pl.lit(1), pl.when(first < _NULL).then(first).otherwise(0)
        if (frame["first"] > _NULL).any():
            extra = first.replace_strict(_LENGTH_BYTES, default=0)
            start += extra
            for place in range(1, 5):  # no value reaches 4 GB
                digit = rest.get(place, null_on_oob=True).cast(pl.Int64) * 256 ** (place - 1)
                length += pl.when(extra >= place).then(digit).otherwise(0)
        frame = frame.select(
            value=pl.when(first != _NULL).then(rest.slice(start, length)),
            rest=rest.slice(start + length),
        )
        yield frame["value"]

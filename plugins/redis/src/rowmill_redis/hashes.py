"""Encoding a batch of columns as HSET commands within Polars: the fast path of a full load."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import groupby
from operator import add
from typing import NamedTuple

import polars as pl

from rowmill_redis.client import EXEC, MULTI, Requests

Piece = str | pl.Series


class Hashes(NamedTuple):
    """Rows that each have at least one value, as text or bytes."""

    keys: pl.Series
    fields: list[tuple[str, pl.Series]]
    lifetimes: pl.Series | None
    """Milliseconds, none of them null."""

    def take(self, rows: pl.Series) -> "Hashes":
        fields = [(name, values.gather(rows)) for name, values in self.fields]
        lifetimes = None if self.lifetimes is None else self.lifetimes.gather(rows)
        return Hashes(self.keys.gather(rows), fields, lifetimes)


def encode_hashes(hashes: Hashes, *, clears: bool) -> Requests:
    """Encode one request for each row. `clears` deletes the hash first, in one transaction."""
    keys, fields, lifetimes = hashes
    key = _argument(keys)
    pairs: list[Piece] = []
    for name, values in fields:
        pair = [f"${len(name.encode())}\r\n{name}\r\n", *_argument(values)]
        pairs += [_joined(pair).fill_null(pl.lit(""))] if values.null_count() else pair
    most = 2 * len(fields) + 2
    nulls = [2 * values.is_null().cast(pl.Int64) for _, values in fields if values.null_count()]
    count: Piece = (most - reduce(add, nulls)).cast(pl.String) if nulls else str(most)
    commands: list[list[Piece]] = [["*", count, "\r\n$4\r\nHSET\r\n", *key, *pairs]]
    if clears:
        commands.insert(0, ["*2\r\n$3\r\nDEL\r\n", *key])
    if lifetimes is not None:
        commands.append(["*3\r\n$7\r\nPEXPIRE\r\n", *key, *_argument(lifetimes.cast(pl.String))])
    if len(commands) > 1:
        commands = [[MULTI.decode()], *commands, [EXEC.decode()]]
    encoded = _joined([piece for command in commands for piece in command]).cast(pl.Binary)
    return Requests(keys.cast(pl.Binary).to_list(), encoded.to_list(), [len(commands)] * len(keys))


def _argument(values: pl.Series) -> list[Piece]:
    """Frame each value by its length, so that nothing in it can end the command."""
    sizes = values.cast(pl.Binary).bin.size()
    if not sizes.null_count() and (size := sizes.min()) == sizes.max():
        return [f"${size!s}\r\n", values, "\r\n"]
    return ["$", sizes.cast(pl.String), "\r\n", values, "\r\n"]


def _joined(pieces: Sequence[Piece]) -> pl.Series:
    """Join adjacent text columns in one pass. Only binary columns need the slower `+`."""
    runs: list[pl.Expr] = []
    for is_binary, run in groupby(pieces, lambda p: getattr(p, "dtype", None) == pl.Binary):
        literals = _literals(run)
        runs += literals if is_binary else [pl.concat_str(literals)]
    whole = runs[0] if len(runs) == 1 else reduce(add, [run.cast(pl.Binary) for run in runs])
    return pl.select(whole.alias("joined")).to_series()


def _literals(pieces: Iterable[Piece]) -> list[pl.Expr]:
    literals: list[pl.Expr] = []
    for is_constant, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        run = list(group)
        literals += [pl.lit("".join(map(str, run)))] if is_constant else map(pl.lit, run)
    return literals

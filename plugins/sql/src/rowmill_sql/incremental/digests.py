"""Remembering which rows were delivered, in bounded space and without their values.

Up to LIMIT rows are remembered as a list of digests. More are folded into a fixed number of
groups, each the XOR of its rows' digests, with every row in three groups. Folding the rows of
the next run into the same groups cancels all that stayed, and what is left can be taken apart
again if it is at most LIMIT rows ("Simple Set Sketching", Houen, Pagh and Walzer, 2023).
"""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import ClassVar, Final, Self

import msgspec
import polars as pl
import polars_hash

from rowmill import Batch
from rowmill.toolkit import encode_json

LIMIT: Final = 50_000
_MOST_ROUNDS: Final = 200


class RowDigests(msgspec.Struct, frozen=True):
    """The digests of a set of rows. Identical rows are counted separately."""

    limit: ClassVar[int] = LIMIT
    sizes: ClassVar[Sequence[int]] = (21_839, 21_841, 21_851)
    """The number of groups in each of the three hash tables. Primes spread the digests evenly."""

    rows: int = 0
    packed: bytes = b""

    @classmethod
    def of(cls, digests: pl.Series) -> Self:
        distinct = _numbered(digests)
        is_few = len(digests) <= cls.limit
        words = distinct.sort().to_list() if is_few else _folded(distinct, cls.sizes)
        return cls(len(digests), struct.pack(f"<{len(words)}Q", *words))

    def additions(self, digests: pl.Series) -> pl.Series | None:
        """Return the digests beyond those remembered, or None if too many differ to tell."""
        words = struct.unpack(f"<{len(self.packed) // 8}Q", self.packed)
        distinct = _numbered(digests)
        if self.rows <= self.limit or not len(digests):
            return digests.filter(~distinct.is_in(_series(words).implode()))
        pairs = zip(words, _folded(distinct, self.sizes), strict=True)
        differing = _unfolded([a ^ b for a, b in pairs], self.sizes)
        if differing is None:
            return None
        return digests.filter(distinct.is_in(_series(list(differing)).implode()))


class SmallRowDigests(RowDigests, frozen=True):
    """A `RowDigests` that takes a sixteenth of the space, and can tell fewer differences."""

    limit: ClassVar[int] = 3_000
    sizes: ClassVar[Sequence[int]] = (1_361, 1_367, 1_373)


def digests_of(batch: Batch, names: Sequence[str], secret: bytes) -> pl.Series:
    """Return a keyed 64-bit digest of these fields for each row."""
    if batch.is_columnar and names:
        return digests_of_texts([batch.column(name).text() for name in names], secret)
    rows = ([row[name] for name in names] for row in batch.documents())
    texts = pl.Series("text", [encode_json(row).decode() for row in rows], pl.String)
    return texts.to_frame().select(_digest(secret)).to_series()


def digests_of_texts(columns: Sequence[pl.Series], secret: bytes) -> pl.Series:
    frame = pl.DataFrame({f"c{i}": column for i, column in enumerate(columns)})
    sizes = pl.all().str.len_bytes().cast(pl.String).fill_null("").name.prefix("size")
    texts = frame.select(text=pl.concat_str(sizes, pl.all().fill_null(""), separator=","))
    return texts.select(_digest(secret)).to_series()


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    return pl.concat([_series([]), *parts], rechunk=True)


def _digest(secret: bytes) -> pl.Expr:
    digest = polars_hash.col("text").chash.hmac_sha256(key=(secret or b"no key").hex())
    words: pl.Expr = digest.str.head(16).str.decode("hex").bin.reinterpret(dtype=pl.UInt64)
    return words.alias("digest")


def _series(words: Sequence[int]) -> pl.Series:
    return pl.Series("digest", words, dtype=pl.UInt64)


def _numbered(digests: pl.Series) -> pl.Series:
    """Give the second and later of identical rows digests of their own."""
    if digests.n_unique() == len(digests):
        return digests
    frame = digests.to_frame().with_columns(copy=pl.int_range(pl.len()).over("digest"))
    frame = frame.with_columns(text=pl.concat_str("digest", "copy", separator=","))
    return frame.select(pl.when(copy=0).then("digest").otherwise(_digest(b"copy"))).to_series()


def _folded(digests: pl.Series, sizes: Sequence[int]) -> list[int]:
    groups, frame = [0] * sum(sizes), digests.to_frame()
    for start, size in _kinds(sizes):
        folded = frame.group_by(group=pl.col("digest") % size).agg(pl.col("digest").bitwise_xor())
        for group, word in folded.iter_rows():
            groups[start + group] = word
    return groups


def _kinds(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Return where each kind of group starts, and its size."""
    return list(zip(accumulate(sizes, initial=0), sizes, strict=False))


def _unfolded(groups: list[int], sizes: Sequence[int]) -> set[int] | None:
    """Recover digests from the groups.

    Removing one that is alone in a group may leave others alone.
    """
    found: set[int] = set()
    pending, kinds = set(range(len(groups))), _kinds(sizes)
    for _ in range(_MOST_ROUNDS):
        touched: set[int] = set()
        for group in sorted(pending):
            word = groups[group]
            if word and group in (homes := [start + word % size for start, size in kinds]):
                found ^= {word}  # one that only looked alone is found, and undone, a second time
                touched.update(homes)
                for home in homes:
                    groups[home] ^= word
        if not (pending := touched):
            break
    return None if any(groups) else found

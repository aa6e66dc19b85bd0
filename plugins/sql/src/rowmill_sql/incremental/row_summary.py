"""Summaries that identify delivered rows after a migration has changed their whole-row digests.

A small set of rows is remembered column by column, so that any column can be left out of a
comparison. A large set is remembered by cursor and key alone.
"""

import hashlib
import struct
from collections.abc import Callable, Sequence
from typing import Final

import msgspec
import polars as pl
import polars_hash

from rowmill import Batch, Field, Schema, Type
from rowmill.toolkit import encode_json
from rowmill_sql.incremental.digests import RowDigests, SmallRowDigests, digests_of_texts, joined

MOST_CELLS: Final = 16_000


class RowSummary(msgspec.Struct, frozen=True, kw_only=True):
    forms: dict[str, str]
    """For each column of the table, what decides how its values are spelt."""
    key: tuple[str, ...]
    identity: tuple[str, ...]
    """The cursor, and the columns of the key that digests may cover."""
    public: tuple[str, ...]
    """The columns of `identity` that no step protects.

    Only they can be compared without the secret.
    """
    cells: dict[str, bytes] = {}
    """For each column, a 32-bit hash of its value in each row."""
    identities: SmallRowDigests | None = None
    """Digests of each row's cursor and key, kept instead of `cells` if those would be too many."""

    def by_columns(self, names: Sequence[str], secret: bytes, seen: RowDigests) -> RowDigests:
        """Return what `combined` gave for these columns of the remembered rows."""
        columns = []
        for name in names:
            packed = self.cells[name]
            if name not in self.public:
                packed = _masked(packed, name, secret, seen)
            columns.append(pl.Series(struct.unpack(f"<{seen.rows}I", packed), dtype=pl.UInt32))
        return RowDigests.of(combined(columns))


class RowSummarizer:
    """Builds the summary of the rows that a pass remembers."""

    def __init__(
        self,
        schema: Schema,
        cursor: str,
        digested: Sequence[str],
        secret: bytes,
        is_protected: Callable[[str], bool],
    ) -> None:
        self._schema, self._digested, self._secret = schema, digested, secret
        self._identity = (cursor, *(n for n in schema.key if n in digested and n != cursor))
        self._public = tuple(name for name in self._identity if not is_protected(name))
        self._identities: list[pl.Series] = []
        self._cells: list[list[pl.Series]] | None = []
        self._rows = 0

    def add(self, batch: Batch) -> None:
        secret = b"" if self._public == self._identity else self._secret
        self._identities.append(identities(batch, self._identity, secret))
        self._rows += len(batch)
        if self._cells is None or self._rows * len(self._digested) > MOST_CELLS:
            self._cells = None
        else:
            self._cells.append(cells(batch, self._digested))

    def outline(self, digests: pl.Series, seen: RowDigests) -> RowSummary:
        """Return the summary.

        The rows are sorted by their `digests`, so the scan order does not matter.
        """
        packed, order = {}, digests.arg_sort()
        for name, *parts in zip(self._digested, *(self._cells or ()), strict=True):
            if parts:
                plain = struct.pack(f"<{seen.rows}I", *pl.concat(parts).gather(order))
                is_public = name in self._public
                packed[name] = plain if is_public else _masked(plain, name, self._secret, seen)
        return RowSummary(
            forms={field.name: form_of(field) for field in self._schema.fields},
            key=self._schema.key,
            identity=self._identity,
            public=self._public,
            cells=packed,
            identities=None if packed else SmallRowDigests.of(joined(self._identities)),
        )


def form_of(field: Field) -> str:
    """An integer or a text is spelt alike whatever its size. Other values are padded or rounded."""
    if field.type in (Type.INTEGER, Type.TEXT):
        return field.type.value
    return f"{field.type.value} {field.source_type} {field.scale}"


def identities(batch: Batch, names: Sequence[str], secret: bytes) -> pl.Series:
    return digests_of_texts([_texts(batch, name) for name in names], secret)


def cells(batch: Batch, names: Sequence[str]) -> list[pl.Series]:
    frame = pl.DataFrame({f"c{i}": _texts(batch, name) for i, name in enumerate(names)})
    hashes = (polars_hash.col(name).nchash.xxhash32().fill_null(0) for name in frame.columns)
    return frame.select(hashes).get_columns()


def combined(columns: Sequence[pl.Series]) -> pl.Series:
    """Return a digest of each row's cells, which holds only within this process."""
    return pl.DataFrame({f"c{i}": c for i, c in enumerate(columns)}).hash_rows().alias("digest")


def _texts(batch: Batch, name: str) -> pl.Series:
    """Spell values so that a cursor or a key keeps its text in a wider type."""
    if not batch.is_columnar:
        texts = [encode_json(row[name]).decode() for row in batch.documents()]
        return pl.Series(texts, dtype=pl.String)
    column = batch.column(name)
    if column.field.type in (Type.TIMESTAMP, Type.TIMESTAMPTZ):
        return column.text().str.strip_suffix("Z").str.strip_suffix("T00:00:00")
    if column.field.type is Type.DECIMAL:
        return column.text().str.replace(r"(\.\d*[1-9])0+$|\.0+$", "$1")
    return column.text()


def _masked(packed: bytes, name: str, secret: bytes, seen: RowDigests) -> bytes:
    """Encrypt or decrypt cells, which would show which rows share a value, and confirm a guess.

    The keyed digests of the whole rows serve as the nonce, as they change whenever a cell does.
    """
    if not secret:
        return packed
    stream = hashlib.shake_256(secret + seen.packed + name.encode()).digest(len(packed))
    return (int.from_bytes(packed) ^ int.from_bytes(stream)).to_bytes(len(packed))

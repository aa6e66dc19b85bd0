"""One pass over one table: the rows that its outputs lack, and what to remember for the next."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Final, NamedTuple

import attrs
import polars as pl

from rowmill import Batch, Context, Demand, Field, Op, RunError, Type
from rowmill.toolkit import RESET_ADVICE, Mark
from rowmill_sql.catalog import SqlColumn
from rowmill_sql.incremental.comparison import Comparison, Migration
from rowmill_sql.incremental.cursor import NEVER, Cursor
from rowmill_sql.incremental.digests import LIMIT, RowDigests, digests_of, joined
from rowmill_sql.incremental.option_digests import secret_of
from rowmill_sql.incremental.position import Bounds, TablePosition
from rowmill_sql.incremental.row_summary import RowSummarizer, RowSummary
from rowmill_sql.selection import Selection
from rowmill_sql.session import Session

_FLAGS: Final = "rowmill: flags"
_REMEMBER, _COMPARE = 1, 2


class _Missing(NamedTuple):
    """The compared rows that the outputs lack."""

    digests: Callable[[Batch], pl.Series]
    counts: Counter[int]


class TablePass:
    """Reads the rows of one table that an output lacks.

    A row is new if no row had its cursor value in the last run's snapshot. Rows in the look-back
    window are compared with the last run's digests.
    """

    def __init__(
        self,
        session: Session,
        selection: Selection,
        cursor: Cursor,
        demand: Demand,
        context: Context,
        *,
        since: TablePosition | None,
        end: Bounds,
    ) -> None:
        self._session, self._selection, self._cursor = session, selection, cursor
        self._demand, self._context = demand, context
        self._since, self._start, self._end = since, since.bounds if since else Bounds(), end
        self._remembered: list[pl.Series] = []
        # Without a key, anyone could try guesses of a protected value against a digest.
        self.digested = tuple(
            name
            for name in selection.schema.names
            if demand.secret or not demand.protects(selection.name, name)
        )
        self._secret = demand.secret or b""
        is_protected = partial(demand.protects, selection.name)
        self._summarizer = RowSummarizer(
            selection.schema, cursor.name, self.digested, self._secret, is_protected
        )
        self.top_key: tuple[str, int] | None = None
        self._key = _counting_key(selection, demand)
        # New rows often share an old cursor value, such as a date. A higher key shows they are new.
        self._above_top_key = NEVER
        if since and since.top_key and since.top_key[0] == self._key:
            key, unsettled = (
                session.quote(self._key),
                cursor.outside(cursor.below_window(self._start)),
            )
            above = f"{key} IS NOT NULL AND {key} > {since.top_key[1]:d}"
            self._above_top_key = f"({above} AND {unsettled})"

    def remembered(self) -> tuple[RowDigests, RowSummary]:
        seen = RowDigests.of(digests := joined(self._remembered))
        return seen, self._summarizer.outline(digests, seen)

    def read(self, *, reconciles: bool) -> Iterator[Batch]:
        cursor, since = self._cursor, self._since
        # Where reads share no snapshot, rows that arrive meanwhile are left to the next run.
        later = cursor.unseen_values(self._end)
        if since is None:
            for batch, flags in self._flagged(cursor.outside(later)):
                self._remember(batch, flags)
                yield batch
            if reconciles and self._selection.name in self._demand.reread:
                yield from self._keys(later)
            return
        missing = self._missing(since)
        if missing is None or missing.counts:
            wanted = cursor.outside(cursor.below_window(self._start), later)
        else:
            new = f"{cursor.unseen_values(self._start)} OR {self._above_top_key}"
            wanted = f"({new}) AND {cursor.outside(later)}"
        for batch, flags in self._flagged(wanted):
            is_compared = (flags & _COMPARE) > 0
            self._remember(batch, flags * (~is_compared).cast(pl.Int64))
            if missing is None or not is_compared.any():
                yield batch
                continue
            is_wanted = self._wanted(batch, is_compared, missing)
            yield batch.filter(is_wanted)
            if reconciles and not is_wanted.all():
                yield self._present(batch.filter(~is_wanted))
        if reconciles:
            yield from self._keys(f"CASE WHEN {wanted} THEN 1 ELSE 0 END = 0")

    def _missing(self, since: TablePosition) -> _Missing | None:
        """Find the rows in the look-back window that the outputs lack. None means all of them."""
        table = self._selection.name
        secret = secret_of(since, table, self._secret)
        migration = Migration(since, self._selection.schema, self._cursor.name, secret)
        change, merges = migration.change, self._demand.merges(table)
        # The summary may miss a change in place, so outputs that merge get the rows again instead.
        by_summary = migration.by_summary() if change and not merges else None
        is_as_before = not change and (since.digested, secret) == (self.digested, self._secret)
        comparisons = [way for way in (migration.by_whole_rows(), by_summary) if way]
        whole, found = self._compared([] if is_as_before else comparisons)
        if not since.seen.rows and len(whole):
            return None
        for comparison, digests in zip(comparisons, found or [whole], strict=False):
            if (counts := comparison.missing(digests, whole)) is not None:
                if comparison.caveat and len(whole):
                    self._context.note(f"{change}, {comparison.caveat}")
                return _Missing(comparison.digests, counts)
        if not (len(whole) or by_summary):
            return _Missing(self._digests, Counter())
        cause = change or (
            f"more than {LIMIT:,} of the last run's newest rows of {table} have changed"
            if since.seen.rows > LIMIT
            else f"some rows of {table} differ only in its new columns"
        )
        if not merges:
            raise RunError(
                f"{cause}, so late rows cannot be told from those delivered, and an output would "
                f"get some twice; {RESET_ADVICE}"
            )
        self._context.note(f"{cause}, so the newest rows were merged again")
        return None

    def _compared(self, comparisons: list[Comparison]) -> tuple[pl.Series, list[pl.Series]]:
        """Digest the rows that may have been delivered: whole, and for each comparison."""
        cursor = self._cursor
        below_window = f"({cursor.below_window(self._start)} AND {cursor.below_window(self._end)})"
        known = cursor.outside(
            below_window, cursor.unseen_values(self._start), cursor.unseen_values(self._end)
        )
        whole: list[pl.Series] = []
        found: list[list[pl.Series]] = [[] for _ in comparisons]
        for batch, flags in self._flagged(f"{known} AND NOT ({self._above_top_key})"):
            self._remember(batch, flags)
            is_all = (flags == _REMEMBER | _COMPARE).all()
            compared = batch if is_all else batch.filter((flags & _COMPARE) > 0)
            whole.append(self._remembered[-1] if is_all else self._digests(compared))
            for comparison, parts in zip(comparisons, found, strict=True):
                parts.append(comparison.digests(compared))
        return joined(whole), list(map(joined, found))

    def _wanted(self, batch: Batch, is_compared: pl.Series, missing: _Missing) -> pl.Series:
        wanted, indexes = (~is_compared).to_list(), is_compared.arg_true()
        digests = missing.digests(batch.take(indexes))
        for index, digest in zip(indexes.to_list(), digests.to_list(), strict=True):
            if missing.counts.get(digest):
                missing.counts[digest] -= 1
                wanted[index] = True
        return pl.Series(wanted)

    def _digests(self, batch: Batch) -> pl.Series:
        return digests_of(batch, self.digested, self._secret)

    def _remember(self, batch: Batch, flags: pl.Series) -> None:
        if (is_kept := (flags & _REMEMBER) > 0).any():
            kept = batch if is_kept.all() else batch.filter(is_kept)
            self._remembered.append(self._digests(kept))
            self._summarizer.add(kept)
            if self._key and isinstance(top := kept.column(self._key).values.max(), int):
                self.top_key = max((self._key, top), self.top_key or (self._key, top))

    def _flagged(self, condition: str) -> Generator[tuple[Batch, pl.Series]]:
        cursor, schema = self._cursor, self._selection.schema
        sql = f"CASE WHEN {cursor.below_window(self._end)} THEN 0 ELSE {_REMEMBER} END"
        if self._since:
            certain = f"{cursor.below_window(self._start)} OR {cursor.unseen_values(self._start)}"
            sql += f" + CASE WHEN {certain} OR {self._above_top_key} THEN 0 ELSE {_COMPARE} END"
        columns = [*self._selection.columns, SqlColumn(Field(_FLAGS, Type.INTEGER), sql)]
        selection = attrs.evolve(self._selection.within(condition), columns=columns)
        with closing(self._session.read(selection, self._demand.limit)) as batches:
            for batch in batches:
                flags = batch.column(_FLAGS).values.cast(pl.Int64)
                if batch.is_columnar:
                    values = (batch.column(name).values for name in schema.names)
                    yield batch.with_columns(schema, values), flags
                else:
                    rows = [{name: row[name] for name in schema.names} for row in batch.documents()]
                    yield batch.with_documents(schema, rows), flags

    def _keys(self, condition: str) -> Iterator[Batch]:
        selection, key = self._selection.within(condition), self._selection.key
        if key and selection.name not in self._demand.full_images:
            columns = [column for column in selection.columns if column.field.name in key]
            selection = attrs.evolve(selection, columns=columns)
        with closing(self._session.read(selection)) as batches:
            yield from map(self._present, batches)

    def _present(self, batch: Batch) -> Batch:
        schema = self._selection.schema
        is_partial = len(batch.schema.fields) < len(schema.fields)
        if is_partial:
            batch = batch.with_documents(schema, batch.documents())
        return batch.with_marks([Mark(Op.PRESENT, key_only=is_partial)] * len(batch))


def _counting_key(selection: Selection, demand: Demand) -> str | None:
    """Name the key if it is one integer, whose values a position may hold."""
    if len(selection.key) != 1 or demand.protects(selection.name, key := selection.key[0]):
        return None
    field = selection.schema.certain(key)
    return key if field and field.type is Type.INTEGER else None

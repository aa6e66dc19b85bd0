"""The guard against recurring values, such as a hashed email that is still in `notes`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Any

import polars as pl

from rowmill import Batch, Context, Guard, Row, Step, Watch, component, option
from rowmill.guards import PlanView, StepTrace, Violation, lineage
from rowmill.toolkit import Column, fold_name
from rowmill_guard.names import escape_name, joined, safe_name
from rowmill_guard.protected_values import leaves, protected_values, searchable_texts
from rowmill_guard.recognisers import RECOGNISERS
from rowmill_guard.search import candidate_indexes, candidate_pairs, comparison_modes, holds


@component
class RecurringValues(Guard):
    """Treat a row as bad if a protected email, phone number or the like is in another field."""

    allow_recurring: tuple[str, ...] = option(
        "Output fields that may hold a protected value: FIELD, FIELD.INNER or TABLE.FIELD.",
        default=(),
    )

    def watch(self, context: Context) -> Watch:
        return _Watch(self.allow_recurring, context)


class _Watch(Watch):
    def __init__(self, allowed: Sequence[str], context: Context) -> None:
        self._context = context
        self._listed = allowed
        self._allowed = set(map(fold_name, allowed))
        self._skipped: dict[Step, set[str]] = {}

    def start(self, view: PlanView, saved_state: Any, *, follows: bool) -> None:
        self._view = view

    def for_workers(self) -> Guard:
        return RecurringValues(allow_recurring=tuple(self._listed))

    def after_steps(self, batch: Batch, traces: Sequence[StepTrace]) -> Mapping[int, Violation]:
        texts = searchable_texts(batch, self._skipped_fields(batch, traces[0].step))
        if texts is None:
            return {}
        values = protected_values(traces, texts["position"].unique())
        if not len(values) or not len(pairs := candidate_pairs(texts, values)):
            return {}
        pairs = pairs.sort("index", "column", "source")
        found: dict[int, Violation] = {}
        fields: dict[int, set[str]] = defaultdict(set)
        rows = pairs.select("index", "column", "value", "source").iter_rows()
        for row, mode in zip(rows, comparison_modes(pairs["value"]), strict=True):
            index, column, value, source = row
            if index in found and (found[index].concerns_key or not batch.schema.key):
                continue
            for path, text in _leaves(batch, index, column):
                if holds(text, value, mode) and (place := self._forbidden_path(batch, path)):
                    fields[index].add(path[0])
                    is_key = path[0] in batch.schema.key
                    if is_key or index not in found:
                        found[index] = Violation(self._reason(batch, source, place), is_key)
        if batch.marks and any(batch.marks[index].op.is_old for index in found):
            self._context.note("a protected value recurred in an old image, and was held back")
        return {index: each._replace(fields=fields[index]) for index, each in found.items()}

    def _skipped_fields(self, batch: Batch, first: Step) -> set[str]:
        """Name the fields that need no search: the allowed ones, and digests."""
        table = batch.schema.table
        if first not in self._skipped:
            steps = list(dropwhile(lambda b: b.step is not first, self._view.steps[table]))
            allowed = (n for n in batch.schema.names if self._is_allowed(table, [escape_name(n)]))
            # Guards run before a step that holds rows back, so later steps do not count.
            before = [steps[0], *takewhile(lambda b: not b.step.holds_rows, steps[1:])]
            self._skipped[first] = {*lineage.pseudonyms(before), *allowed}
        return self._skipped[first]

    def _is_allowed(self, table: str, path: Sequence[str]) -> bool:
        starts = (joined(path[:length]) for length in range(1, len(path) + 1))
        names = (name for start in starts for name in (start, f"{table}.{start}"))
        return bool(self._allowed) and not self._allowed.isdisjoint(map(fold_name, names))

    def _forbidden_path(self, batch: Batch, path: Sequence[str]) -> str | None:
        """Return a path in a form that is safe to show, or None if `allow_recurring` lists it."""
        top = escape_name(path[0]) if batch.schema.certain(path[0]) else safe_name(path[0])
        shown = [top, *map(safe_name, path[1:])]
        return None if self._is_allowed(batch.schema.table, shown) else joined(shown)

    def _reason(self, batch: Batch, source: str, place: str) -> str:
        table = batch.schema.table
        entry = f"{table}.{place}" if len(self._view.tables) > 1 else place
        line = self._view.spell("allow_recurring", [*self._listed, entry])
        source = source if self._view.tables[table].certain(source) else safe_name(source)
        return (
            f"a protected value of {source!r} recurs in {place!r}; protect {place!r} too, or "
            f"allow it with:\n  {line}"
        )

    def may_record(self, table: str, key: Row) -> bool:
        """Refuse any key that looks personal, since the row's protected values are not known."""
        texts = pl.Series([text for _, text in leaves(key, ())], dtype=pl.String)
        if not len(candidate_indexes(texts)):
            return True
        return not any(each.find(texts).list.len().sum() for each in RECOGNISERS)


def _leaves(batch: Batch, index: int, name: str) -> Iterator[tuple[tuple[str, ...], str]]:
    if not batch.is_columnar:
        return leaves(batch.documents()[index], ())
    column = batch.column(name)
    return leaves(Column(column.field, column.values.slice(index, 1)).to_python()[0], (name,))

"""Reporting fields that expressions read but no document has, since they may be misspelt."""

from collections.abc import Iterable

from rowmill import Batch, Context, Schema, Step, did_you_mean


class ExpressionStep(Step):
    """A step that notes the fields that it reads and that no row has had."""

    _unseen: frozenset[str] = frozenset()
    _sample: Iterable[str] | None = None

    def expect(self, schema: Schema, context: Context, but: Iterable[str] = ()) -> None:
        self._unseen = self.reads.difference(but) if schema.open and self.reads else frozenset()
        self._context = context

    def _watch(self, batch: Batch) -> None:
        if self._unseen:
            rows = batch.documents()
            self._unseen = frozenset(n for n in self._unseen if not any(n in row for row in rows))
            self._sample = list(rows[0])

    def finish(self) -> Iterable[Batch]:
        if self._sample is not None:
            for name in sorted(self._unseen):
                hint = did_you_mean(name, self._sample)
                self._context.note(f"no row of {self.schema.table} had the field {name!r}{hint}")
        return ()

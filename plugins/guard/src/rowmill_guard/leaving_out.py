"""The steps that `new_fields: drop` puts before a table's own."""

from collections.abc import Callable, Collection

import attrs

from rowmill import Batch, Context, NameTransform, Schema, Step, Transform
from rowmill.toolkit import Selector
from rowmill_guard.documents import Documents
from rowmill_guard.names import escape_name, joined


@attrs.frozen
class WithoutColumns(NameTransform):
    names: Collection[str]

    def selector(self) -> Selector:
        return Selector([escape_name(name).replace("[", r"\[") for name in self.names], exact=True)

    def rename(self, name: str) -> None:
        return None


@attrs.frozen
class Leaving(Transform):
    make: Callable[[Schema, Context], Step]

    def bind(self, schema: Schema, context: Context) -> Step:
        return self.make(schema, context)


class NoRows(Step):
    reads = writes = frozenset[str]()

    def __init__(self, schema: Schema, context: Context) -> None:
        self.schema = schema

    def apply(self, batch: Batch) -> Batch:
        return batch.head(0)


class KnownFields(Step):
    fieldwise = True
    reads = frozenset[str]()

    def __init__(
        self, documents: Callable[[], Documents], schema: Schema, context: Context
    ) -> None:
        self.schema = schema
        self._documents = documents
        self._context = context

    def apply(self, batch: Batch) -> Batch:
        documents, rows = self._documents(), batch.documents()
        if not (unknown := documents.unknown(rows)):
            return batch
        for path in unknown[: max(0, 20 - len(self._context.notes))]:
            self._context.note(f"left out {joined(path)!r}")
        known = [documents.without_unknown(row, documents.accepted) for row in rows]
        return batch.with_documents(self.schema, known)

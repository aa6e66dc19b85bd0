"""Where RDI's transform blocks differ from rowmill's own."""

import attrs

from rowmill import Batch, Context, Schema, Step, component
from rowmill_fields import Map, RemoveField
from rowmill_rdi.output import CARRIED


@component
class RemoveFromChange(RemoveField):
    """`remove_field` on whole changes, where a snapshot has no `before` for a rule to match."""

    def bind(self, schema: Schema, context: Context) -> Step:
        step = super().bind(schema, context)
        step.rules = {r: match for r, match in step.rules.items() if not r.startswith("before.")}
        return step


@component
class MapKeepingKey(Map):
    """`map` before a default key, which RDI builds even from columns that the map leaves out."""

    def bind(self, schema: Schema, context: Context) -> Step:
        step = super().bind(schema, context)
        return step if step.copies_key or not schema.key else _Carrying(step, schema)


class _Carrying(Step):
    """Adds the key's columns to each result, under names that are not stored."""

    copies_key = True

    def __init__(self, inner: Step, schema: Schema) -> None:
        self._inner = inner
        self._names = {name: CARRIED + name.removeprefix(CARRIED) for name in schema.key}
        self.reads = None if inner.reads is None else inner.reads.union(schema.key)
        self.volatile = inner.volatile
        carried = [f.named(self._names[f.name]) for f in schema.fields if f.name in schema.key]
        self.schema = attrs.evolve(
            inner.schema,
            fields=[*inner.schema.fields, *carried],
            key=tuple(self._names.values()),
            open=inner.schema.open or schema.open,
        )

    def apply(self, batch: Batch) -> Batch:
        result = self._inner.apply(batch)
        if self.schema.open:
            result = result.with_documents(self.schema, result.documents())
        for name, carried in self._names.items():
            column = batch.column(name)
            result = result.with_column(column.field.named(carried), column.values)
        if self.schema.open:
            return result.with_documents(self.schema, result.documents())
        return result.with_columns(
            self.schema, [result.column(n).values for n in self.schema.names]
        )

    def follow(self, name: str) -> tuple[str, ...]:
        return (*self._inner.follow(name), *([self._names[name]] if name in self._names else ()))

    def close(self) -> None:
        self._inner.close()

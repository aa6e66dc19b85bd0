"""The base of the steps that apply a list of edits, to columns or to documents."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Self, TypeVar

import attrs

from rowmill import Batch, Context, Field, JobError, Row, Schema, Step, Type
from rowmill.toolkit import Column, FieldPath, Match, blaming, format_path

_Entry = TypeVar("_Entry")


def entries(kind: type[_Entry], listed: Sequence[_Entry], **single: Any) -> Sequence[_Entry]:
    """Return the entries under `fields`, or the one that the step's other options make."""
    given = {name: value for name, value in single.items() if value is not None}
    if listed and given:
        raise JobError(f"give either {next(iter(given))!r} or a list under 'fields', not both")
    if listed:
        return listed
    for field in attrs.fields(kind):  # type: ignore[arg-type]
        if field.default is attrs.NOTHING and field.name not in given:
            raise JobError(f"missing option {field.name!r}, or a list under 'fields'")
    return [kind(**given)]


def presence(schema: Schema, path: FieldPath) -> Match:
    field = schema.by_name.get(path[0])
    if schema.open or (field and len(path) > 1 and field.type is Type.JSON):
        return Match.POSSIBLE
    return Match.FOUND if field and len(path) == 1 else Match.ABSENT


def lacking(schema: Schema, name: str) -> Schema:
    """Return a schema without a top-level field. If that was a key field, it has no key."""
    fields = (field for field in schema.fields if field.name != name)
    return attrs.evolve(schema, fields=fields, key=() if name in schema.key else schema.key)


def holding(schema: Schema, path: FieldPath, field: Field | None) -> Schema:
    """Return a schema with a field at a path, of this type or of an uncertain one."""
    name = path[0]
    if len(path) > 1:
        parent = schema.certain(name)
        if parent and parent.type is not Type.JSON:
            raise JobError(
                f"{name!r} is of type {parent.type}, so it cannot hold {format_path(path[1:])!r}; "
                r"cast it to json, or write a dot within a name as \."
            )
        return schema if parent else schema.with_field(Field(name, Type.JSON))
    if field is None:
        return attrs.evolve(lacking(schema, name), key=schema.key, open=True)
    return schema.with_field(field.named(name))


def rewrite(
    batch: Batch, schema: Schema, names: Collection[str], change: Callable[[list[Row]], list[Row]]
) -> Batch:
    """Edit these top-level fields as documents, and leave the other columns as they are."""
    if schema.open:
        return batch.with_documents(schema, change(batch.documents()))
    if batch.is_columnar:
        read = {n: batch.column(n).to_python() for n in names if n in batch.schema.by_name}
        rows = change([{name: read[name][at] for name in read} for at in range(len(batch))])
    else:
        rows = change(batch.documents())
    written = {
        name: Column.from_python(schema.by_name[name], [row.get(name) for row in rows])
        for name in names
        if name in schema.by_name
    }
    if batch.is_columnar:
        columns = (written.get(name) or batch.column(name) for name in schema.names)
        return batch.with_columns(schema, (column.values for column in columns))
    for name, column in written.items():  # a date in a JSON column is text in both forms
        pairs = zip(rows, column.to_python(), strict=True)
        rows = [{**row, name: value} if name in row else row for row, value in pairs]
    return batch.with_documents(schema, rows)


def project(batch: Batch, schema: Schema, sources: Iterable[str]) -> Batch:
    """Make a batch of columns from some of another's."""
    return batch.with_columns(schema, (batch.column(name).values for name in sources))


class Edit(Step):
    """One entry of a step."""

    def __init__(self, schema: Schema, path: FieldPath, *, is_rule: bool) -> None:
        self.schema = schema
        self.path = path
        self.label = format_path(path)
        self.match = presence(schema, path)
        self.rules = {self.label: self.match} if is_rule else {}
        self.reads = self.writes = frozenset(path[:1])
        self.hits = 0
        """In how many rows of the last batch it found its field."""


class Edits(Step):
    """Applies edits in order, and declares what they do together."""

    def __init__(self, edits: Sequence[Edit], context: Context) -> None:
        self._edits = edits
        self._context = context
        self.schema = edits[-1].schema
        self.fieldwise = all(edit.fieldwise for edit in edits)
        self.volatile = any(edit.volatile for edit in edits)
        rules: dict[str, Match] = {}
        reads: set[str] = set()
        writes: set[str] = set()
        for edit in edits:
            for rule, match in edit.rules.items():
                rules[rule] = max(match, rules.get(rule, match))
            reads |= (edit.reads or frozenset()) - writes
            writes |= edit.writes or frozenset()
        self.reads = None if any(edit.reads is None for edit in edits) else frozenset(reads)
        self.writes = frozenset(writes)
        self.rules = rules

    @classmethod
    def of(
        cls,
        make: Callable[[_Entry, Schema], Edit],
        listed: Iterable[_Entry],
        schema: Schema,
        context: Context,
    ) -> Self:
        """Bind each entry to the schema that the one before it gives."""
        edits = []
        for entry in listed:
            edits.append(make(entry, schema))
            schema = edits[-1].schema
        return cls(edits, context)

    def apply(self, batch: Batch) -> Batch:
        hits: Counter[str] = Counter()
        for edit in self._edits:
            if Match.ABSENT not in edit.rules.values():
                with blaming(edit.label):
                    batch = edit.apply(batch)
                hits[edit.label] += edit.hits
        for label, number in (+hits).items():
            self._context.count(label, number)
        return batch

    def follow(self, name: str) -> tuple[str, ...]:
        names: tuple[str, ...] = (name,)
        for edit in self._edits:
            names = tuple(dict.fromkeys(new for old in names for new in edit.follow(old)))
        return names

    def close(self) -> None:
        for edit in self._edits:
            edit.close()

"""The `map` step."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import attrs

from rowmill import (
    BadRowError,
    Batch,
    Context,
    Expression,
    Field,
    Formula,
    JobError,
    Language,
    Schema,
    Step,
    Transform,
    Type,
    component,
    option,
)
from rowmill.toolkit import Column, blaming
from rowmill_fields.unseen import ExpressionStep


@component
class Map(Transform):
    """Replace each row by the fields that expressions give."""

    expression: str | dict[str, Any] = option(
        "A mapping from each new field to its expression, or one expression that gives the row."
    )
    language: Language = option("The language of the expressions.", default="jmespath")

    stateless = True

    def __attrs_post_init__(self) -> None:
        self._record  # noqa: B018 (so that a mistake shows at load)

    @cached_property
    def _record(self) -> Expression:
        given = self.expression
        record = self.language.compile_record(given) if isinstance(given, str) else given
        if not record:
            raise JobError("the mapping is empty; name at least one field")
        return self._compiled(record, "")

    def _compiled(self, entry: Any, label: str) -> Expression:
        if isinstance(entry, Expression):
            return entry
        if isinstance(entry, Mapping):
            prefix = label and f"{label}."
            return _Record({str(n): self._compiled(e, f"{prefix}{n}") for n, e in entry.items()})
        try:
            if not isinstance(entry, str):
                raise JobError("expected an expression; put it in quotes")
            return self.language.compile(entry)
        except JobError as error:
            raise JobError(*(f"field {label!r}: {text}" for text in error.problems)) from None

    def bind(self, schema: Schema, context: Context) -> Step:
        formula = self._record.bind(schema)
        if isinstance(formula, _Object):
            return _MapFields(formula, schema, context)
        if formula.field and formula.field.type is not Type.JSON:
            raise JobError(f"the expression gives {formula.field.type}, but a row is an object")
        return _MapRow(formula, schema, context)


@attrs.frozen
class _Record(Expression):
    entries: Mapping[str, Expression]

    def bind(self, schema: Schema, *, for_key: bool = False) -> Formula:
        return _Object({name: entry.bind(schema) for name, entry in self.entries.items()})


class _Object(Formula):
    """Gives an object with one entry for each of its formulas."""

    field = Field("", Type.JSON)

    def __init__(self, formulas: Mapping[str, Formula]) -> None:
        self.formulas = formulas
        reads = [formula.reads for formula in formulas.values()]
        self.reads = None if None in reads else frozenset().union(*filter(None, reads))
        self.volatile = any(formula.volatile for formula in formulas.values())

    def evaluate(self, batch: Batch) -> list[Any]:
        rows: list[Any] = [{} for _ in range(len(batch))]
        for name, formula in self.formulas.items():
            with blaming(name):
                for row, value in zip(rows, formula.values(batch), strict=True):
                    row[name] = value
        return rows

    def columns(self, batch: Batch) -> Iterator[Column]:
        for name, formula in self.formulas.items():
            with blaming(name):
                column = formula.column(batch)
            yield column

    def close(self) -> None:
        for formula in self.formulas.values():
            formula.close()


class _MapRow(ExpressionStep):
    """One expression gives the row, so nothing is known of its fields or key."""

    def __init__(self, formula: Formula, schema: Schema, context: Context) -> None:
        self._formula = formula
        self.schema = attrs.evolve(schema, fields=(), key=(), open=True)
        self.reads = formula.reads
        self.volatile = formula.volatile
        self.expect(schema, context)

    def apply(self, batch: Batch) -> Batch:
        self._watch(batch)
        rows = self._formula.values(batch)
        if not all(type(row) is dict for row in rows):
            raise BadRowError("the expression did not give an object")
        return batch.with_documents(self.schema, rows)

    def follow(self, name: str) -> tuple[str, ...]:
        return ()

    def close(self) -> None:
        self._formula.close()


class _MapFields(_MapRow):
    def __init__(self, record: _Object, schema: Schema, context: Context) -> None:
        super().__init__(record, schema, context)
        self._record = record
        formulas = record.formulas
        copies = [self.follow(part) for part in schema.key]
        self.copies_key = bool(copies) and all(copies)
        key = [self._key_part(part) for part in schema.key]
        fields = [formula.field.named(name) for name, formula in formulas.items() if formula.field]
        self.schema = attrs.evolve(
            schema,
            fields=fields,
            key=() if None in key else tuple(filter(None, key)),
            open=len(fields) < len(formulas),
        )
        if not schema.open:
            kept = {name for name, formula in formulas.items() if formula.copies == name}
            self.writes = frozenset({*schema.names, *formulas} - kept)

    def _key_part(self, name: str) -> str | None:
        """Find a key field's successor: a copy, or else a field of its name computed from it."""
        if copies := self.follow(name):
            return name if name in copies else copies[0]
        formula = self._record.formulas.get(name)
        return name if formula and name in (formula.reads or ()) else None

    def follow(self, name: str) -> tuple[str, ...]:
        return tuple(new for new, entry in self._record.formulas.items() if entry.copies == name)

    def apply(self, batch: Batch) -> Batch:
        if self.schema.open:
            return super().apply(batch)
        self._watch(batch)
        return batch.with_columns(self.schema, (c.values for c in self._record.columns(batch)))

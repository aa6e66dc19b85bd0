"""A change stream as plain rows, each of which names its operation."""

import re
from typing import Final

import attrs
import polars as pl

from rowmill import Batch, Context, Field, Op, Row, Schema, Type, Writer
from rowmill.toolkit import Mark

OPERATION: Final = Field("_op", Type.TEXT, nullable=False)
UNCHANGED: Final = Field("_unchanged", Type.JSON)
_RESERVED: Final = re.compile(r"_+(op|unchanged)", re.IGNORECASE)
_SNAPSHOT: Final = Mark(Op.SNAPSHOT)


def log_schema(schema: Schema) -> Schema:
    """Return the schema of a table's change log.

    It has no key, since a row may change twice. Every field is nullable, since a delete may hold
    only the row's key.
    """
    fields = (attrs.evolve(f, name=_escaped_name(f.name), nullable=True) for f in schema.fields)
    return attrs.evolve(schema, fields=[OPERATION, UNCHANGED, *fields], key=())


def _escaped_name(name: str) -> str:
    """Add an underscore to a source field named `_op`, `__op` and so on, so that none collides."""
    return f"_{name}" if name[:1] == "_" and _RESERVED.fullmatch(name) else name


@attrs.frozen
class LogWriter(Writer):
    """Adds `_op` and `_unchanged` to each row, and passes it to the format's writer."""

    encoder: Writer
    context: Context

    def write(self, batch: Batch) -> None:
        schema, marks = log_schema(batch.schema), batch.marks
        # The log does not record which fields a truncation leaves unchanged.
        if batch.is_truncation:
            marks = [Mark(Op.TRUNCATE)]
        # A log entry omits its unchanged values, which a batch of columns cannot do.
        if batch.is_columnar and not any(mark.unchanged for mark in marks or ()):
            nulls = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
            operations = (
                pl.Series(values=[mark.op.value for mark in marks], dtype=pl.String)
                if marks
                else nulls.fill_null(Op.SNAPSHOT.value)
            )
            own = [operations, nulls]
            names = set(batch.schema.names)
            logged = batch.with_columns(schema, [*own, *(c.values for c in batch.columns())])
        else:
            rows, marks = batch.documents(), marks or [_SNAPSHOT] * len(batch)
            names = set().union(*rows)
            renamed = {name: new for name in names if (new := _escaped_name(name)) != name}
            entries = [_entry(row, mark, renamed) for row, mark in zip(rows, marks, strict=True)]
            logged = batch.with_documents(schema, entries)
        if any(map(_RESERVED.fullmatch, names)):
            self.context.note("fields named like _op or _unchanged got one more _ in front")
        self.encoder.write(logged)

    def finish(self) -> None:
        self.encoder.finish()

    def abort(self) -> None:
        self.encoder.abort()


def _entry(row: Row, mark: Mark, renamed: dict[str, str]) -> Row:
    if renamed or mark.unchanged:
        row = {renamed.get(name, name): v for name, v in row.items() if name not in mark.unchanged}
    unchanged = sorted(map(_escaped_name, mark.unchanged)) or None
    return {OPERATION.name: mark.op.value, UNCHANGED.name: unchanged, **row}

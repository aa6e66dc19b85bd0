"""`redis.write` with RDI's default keys and its encoding of values."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import chain, repeat
from types import NoneType
from typing import Final

import attrs
import polars as pl

from rowmill import Batch, Field, JobError, KeyBuilder, Keys, Row, Schema, Type, component
from rowmill.toolkit import Column
from rowmill_keys import PrimaryKey
from rowmill_rdi.intake import map_decimals
from rowmill_redis import RedisDestination

CARRIED: Final = "(key) "
"""Starts the name of a field that is kept only to build the key."""
# If each row had its own field names, the columns would grow quadratically.
_MOST_COLUMNS: Final = 500


@attrs.frozen
class DefaultKey(KeyBuilder):
    """table:column:value, with each column under its name in the source."""

    key_names: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict, eq=False, repr=False)
    """Filled in by planning, so it must not be part of what identifies a checkpoint."""

    def bind(self, schema: Schema) -> Keys:
        if not schema.key:
            raise JobError(
                f"{schema.table} has no primary key or unique constraint, or 'columns' or a step "
                "removed it; list its 'keys' in config.yaml, or give the job's output a 'key'"
            )
        return _DefaultKeys(schema, self.key_names.get(schema.table, schema.key))


class _DefaultKeys(Keys):
    def __init__(self, schema: Schema, names: tuple[str, ...]) -> None:
        self.reads = frozenset(schema.key)
        self._sources = dict(zip(names, schema.key, strict=True))
        self._table = schema.table
        self._keys = PrimaryKey().bind(Schema(schema.table, key=names, open=True))
        typed = [schema.certain(source) for source in schema.key]
        fields = [(f or Field(n, Type.TEXT)).named(n) for n, f in zip(names, typed, strict=True)]
        self.shape = PrimaryKey().bind(Schema(schema.table, fields, key=names)).shape

    def build(self, batch: Batch) -> pl.Series:
        columns = {name: batch.column(source) for name, source in self._sources.items()}
        fields = [_as_text(column.field).named(name) for name, column in columns.items()]
        values = (column.values for column in columns.values())
        return self._keys.build(batch.with_columns(Schema(self._table, fields), values))


def _as_text(field: Field) -> Field:
    return Field(field.name, Type.TEXT) if field.type is Type.DECIMAL else field


@component
class Write(RedisDestination):
    """Stores decimals in JSON as strings, and booleans elsewhere as 1 and 0."""

    def _absent(self, schema: Schema) -> list[str]:
        return [] if schema.open else [n for n, _ in self.targets if n not in schema.by_name]

    def stored_schema(self, schema: Schema) -> Schema:
        fields = [self._field(f) for f in schema.fields if not f.name.startswith(CARRIED)]
        return attrs.evolve(schema, fields=fields, open=schema.open or bool(self._absent(schema)))

    def _field(self, field: Field) -> Field:
        if self.kind == "json":
            return _as_text(field)
        return Field(field.name, Type.INTEGER) if field.type is Type.BOOLEAN else field

    def stored(self, batch: Batch) -> Batch:
        schema = self.stored_schema(batch.schema)
        if schema.open or not batch.is_columnar:
            return self._stored_rows(batch, batch.documents(), batch.schema)
        columns = (batch.column(name).values for name in schema.names)
        numbers = (c.cast(pl.Int64) if c.dtype == pl.Boolean else c for c in columns)
        return batch.with_columns(schema, columns if self.kind == "json" else numbers)

    def _stored_rows(self, batch: Batch, rows: list[Row], schema: Schema) -> Batch:
        if carried := [name for name in schema.key if name.startswith(CARRIED)]:
            rows = [{name: row[name] for name in row if name not in carried} for row in rows]
        stored = self.stored_schema(schema)
        if self.kind == "hash" and batch.marks is None and (columns := self._columns(rows, schema)):
            fields = (column.field for column in columns)
            return batch.with_columns(Schema(schema.table, fields), (c.values for c in columns))
        return batch.with_documents(stored, self._spelled(rows, schema))

    def _columns(self, rows: list[Row], schema: Schema) -> list[Column] | None:
        """Return flat rows as columns, from which hashes are written several times faster."""
        names = [name for name, _ in self.targets] or chain.from_iterable(rows)
        columns: list[Column] = []
        for name in dict.fromkeys(names):
            values = list(map(dict.get, rows, repeat(name)))
            kinds = set(map(type, values)) - {NoneType}
            field = schema.certain(name)
            # In a merge, a null removes a field and an absent field does not.
            enough = all if self.on_update == "merge" else any
            is_absent = not enough(name in row for row in rows)
            if is_absent or (field and field.type is Type.JSON) or len(columns) > _MOST_COLUMNS:
                return None
            if kinds <= {str}:
                series = pl.Series(values=values, dtype=pl.String)
            elif kinds == {bool}:
                series = pl.Series(values=values, dtype=pl.Boolean).cast(pl.Int8).cast(pl.String)
            elif all(kind in (int, str) or issubclass(kind, Decimal) for kind in kinds):
                texts = [None if value is None else str(value) for value in values]
                series = pl.Series(values=texts, dtype=pl.String)
            elif kinds in ({float}, {bytes}):
                columns.append(Column.infer(name, values))
                continue
            else:
                return None
            columns.append(Column(Field(name, Type.TEXT), series))
        return columns

    def _spelled(self, rows: list[Row], schema: Schema) -> list[Row]:
        kinds = {type(value) for row in rows for value in row.values()}
        if self.kind != "json" and bool in kinds:
            rows = [{n: int(v) if type(v) is bool else v for n, v in row.items()} for row in rows]
        if not any(issubclass(kind, Decimal | dict | list) for kind in kinds):
            return rows
        # A Decimal within a JSON column is a JSON number, not a decimal column's value.
        own = {f.name for f in schema.fields if f.type is Type.JSON}
        if schema.open:
            own = {name for name in own if schema.by_name[name].source_type}
        return [{n: v if n in own else map_decimals(v, str) for n, v in r.items()} for r in rows]


@component
class WriteAfter(Write):
    """Stores the `after` of whole changes."""

    def stored_schema(self, schema: Schema) -> Schema:
        return Schema(schema.table, open=True)

    def stored(self, batch: Batch) -> Batch:
        rows = [record["after"] for record in batch.documents()]
        return self._stored_rows(batch, rows, self.stored_schema(batch.schema))

"""The first step of every table: from the source's rows to those that RDI's transforms see."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import attrs

from rowmill import Batch, Context, Field, JobError, Schema, Step, Transform, Type, did_you_mean
from rowmill.toolkit import Column, blaming
from rowmill_rdi.config import TableSettings
from rowmill_rdi.encodings import Encoder
from rowmill_rdi.selection import Router, bare_name


@attrs.frozen
class ValueUsage:
    """How a job uses values, which decides whether its rows can stay in columns."""

    text: str = ""
    """The text of its expressions and paths, which names every column that it reads."""
    nests: bool = False
    """Whether it may put a column inside an object."""
    sees_all: bool = False


class Intake(Transform):
    """Applies a table's `columns` and `keys`, and encodes its values.

    `key_names` gets each table's key columns, after which default keys are named. `check` is given
    a job's name and a table's columns, and describes what does not fit.
    """

    def __init__(
        self,
        router: Router,
        usage: Mapping[str, ValueUsage],
        key_names: dict[str, tuple[str, ...]],
        check: Callable[[str, Schema, Context], Iterable[str]],
    ) -> None:
        self.router, self.usage, self.key_names, self.check = router, usage, key_names, check

    def depends_on(self, directory: Path) -> object:
        """Leave out the jobs and the login, so that editing them is no change of protection."""
        source = self.router.source
        narrowed = {name: each for name, each in source.tables.items() if each.columns or each.keys}
        return [sorted(narrowed.items()), source.encodings]

    @property
    def protects(self) -> bool:  # type: ignore[override]
        return any(table.columns for table in self.router.source.tables.values())

    def bind(self, schema: Schema, context: Context) -> Step:
        source, jobs = self.router.source, self.router.jobs_for(schema)
        if len(jobs) > 1:
            raise JobError(
                f"the jobs {jobs[0]} and {jobs[1]} both take the table {schema.table}; "
                "merge them into one with several outputs"
            )
        narrowed = _narrowed(schema, self._settings(schema))
        if jobs and (problems := list(self.check(jobs[0], narrowed, context))):
            raise JobError(*problems)
        self.key_names[schema.table] = narrowed.key
        encoders = {
            field.name: encoder
            for field in narrowed.fields
            if (encoder := source.encodings.encoder(field, context, is_postgres=source.has_schemas))
        }
        return _Intake(narrowed, encoders, self.usage[jobs[0]] if jobs else ValueUsage())

    def _settings(self, schema: Schema) -> TableSettings:
        """Find the table's entry as the source found the table: exactly, or else in any case."""
        tables, bare = self.router.source.tables, bare_name(schema)
        names = (f"{schema.namespace}.{bare}", bare)
        folded = {name.casefold(): table for name, table in tables.items()}
        found = [*map(tables.get, names), *(folded.get(name.casefold()) for name in names)]
        if tables and not any(found) and self.protects:
            raise JobError(f"spell the table {names[0]} in 'tables' as the database does")
        return next(filter(None, found), TableSettings())


def _narrowed(schema: Schema, table: TableSettings) -> Schema:
    folded = {name.casefold(): name for name in schema.names}

    def column(name: str) -> str:
        if found := name if name in schema.by_name else folded.get(name.casefold()):
            return found
        raise JobError(f"{schema.table} has no column {name!r}{did_you_mean(name, schema.names)}")

    kept = set(map(column, table.columns or schema.names))
    key = tuple(map(column, table.keys or ())) or schema.key or _unique_columns(schema, kept)
    fields = (field for field in schema.fields if field.name in kept)
    return attrs.evolve(schema, fields=fields, key=key if kept.issuperset(key) else ())


def _unique_columns(schema: Schema, kept: set[str]) -> tuple[str, ...]:
    """Choose the first unique constraint, preferring one that allows no null."""
    uniques = [i.fields for i in schema.indexes if i.unique and kept.issuperset(i.fields)]
    return min(
        uniques, key=lambda names: any(schema.by_name[n].nullable for n in names), default=()
    )


class _Intake(Step):
    """Keeps rows in columns, unless a decimal could be confused with a fraction in a JSON column.

    RDI treats the first as text and the second as a float. Only documents keep them apart.
    """

    fieldwise = True

    def __init__(
        self, narrowed: Schema, encoders: Mapping[str, tuple[Type, Encoder]], usage: ValueUsage
    ) -> None:
        self._encoders = encoders
        fields = [
            Field(field.name, encoders[field.name][0]) if field.name in encoders else field
            for field in narrowed.fields
        ]
        self._parsed = {
            field.name
            for field in fields
            if field.type is Type.JSON and (usage.sees_all or field.name in usage.text)
        }
        nests_decimals = usage.nests and any(field.type is Type.DECIMAL for field in fields)
        self.schema = attrs.evolve(
            narrowed, fields=fields, open=nests_decimals or bool(self._parsed)
        )

    def follow(self, name: str) -> tuple[str, ...]:
        return (name,) if name in self.schema.by_name else ()

    def touches(self, name: str) -> bool:
        return not self.follow(name)

    def apply(self, batch: Batch) -> Batch:
        schema = self.schema
        if batch.is_columnar and not schema.open:
            return batch.with_columns(schema, (self._column(batch, n).values for n in schema.names))
        values = {name: self._column(batch, name).to_python() for name in schema.names}
        for name in self._parsed:
            values[name] = [map_decimals(value, _as_float) for value in values[name]]
        rows = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
        if not batch.is_columnar:  # a change may hold only some of the columns
            pairs = zip(rows, batch.documents(), strict=True)
            rows = [{name: row[name] for name in row if name in given} for row, given in pairs]
        return batch.with_documents(schema, rows)

    def _column(self, batch: Batch, name: str) -> Column:
        with blaming(name):
            column = batch.column(name)
            if name not in self._encoders:
                return column
            return Column(self.schema.by_name[name], self._encoders[name][1](column.values))


def map_decimals(value: Any, convert: Callable[[Decimal], Any]) -> Any:
    if type(value) is dict:
        return {name: map_decimals(item, convert) for name, item in value.items()}
    if type(value) is list:
        return [map_decimals(item, convert) for item in value]
    return convert(value) if isinstance(value, Decimal) else value


def _as_float(exact: Decimal) -> float | Decimal:
    """Return the float that equals a number. If there is none, return the number itself."""
    return nearest if Decimal(repr(nearest := float(exact))) == exact else exact

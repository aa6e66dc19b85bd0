"""Sample tables in each batch form and size, and the comparison of results."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from decimal import Decimal
from typing import Any, Final, Literal

import attrs
import polars as pl

from rowmill.data.batch import Batch
from rowmill.data.column import Column, column_dtype
from rowmill.data.inference import type_of
from rowmill.data.json import encode_json
from rowmill.data.schema import Schema, Type
from rowmill.data.values import Row
from rowmill.testing.trial import Checker, pickled, require

SAMPLE_ROWS: Final[Sequence[Row]] = (
    {"id": 1, "name": "Ada Stone", "email": "ada@example.com", "age": 36},
    {"id": 2, "name": "Bo Rivers", "email": "bo@example.org", "age": 17},
    {"id": 3, "name": "Cy Fields", "email": "cy@example.net", "age": 58},
    {"id": 4, "name": "Ada Stone", "email": "stone@example.com", "age": 0},
    {"id": 5, "name": "Di Woods", "email": "di@example.org", "age": 41},
)
"""Five invented people, with `id`, `name`, `email` and `age`: the checks' default rows."""
_UNUSUAL_TEXT: Final = "Zoë Groß e\u0301 İ 東京 مرحبا 🙂 \"a\", 'b' \\ %s\n\u2028."

Form = Literal["columns", "documents", "documents without a schema"]


@attrs.frozen
class SampleTable:
    """Rows, and the way in which a component gets them."""

    schema: Schema
    rows: Sequence[Row]
    form: Form = "columns"
    size: int = 10_000

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "SampleTable":
        """Take the types from the values. A field named `id` is the key."""
        names = dict.fromkeys(name for row in rows for name in row)
        fields = [Column.infer(name, [row.get(name) for row in rows]).field for name in names]
        fields = [attrs.evolve(field, nullable=field.name != "id") for field in fields]
        schema = Schema("people", fields, key=("id",) if "id" in names else ())
        return cls(schema, [{name: row.get(name) for name in names} for row in rows])

    def but(self, **changes: Any) -> "SampleTable":
        return attrs.evolve(self, **changes)

    @property
    def declared(self) -> Schema:
        if self.form == "documents without a schema":
            return Schema(self.schema.table, key=self.schema.key, open=True)
        return self.schema

    def batches(self) -> Iterator[Batch]:
        for start in range(0, len(self.rows), self.size):
            rows = deepcopy(list(self.rows[start : start + self.size]))
            batch = Batch.from_documents(self.declared, rows)
            if self.form == "columns":
                batch = Batch.from_columns(self.schema, (each.values for each in batch.columns()))
            yield batch.located("row", range(start + 1, start + 1 + len(rows)))

    def with_nulls(self) -> "SampleTable":
        return self._with_first_row(lambda _: None)

    def with_unicode(self) -> "SampleTable":
        return self._with_first_row(lambda value: _UNUSUAL_TEXT if type(value) is str else value)

    def _with_first_row(self, change: Callable[[Any], Any]) -> "SampleTable":
        first, *rest = self.rows
        key = self.schema.key
        return self.but(rows=[{n: v if n in key else change(v) for n, v in first.items()}, *rest])

    def variants(self) -> Iterator[tuple[str, "SampleTable"]]:
        """Yield the other ways to give the same rows, each with the name of its check."""
        yield "batch forms", self.but(form="documents")
        yield "batch forms", self.but(form="documents without a schema")
        yield "batch sizes", self.but(size=1)
        yield "batch sizes", self.but(size=2)

    def __str__(self) -> str:
        return f"as {self.form}" + (f", {self.size} at a time" * (self.size < len(self.rows)))


def check_results(
    checker: Checker,
    rows: Sequence[Row],
    expected: Sequence[Any] | None,
    results: Callable[[Any, SampleTable], list[Any] | None],
) -> None:
    """Require that `results(component, table)` depend on the rows alone. None means volatile."""
    table, usual = SampleTable.of(rows), None
    with checker.check("given rows"):
        usual = results(checker.component, table)
    checker.stop_if_failed("given rows")
    with checker.check("expected rows"):
        if expected is not None:
            require_same(usual, list(expected), "the results")
    with checker.check("empty input"):
        results(checker.component, table.but(rows=[]))
    with checker.check("pickling"):
        require_same(results(pickled(checker.component), table), usual, "a pickled copy's results")
    for name, variant in table.variants():
        with checker.check(name):
            require_same(
                results(checker.component, variant), usual, f"given {variant}, the results"
            )
    for name, odd in (("nulls", table.with_nulls()), ("unicode", table.with_unicode())):
        with checker.check(name):
            usual = results(checker.component, odd)
            for _, variant in odd.variants():
                found = results(checker.component, variant)
                require_same(found, usual, f"given {variant}, the results")


def exact(value: Any) -> Any:
    """Return a form that tells 1 from true and from 1.0, and in which NaN equals itself."""
    if isinstance(value, dict):
        return {name: exact(item) for name, item in value.items()}
    if isinstance(value, list):
        return [exact(item) for item in value]
    return type_of(value), str(value) if isinstance(value, Decimal) else encode_json(value)


def require_same(found: list[Any] | None, wanted: list[Any] | None, what: str) -> None:
    if found is None or wanted is None:
        return
    for number, (one, other) in enumerate(zip(found, wanted, strict=False), start=1):
        require(exact(one) == exact(other), f"{what} have {one!r} as row {number}, not {other!r}")
    require(len(found) == len(wanted), f"{what} have {len(found)} rows, not {len(wanted)}")


def require_declared(batch: Batch, schema: Schema) -> None:
    """Require that a batch holds what its component declared."""
    require(batch.schema == schema, f"a batch has {batch.schema}, but {schema} was declared")
    if schema.open:
        require(not batch.is_columnar, "a batch of columns needs a schema that is not open")
        return
    if not (batch.is_columnar or batch.marks):
        for row in batch.documents():
            require(row.keys() == set(schema.names), f"a row has {list(row)}, not {schema.names}")
    for column in batch.columns():
        field, values = column.field, column.values
        is_unsigned = field.type is Type.INTEGER and values.dtype == pl.UInt64
        require(
            is_unsigned or values.dtype == column_dtype(field.type),
            f"{field.name!r} is declared as {field.type}, but holds {values.dtype}",
        )
        if not (field.nullable or batch.marks):
            require(not values.has_nulls(), f"{field.name!r} holds null, but is not nullable")
        if field.type is Type.TEXT and field.length:
            is_longer = (values.str.len_chars() > field.length).any()
            require(not is_longer, f"{field.name!r} is longer than its declared length")

"""The contract of a guard: it lets a harmless job through, unchanged."""

from collections.abc import Iterator

import polars as pl

from rowmill.contracts.context import Context
from rowmill.contracts.guard import Guard
from rowmill.contracts.source import Reader, Source
from rowmill.data.batch import Batch
from rowmill.data.schema import Field
from rowmill.data.values import Row
from rowmill.engine.running.preview import stream
from rowmill.hookspecs import hookimpl
from rowmill.job.model import Job, JobSource, JobStep
from rowmill.registry import Kind, Registry
from rowmill.shapes.values import ValueTransform
from rowmill.testing.tables import SAMPLE_ROWS, SampleTable, check_results
from rowmill.testing.trial import Checker, Options


def check_guard(component: type | str, options: Options = None) -> None:
    """Check that a guard accepts a job that blanks the `email` of the sample rows."""
    checker = Checker(Kind.GUARD, component, options)
    expected = [{**row, "email": "-"} for row in SAMPLE_ROWS]
    check_results(checker, SAMPLE_ROWS, expected, _results)
    checker.end()


def _results(guard: Guard, table: SampleTable) -> list[Row]:
    class Plugin:
        @hookimpl
        def rowmill_guards(self) -> dict[str, type]:
            return {"checked": type(guard)}

    registry = Registry()
    registry.add("checked", Plugin())
    job = Job(
        name="check",
        source=JobSource(uses="rows", label="source", component=_TableSource(table)),
        steps=(JobStep(uses="blank", label="step 1", component=_Blank(fields=("email",))),),
        guards={"checked": guard},
        remembers=False,
        registry=registry,
    )
    return [row for batch in stream([job]) for row in batch.documents()]


class _Blank(ValueTransform):
    protects = True

    def apply(self, values: pl.Series, field: Field) -> pl.Series:
        return pl.Series(["-"] * len(values))


class _TableSource(Source, Reader):
    def __init__(self, table: SampleTable) -> None:
        self._table = table
        self.schemas = [table.declared]

    def open(self, context: Context) -> Reader:
        return self

    def read(self, partition: object) -> Iterator[Batch]:
        return self._table.batches()

"""The contract of a source."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from rowmill.contracts.reader_features import Demand
from rowmill.contracts.source import Reader, Source
from rowmill.data.batch import Batch
from rowmill.data.changes import Op
from rowmill.data.values import Row
from rowmill.registry import Kind
from rowmill.testing.members import require_in_place
from rowmill.testing.tables import exact, require_declared, require_same
from rowmill.testing.trial import Checker, Options, pickled, require


def check_source(
    component: type | str,
    options: Options = None,
    *,
    expected: Sequence[Row],
    empty: Options = None,
    add_rows: Callable[[], Sequence[Row]] | None = None,
) -> None:
    """Check a source that gives the `expected` rows each time it is opened.

    Include nulls and unusual text in those rows. `empty` gives options with which the source has no
    rows. For a source that resumes, `add_rows()` must add rows to it and return them.
    """
    checker = Checker(Kind.SOURCE, component, options)
    source, wanted = checker.component, list(expected)
    with checker.check("expected rows"):
        require_same(_rows(checker, source, Demand()), wanted, "the results")
    checker.stop_if_failed("expected rows")
    with checker.check("misplaced members"), closing(source.open(checker.context())) as reader:
        require_in_place(source, Source, reader, Reader)
    with checker.check("batch sizes"):
        first = _rows(checker, source, Demand(limit=1))[:1]
        require_same(first, wanted[:1], "with a limit, the first results")
    with checker.check("pickling"):
        found = _rows(checker, pickled(source), Demand(), pickles=True)
        require_same(found, wanted, "a pickled copy's results")
    with checker.check("stopping early"):
        with closing(source.open(checker.context())) as reader:
            for partition in list(reader.partitions(Demand()))[:1]:
                next(iter(reader.read(partition)), None)
        require_same(
            _rows(checker, source, Demand()), wanted, "after a read was given up, the rows"
        )
    with checker.check("position"):
        _check_position(checker, wanted, add_rows)
    if empty is not None:
        with checker.check("empty input"):
            source = Checker(Kind.SOURCE, component, empty).component
            require_same(_rows(checker, source, Demand()), [], "the results")
    checker.end()


def _rows(checker: Checker, source: Source, demand: Demand, *, pickles: bool = False) -> list[Row]:
    with closing(source.open(checker.context())) as reader:
        partitions = list(reader.partitions(demand))
        batches = _read(reader, pickled(partitions) if pickles else partitions)
        schemas = {schema.table: schema for schema in reader.schemas}
        checker.shown += [reader.schemas, reader.locations, [batch.place for batch in batches]]
    with checker.check("declared schema"):
        require(len(schemas) == len(reader.schemas), "two tables have one name")
        for batch in batches:
            require(batch.schema.table in schemas, f"{batch.schema.table!r} was not declared")
            require_declared(batch, schemas[batch.schema.table])
    with checker.check("batch forms"):
        for batch in (batch for batch in batches if not (batch.schema.open or batch.marks)):
            columns = Batch.from_columns(batch.schema, (each.values for each in batch.columns()))
            require_same(columns.documents(), batch.documents(), "as columns, the results")
    return _documents(batches)


def _read(reader: Reader, partitions: Sequence[Any]) -> list[Batch]:
    return [batch for partition in partitions for batch in reader.read(partition)]


def _check_position(
    checker: Checker, expected: list[Row], add_rows: Callable[[], Sequence[Row]] | None
) -> None:
    def opened() -> closing[Reader]:
        return closing(checker.component.open(checker.context()))

    with opened() as reader:
        if not reader.resumes:
            with checker.check("resuming"):
                require(add_rows is None, "add_rows is given, but the Reader's `resumes` is false")
            return
        rereadable = [schema.table for schema in reader.schemas if reader.rereads]
    position = None
    try:
        with opened() as reader:
            _, position = _round(checker, reader, Demand())
        added = list(add_rows()) if add_rows else []
        with checker.check("resuming"):
            for wanted in (added, []):
                with opened() as reader:
                    batches, position = _round(checker, reader, Demand(since=position))
                require_same(
                    _documents(batches), wanted, "read from the last position, the results"
                )
        with checker.check("rereading"):
            again: list[Row] = []
            for table in rereadable:
                with opened() as reader:
                    demand = Demand(since=position, reread=frozenset([table]))
                    batches, position = _round(checker, reader, demand)
                again += _reread_rows(batches, table, truncates=reader.yields_changes)
            if rereadable:
                whole = _sorted(expected + added)
                require_same(_sorted(again), whole, "with Demand.reread, the sorted results")
                with opened() as reader:
                    batches, position = _round(checker, reader, Demand(since=position))
                require_same(_documents(batches), [], "in the run after a re-read, the results")
    finally:
        with opened() as reader:
            if position is not None:
                reader.recall(position)
            reader.reset(drop=True)


def _reread_rows(batches: list[Batch], table: str, *, truncates: bool) -> list[Row]:
    others = {batch.schema.table for batch in batches} - {table}
    require(not others, f"asked to re-read {table!r}, it also read {sorted(others)}")
    if truncates:
        marks = batches[0].marks if batches else None
        require(marks and marks[0].op is Op.TRUNCATE, "a re-read must start with a truncation")
        batches = batches[1:]
    ops = {mark.op for batch in batches for mark in batch.marks or ()}
    require(not ops & {Op.TRUNCATE, Op.DELETE}, "a re-read sent a truncation or a delete as rows")
    return _documents(batches)


def _sorted(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: repr(sorted(exact(row).items())))


def _documents(batches: Sequence[Batch]) -> list[Row]:
    return [row for batch in batches for row in batch.documents()]


def _round(checker: Checker, reader: Reader, demand: Demand) -> tuple[list[Batch], Any]:
    """Make the engine's calls for one run, and return its batches of rows and its position."""
    partitions = list(reader.partitions(demand))
    reader.begin()
    batches = _read(reader, partitions)
    position = json.loads(json.dumps(reader.position()))  # as it comes back from a checkpoint
    checker.shown += [position, reader.describe(position)]
    reader.acknowledge()
    news = (batch for batch in batches if not (batch.marks and batch.marks[0].op is Op.PRESENT))
    return list(filter(len, news)), position

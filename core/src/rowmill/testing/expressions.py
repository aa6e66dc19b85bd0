"""The contracts of key builders and languages, which both give one result for each row."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import polars as pl

from rowmill.contracts.context import BadRow, Context
from rowmill.contracts.key_builder import KeyBuilder
from rowmill.contracts.language import Language
from rowmill.data.batch import Batch
from rowmill.data.values import Row
from rowmill.errors import BadRowError
from rowmill.registry import Kind
from rowmill.testing.tables import SAMPLE_ROWS, SampleTable, check_results, require_same
from rowmill.testing.trial import Checker, Options, require


def check_key_builder(
    component: type | str,
    options: Options = None,
    *,
    rows: Sequence[Row] = SAMPLE_ROWS,
    expected: Sequence[str] | None = None,
) -> None:
    """Check a key builder. For a row with nulls or unusual text it may raise BadRowError."""
    checker = Checker(Kind.KEY_BUILDER, component, options)

    def results(builder: KeyBuilder, table: SampleTable) -> list[Any] | None:
        with closing(builder.bind(table.declared)) as keys:

            def build(batch: Batch) -> list[Any]:
                built = keys.build(batch)
                require(built.dtype == pl.String, f"keys must be text, not {built.dtype}")
                require(not built.has_nulls(), "a key is null; raise BadRowError for that row")
                return built.to_list()

            found = _each_row(checker, table, rows, build, None if keys.volatile else keys.reads)
        return None if keys.volatile else found

    check_results(checker, rows, expected, results)
    checker.end()


def check_language(
    component: type | str,
    options: Options = None,
    *,
    expression: str,
    rows: Sequence[Row] = SAMPLE_ROWS,
    expected: Sequence[Any] | None = None,
) -> None:
    """Check a language on one expression over these rows."""
    checker = Checker(Kind.LANGUAGE, component, options)

    def results(language: Language, table: SampleTable) -> list[Any] | None:
        with closing(language.compile(expression).bind(table.declared)) as formula:
            reads = None if formula.volatile else formula.reads
            found = _each_row(checker, table, rows, formula.values, reads)
        return None if formula.volatile else found

    check_results(checker, rows, expected, results)
    checker.end()


def _each_row(
    checker: Checker,
    table: SampleTable,
    good: Sequence[Row],
    function: Callable[[Batch], list[Any]],
    reads: frozenset[str] | None,
) -> list[Any]:
    is_good = table.rows == SampleTable.of(good).rows

    def on_bad_row(bad: BadRow) -> None:
        if is_good or not isinstance(bad.error, BadRowError):
            raise bad.error

    found = []
    for batch in table.batches():
        for part, values in Context(on_bad_row=on_bad_row).on_good_rows(batch, function):
            require(len(values) == len(part), f"{len(part)} rows gave {len(values)} results")
            found += values
    if is_good and reads is not None:
        with checker.check("declared reads"):  # a deleted row may bring only these fields
            rows = [{n: v if n in reads else None for n, v in row.items()} for row in table.rows]
            batches = table.but(rows=rows).batches()
            bare = [value for batch in batches for value in function(batch)]
            require_same(bare, found, f"given only {sorted(reads)}, the results")
    checker.shown.append(found)
    return found

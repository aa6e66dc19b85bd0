"""The contract of a transform."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from functools import partial
from typing import get_args

from rowmill.contracts.context import FAILURES, BadRow
from rowmill.contracts.transform import Match, Step, Transform
from rowmill.data.batch import Batch
from rowmill.data.schema import Schema
from rowmill.data.values import Row
from rowmill.errors import BadRowError
from rowmill.registry import Kind
from rowmill.testing.members import require_in_place
from rowmill.testing.tables import (
    SAMPLE_ROWS,
    Form,
    SampleTable,
    check_results,
    require_declared,
    require_same,
)
from rowmill.testing.trial import Checker, Options, require


def check_transform(
    component: type | str,
    options: Options = None,
    *,
    rows: Sequence[Row] = SAMPLE_ROWS,
    expected: Sequence[Row] | None = None,
) -> None:
    """Check a transform on these rows, and on copies with nulls and unusual text.

    It may refuse a row of those copies, by raising BadRowError. Where a field that it is told to
    protect is spelt otherwise, it must stop the run.
    """
    checker = Checker(Kind.TRANSFORM, component, options)
    check_results(checker, rows, expected, partial(_results, checker, SampleTable.of(rows).rows))
    table = SampleTable.of(rows)
    with checker.check("misplaced members"), closing(_bound(checker, table)) as step:
        require_in_place(checker.component, Transform, step, Step)
    with checker.check("misspelt fields"):
        _check_rules(checker, table)
        for name in _named_and_protected(checker, table, options):
            _check_misspelt(checker, table, name)
    checker.end()


def _bound(checker: Checker, table: SampleTable) -> Step:
    step: Step = checker.component.bind(table.declared, checker.context(dry_run=True))
    return step


def _matches(checker: Checker, table: SampleTable) -> dict[str, bool] | None:
    """Say of each rule whether a run would take it for matched. None means that the step raised."""
    context = checker.context(dry_run=True)
    try:
        with closing(checker.component.bind(table.declared, context)) as step:
            for batch in table.batches():
                step.apply(batch)
            list(step.finish())
    except FAILURES:
        return None
    return {
        rule: match is Match.FOUND or (match is Match.POSSIBLE and context.has_matched(rule))
        for rule, match in step.rules.items()
    }


def _check_rules(checker: Checker, table: SampleTable) -> None:
    bare = table.but(
        schema=Schema(table.schema.table), rows=[{}], form="documents without a schema"
    )
    for rule, has_matched in (_matches(checker, bare) or {}).items():
        require(
            not has_matched,
            f"the rule {rule!r} matches in a row without fields; count only the rows that have it",
        )


def _named_and_protected(checker: Checker, table: SampleTable, options: Options) -> list[str]:
    if not checker.component.protects:
        return []
    named, batch = set(_texts(options)), next(table.batches())
    with closing(_bound(checker, table)) as step:
        results = [row for each in (step.apply(batch), *step.finish()) for row in each.documents()]
    return [
        name
        for name in table.schema.names
        if name in named and [r.get(name) for r in results] != [r[name] for r in table.rows]
    ]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _check_misspelt(checker: Checker, table: SampleTable, name: str) -> None:
    other = f"{name[:-1]}_{name[-1]}x"
    misspelt = SampleTable.of(
        [{other if n == name else n: v for n, v in row.items()} for row in table.rows]
    )
    for form in get_args(Form):
        matches = _matches(checker, misspelt.but(form=form))
        require(
            matches is None or not all(matches.values()),
            f"given {form} that have {other!r} in place of {name!r}, the run would go on and write "
            "its values; declare the field in Step.rules, and count only the rows that have it",
        )


def _results(
    checker: Checker, good: Sequence[Row], transform: Transform, table: SampleTable
) -> list[Row] | None:
    def on_bad_row(bad: BadRow) -> None:
        if table.rows == good or not isinstance(bad.error, BadRowError):
            raise bad.error
        with checker.check("error messages"):
            values = bad.row.documents()[0].values() if bad.row else ()
            quoted = [v for v in values if type(v) is str and len(v) > 5 and v in str(bad.error)]
            require(not quoted, f"a BadRowError must not quote a value: {bad.error}")

    context = checker.context(on_bad_row=on_bad_row, dry_run=True)
    results: list[Batch] = []
    with closing(transform.bind(table.declared, context)) as step:
        for batch in table.batches():
            before = deepcopy(batch.documents())
            for part, result in context.on_good_rows(batch, step.apply):
                results.append(result)
                if transform.protects:
                    with checker.check("protection"):
                        _require_protected(step, part, result)
            with checker.check("input stays unchanged"):
                require_same(batch.documents(), before, "after the step, the given rows")
        results += step.finish()
    with checker.check("declared schema"):
        for result in filter(len, results):
            require_declared(result, step.schema)
    rows = [row for result in results for row in result.documents()]
    checker.shown.append(rows)
    return None if step.volatile else rows


def _require_protected(step: Step, before: Batch, after: Batch) -> None:
    """A mask may leave one value as it was, by chance or since it finds nothing; not all."""
    if len(before) < 3:
        return
    for column in before.columns():
        name = column.field.name
        if step.covers([name]) and name in step.follow(name):
            values = column.to_python()
            is_same = any(values) and after.column(name).to_python() == values
            require(not is_same, f"it protects {name!r}, but leaves its values as they are")

"""The contract of a destination."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any

import attrs

from rowmill.contracts.destination import Destination, Load
from rowmill.contracts.load_features import Start
from rowmill.data.batch import Batch
from rowmill.data.changes import Change, Op
from rowmill.data.values import Row
from rowmill.errors import JobError
from rowmill.registry import Kind
from rowmill.testing.members import require_in_place
from rowmill.testing.tables import SAMPLE_ROWS, SampleTable, require_same
from rowmill.testing.trial import Checker, Options, pickled, require

ReadBack = Callable[[Path, str], Iterable[Mapping[str, Any]]]


def check_destination(
    component: type | str,
    options: Options = None,
    *,
    read_back: ReadBack,
    rows: Sequence[Row] = SAMPLE_ROWS,
) -> None:
    """Check a destination. `read_back(folder, table)` returns the rows that a reader would see.

    Each check has a new folder, which relative paths lead into, and a new table name. Rows are
    compared in any order and as text, and null may come back as absent.
    """
    checker = Checker(Kind.DESTINATION, component, options)
    table = SampleTable.of(rows)
    cases = [
        ("given rows", table),
        ("empty input", table.but(rows=[])),
        ("nulls", table.with_nulls()),
        ("unicode", table.with_unicode()),
        *table.variants(),
    ]
    for name, case in cases:
        with checker.check(name), _new_target(checker, read_back) as target:
            target.load(case)
            target.require_rows(case, f"given {case}")
        checker.stop_if_failed("given rows")
    with (
        checker.check("misplaced members"),
        _new_target(checker, read_back) as target,
        target.planned(table) as load,
    ):
        require_in_place(checker.build(target.folder), Destination, load, Load)
    with checker.check("pickling"), _new_target(checker, read_back) as target:
        target.load(table, pickles=True)
        target.require_rows(table, "written by a pickled copy")
    with checker.check("abort"), _new_target(checker, read_back) as target:
        if target.load(table, commits=False):
            target.require_files(set())
    for finishes in (False, True):
        with checker.check("abort"), _new_target(checker, read_back) as target:
            earlier = table.but(rows=table.rows[:1])
            target.load(earlier)
            files = target.files()
            if target.load(table, finishes=finishes, commits=False):
                target.require_rows(earlier, "after an aborted load")
                target.require_files(files)
    with checker.check("resuming"), _new_target(checker, read_back) as target:
        _check_resuming(target, table)
    with checker.check("changes"), _new_target(checker, read_back) as target:
        _check_changes(target, table)
    checker.end()


def _check_resuming(target: "_Target", table: SampleTable) -> None:
    first, rest = table.but(rows=table.rows[:1]), table.but(rows=table.rows[1:])
    try:
        with target.planned(table, resumes=True) as load:
            if load.checkpoints:
                load.checkpoints.read()
            load.start(Start.FIRST, reconciles=False)
    except JobError:
        return  # It takes full loads only.
    target.load(first, start=Start.FIRST, checkpoint="first")
    if target.load(rest, start=Start.RESUME, checkpoint="aborted", commits=False):
        target.require_checkpoint(table, "first")
        target.load(rest, start=Start.RESUME, checkpoint="second")
        target.require_checkpoint(table, "second")
    target.require_rows(table, "after a second round")


def _check_changes(target: "_Target", table: SampleTable) -> None:
    with target.planned(table, brings_changes=True) as load:
        key = table.schema.key
        if not (key and len(table.rows) > 1 and load.accepts_changes):
            return
        if not load.merges(target.named(table).schema):
            return  # it keeps a log of the changes
    old, gone, *kept = table.rows
    new = {**gone, **{name: old[name] for name in key}}
    snapshot = [Change(op=Op.SNAPSHOT, after=row) for row in table.rows]
    target.load(table, start=Start.FIRST, checkpoint="first", changes=snapshot)
    changes = [Change(op=Op.DELETE, before=gone), Change(op=Op.UPDATE, before=old, after=new)]
    target.load(table, start=Start.RESUME, checkpoint="second", changes=changes)
    target.require_rows(table.but(rows=[new, *kept]), "after a delete and an update")


@attrs.frozen
class _Target:
    """A folder and a table name that no other check uses."""

    checker: Checker
    read_back: ReadBack
    folder: Path
    name: str

    def files(self) -> set[str]:
        return {str(path.relative_to(self.folder)) for path in self.folder.rglob("*")}

    def named(self, table: SampleTable) -> SampleTable:
        return table.but(schema=attrs.evolve(table.schema, table=self.name))

    def planned(self, table: SampleTable, **settings: Any) -> closing[Load]:
        context = self.checker.context(directory=self.folder, **settings)
        return closing(self.checker.build(self.folder).plan([self.named(table).declared], context))

    def load(
        self,
        table: SampleTable,
        *,
        start: Start = Start.FULL,
        checkpoint: str | None = None,
        changes: Sequence[Change] = (),
        pickles: bool = False,
        finishes: bool = True,
        commits: bool = True,
    ) -> bool:
        """Make the engine's calls for one round, and say whether the load is staged."""
        table, files = self.named(table), self.files()
        batches = [Batch.from_changes(table.declared, changes)] if changes else table.batches()
        copy = pickled if pickles else lambda same: same
        context = self.checker.context(
            directory=self.folder, resumes=start is not Start.FULL, brings_changes=bool(changes)
        )
        destination = copy(self.checker.build(self.folder))
        with closing(destination.plan([table.declared], context)) as load:
            if start is Start.RESUME:
                load.recover()
            load.start(start, reconciles=False)
            with self.checker.check("planning writes nothing"):
                made = sorted(self.files() - files)
                require(not made, f"before `begin` it made {', '.join(made)}")
            self.checker.shown.append(load.locations)
            load.begin()
            is_published, receipts = False, []
            try:
                if table.rows:
                    writing = copy(load) if load.writes_elsewhere else load
                    writer = writing.writer(table.declared, 0, context)
                    for batch in batches:
                        writer.write(batch)
                    if finishes:
                        receipts.append(copy(writer.finish()))
                    else:
                        writer.abort()
                if checkpoint and load.checkpoints:
                    load.checkpoints.stage(checkpoint)
                if commits:
                    load.commit(receipts, context)
                    is_published = True
            finally:
                if not is_published:
                    load.abort()
            return bool(load.staged)

    def require_files(self, earlier: set[str]) -> None:
        left = sorted(self.files() - earlier)
        require(not left, f"an aborted load left {', '.join(left)}")

    def require_checkpoint(self, table: SampleTable, wanted: str) -> None:
        with self.planned(table, resumes=True) as load:
            found = load.checkpoints.read() if load.checkpoints else wanted
        require(found == wanted, f"the checkpoint is {found!r}, but {wanted!r} was committed")

    def require_rows(self, table: SampleTable, when: str) -> None:
        found = _as_text(self.read_back(self.folder, self.name))
        self.checker.shown.append(found)
        require_same(found, _as_text(table.rows), f"{when}, the stored rows")


@contextmanager
def _new_target(checker: Checker, read_back: ReadBack) -> Iterator[_Target]:
    with TemporaryDirectory(prefix="rowmill-check-") as folder:
        yield _Target(checker, read_back, Path(folder), f"check_{token_hex(4)}")


def _as_text(rows: Iterable[Mapping[str, Any]]) -> list[Row]:
    texts = [{n: str(value) for n, value in row.items() if value is not None} for row in rows]
    return sorted(texts, key=lambda row: sorted(row.items()))

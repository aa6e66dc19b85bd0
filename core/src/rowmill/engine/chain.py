"""One table's steps, from a batch as read to a batch to write."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import attrs

from rowmill.components.context import FAILURES, BadRow
from rowmill.components.guard import Objection, Passage
from rowmill.data.batch import Batch
from rowmill.data.changes import Mark, Op
from rowmill.data.schema import Schema
from rowmill.data.values import Row
from rowmill.engine import changes
from rowmill.engine.diagnostics import Diagnostics
from rowmill.engine.failures import Failures, is_new, partial_updates
from rowmill.engine.guards import Guards
from rowmill.engine.rejects import Rejects
from rowmill.engine.report import Counts
from rowmill.engine.stage import Stage
from rowmill.errors import BadRowError
from rowmill.job.model import JobStep, Part


class Chain:
    def __init__(
        self,
        schema: Schema,
        stages: list[Stage],
        diagnostics: Diagnostics,
        rejects: Rejects,
        guards: Guards,
        on_step: Callable[[JobStep, Batch, Batch, float, bool], None],
    ) -> None:
        self.input = schema
        self.stages = stages
        self.output = stages[-1].step.schema if stages else schema
        self.counts = Counts()
        self._diagnostics = diagnostics
        self._rejects = rejects
        self._guards = guards
        self._on_step = on_step
        self._numbered = 0
        self._bad: dict[int, BadRow] = {}
        self._bad_images: dict[int, BadRow] = {}
        self._finding_key = False
        self._repeats_verdicts = rejects.are_allowed and not any(s.step.volatile for s in stages)
        """Whether an old image that fails stands for a row that was rejected, so never written."""

    def admit(self, batch: Batch) -> Batch:
        """Count a batch as read, and number its rows if the source has not."""
        rows = rows_in(batch)
        self.counts.read += rows
        if batch.place is None:
            batch = attrs.evolve(batch, positions=batch.positions + self._numbered + 1)
            self._numbered += rows
        return batch

    def apply(self, batch: Batch) -> Batch:
        self._guards.before_steps(batch)
        if batch.marks is None:
            return self._through(batch, 0)
        if batch.marks[0].op is Op.TRUNCATE:
            return self._truncation(batch)
        if not all(stage.step.fieldwise for stage in self.stages):
            batch = changes.with_old_keys(batch)
        return changes.settle(self._through(batch, 0))

    def _truncation(self, batch: Batch) -> Batch:
        [mark] = batch.marks or ()
        fields, rejects = mark.unchanged, self._rejects.are_allowed
        for stage in self.stages:
            fields = changes.still_unchanged(stage.step, stage.input, fields, rejects=rejects)
        emptied = batch.with_documents(self.output, [{}])
        return emptied.with_marks([attrs.evolve(mark, unchanged=fields)])

    def finish(self) -> Iterator[Batch]:
        """Yield the rows that steps held back, through the steps after them."""
        for index, stage in enumerate(self.stages):
            with self._at(stage):
                for batch in stage.step.finish():
                    yield self._through(stage.checked(batch), index + 1)

    def after_held_rows(self) -> list[Stage]:
        """Return the steps that may get more rows from `finish`."""
        holders = (at for at, stage in enumerate(self.stages) if stage.step.holds_rows)
        return self.stages[next(holders, len(self.stages)) + 1 :]

    def protects(self, field: str) -> bool:
        """Say whether a step protects a source field, under whatever name it has by then."""
        names = {field}
        for stage in self.stages:
            if stage.part.component.protects and any(map(stage.step.touches, names)):
                return True
            names = {new for name in names for new in stage.step.follow(name)}
        return False

    def protects_path(self, path: Sequence[str]) -> bool:
        """Say the same of the plain value at a path, where its neighbours may be protected."""
        names, may_have_moved = {path[0]}, False
        for stage in self.stages:
            step = stage.step
            if stage.part.component.protects:
                if any(map(step.touches, names)) and may_have_moved:
                    return True
                if any(step.reaches((name, *path[1:])) for name in names):
                    return True
            else:
                may_have_moved |= len(path) > 1
            names = {new for name in names for new in step.follow(name)}
        return False

    def _at(self, stage: Stage) -> AbstractContextManager[None]:
        user_code = stage.part.component.runs_user_code
        return self._diagnostics.at(stage.part.place, on_rows=True, user_code=user_code)

    def _through(self, batch: Batch, start: int) -> Batch:
        passages: list[Passage] = []
        for index, stage in enumerate(self.stages[start:], start):
            if stage.step.holds_rows:  # it may save rows, and its results have no origin
                batch, passages = self._guarded(batch, passages), []
            if not len(batch):
                break
            started, before = time.perf_counter(), batch
            with self._at(stage):
                result = stage.apply(batch)
            if self._bad or self._bad_images:
                batch, result = self._without_bad_rows(index, batch, result)
            if not (stage.step.fieldwise or stage.step.holds_rows) and rows_in(batch):
                vanished = batch.positions.n_unique() - result.positions.n_unique()
                self.counts.filtered += max(vanished, rows_in(batch) - rows_in(result))
            seconds = time.perf_counter() - started
            self._on_step(stage.part, before, result, seconds, stage.step.holds_rows)
            if stage.part.component.protects:
                passages.append(Passage(stage.step, batch, result))
            batch = result
        return self._guarded(batch, passages)

    def _guarded(self, batch: Batch, passages: list[Passage]) -> Batch:
        """Set aside the rows that a guard objects to."""
        if not (passages and len(batch)):
            return batch
        objections = list(self._guards.after_steps(batch, passages))
        if not objections:
            return batch
        keyless = {batch.positions[index] for _, index, each in objections if each.concerns_key}
        partial, rows = partial_updates(batch), list(batch.documents())
        rejected: set[int] = set()
        useless: set[int] = set()
        for part, index, objection in objections:
            position = batch.positions[index]
            if not is_new(batch, index):
                # It goes on without the fields at fault, so that no stale row stays.
                faulty = objection.fields or rows[index].keys() - set(batch.schema.key)
                rows[index] = {k: v for k, v in rows[index].items() if k not in faulty}
                if objection.concerns_key or not batch.schema.key:
                    useless.add(position)
                if position not in partial and (position not in useless or self._repeats_verdicts):
                    continue
            if position not in rejected:
                rejected.add(position)
                self._object(part, batch, index, objection, shows_key=position not in keyless)
        self.counts.rejected += len(rejected)
        if batch.marks is None:
            return Failures(rejected).passed(batch)
        batch = batch.with_documents(batch.schema, rows)
        keys = Failures(rejected - keyless).old_keys(batch)
        return changes.merged([Failures(rejected, useless).passed(batch), keys])

    def _object(
        self, part: Part, batch: Batch, index: int, objection: Objection, *, shows_key: bool
    ) -> None:
        error = BadRowError(objection.reason)
        row = BadRow(table=self.input.table, place=batch.locate(index), error=error)
        self._rejects.admit(part, row)
        key = changes.keys_of(batch.take(range(index, index + 1))).documents()[0]
        self._rejects.record(part, row, key if key and shows_key else None)

    def on_bad_row(self, part: JobStep, bad: BadRow) -> None:
        if self._finding_key:
            raise bad.error
        assert bad.row is not None
        if is_new(bad.row, 0):
            self._rejects.admit(part, bad)
            self._bad.setdefault(bad.row.positions[0], bad)
        else:
            self._bad_images.setdefault(bad.row.positions[0], bad)

    def _without_bad_rows(self, index: int, batch: Batch, result: Batch) -> tuple[Batch, Batch]:
        """Return a step's input and result, less what it failed on."""
        stage, later = self.stages[index], self.stages[index:]
        keys_suffice = all(
            s.input.key and not changes.needs_more_than_key(s.step, s.input) for s in later
        )
        partial = partial_updates(batch)
        for position, bad in self._bad_images.items():
            if position in partial or not (keys_suffice or self._repeats_verdicts):
                self._rejects.admit(stage.part, bad)
                self._bad.setdefault(position, bad)
        rejected, failures = self._bad, Failures(self._bad, self._bad_images)
        self._bad, self._bad_images = {}, {}
        for bad in rejected.values():
            self._rejects.record(stage.part, bad, self._final_key(bad.row, index))
        self.counts.rejected += len(rejected)
        passed, result = failures.passed(batch), failures.passed(result)
        stage.rows_seen -= len(batch) - len(passed)  # no rule is judged by a bad row
        if not (keys_suffice and len(keys := failures.old_keys(batch))):
            return passed, result
        with self._at(stage):
            result = changes.merged([result, stage.apply(keys)])
        unusable, self._bad_images = Failures((), self._bad_images), {}
        return changes.merged([passed, unusable.passed(keys)]), result

    def _final_key(self, row: Batch | None, start: int) -> Row | None:
        """Return the key that a bad row would have had, if its key alone gives that."""
        stages = self.stages[start:]
        if row is None or not all(stage.input.key and stage.step.schema.key for stage in stages):
            return None
        counted = [stage.context.counts.copy() for stage in stages]
        self._finding_key = True
        try:
            key = changes.keys_of(row).with_marks([Mark(Op.BEFORE, key_only=True)])
            for stage in stages:
                key = changes.apply_to_changes(stage.step, stage.step.apply, key)
            final = changes.keys_of(key).documents()[0]
            return final if self._guards.may_record(self.input.table, final) else None
        except FAILURES:
            return None
        finally:
            self._finding_key = False
            for stage, counts in zip(stages, counted, strict=True):
                stage.context.counts = counts


def rows_in(batch: Batch) -> int:
    """Count rows as the summary does: a change is one, however many images it has."""
    if not batch.marks:
        return len(batch)
    return 0 if batch.marks[0].op in (Op.PRESENT, Op.TRUNCATE) else batch.positions.n_unique()


def deletes_in(batch: Batch) -> int:
    """Count the changes that remove a row and put none in its place."""
    ops = [mark.op for mark in batch.marks or ()]
    if Op.DELETE not in ops:
        return 0
    staying = {at for at, op in zip(batch.positions, ops, strict=True) if op is not Op.DELETE}
    return batch.positions.n_unique() - len(staying)

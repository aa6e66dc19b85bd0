"""The run's side of work that is divided: hand out tasks, and take in what they did."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import Any, Final

import attrs

from rowmill.components.runner import Crew, Runner
from rowmill.components.source import Source
from rowmill.data.batch import Batch
from rowmill.engine import division, tasks
from rowmill.engine.assignment import Assignment
from rowmill.engine.delivery import Delivery
from rowmill.engine.events import Outlet
from rowmill.engine.flow import Steps
from rowmill.engine.plan import Plan
from rowmill.engine.processes import Processes
from rowmill.engine.tasks import Outcome
from rowmill.errors import JobError, RowmillError, UnavailableError

_ROWS_PER_CALL: Final = 2_000


class Team:
    """One job's workers: a runner's, or else processes here, where the job allows that."""

    def __init__(
        self,
        plan: Plan,
        workers: int | None,
        runner: Runner | None,
        passes: Iterable[tuple[Sequence[Outlet], Sequence[Any]]],
    ) -> None:
        self._plan = plan
        self._wanted = workers
        self._context = plan.workers_context
        self._closing_notes: dict[int, list[str]] = {}
        self._cluster: Crew | None = None
        if runner:
            sources = self._divisible(passes)
            with plan.diagnostics.at("the runner"):
                self._cluster = runner.open()
            plan.at_close(self._cluster.close)
            for source in sources:  # now, while no job of the pipeline has written anything
                self._assign(self._cluster, source)

    def _divisible(self, passes: Iterable[tuple[Sequence[Outlet], Sequence[Any]]]) -> list[Source]:
        plan = self._plan
        try:
            division.require_divisible_steps(plan)
            size = division.MOST_WORKERS  # the finest cut meets every obstacle
            return [division.divide(plan, *each, size).source for each in passes]
        except JobError as error:
            remedy = "So the runner cannot take this job; change that, or run it here."
            raise plan.diagnostics.failure(JobError, *error.problems, remedy) from None

    def move(
        self,
        outlets: Sequence[Outlet],
        partitions: Sequence[Any],
        delivery: Delivery,
        after_task: Callable[[], None],
    ) -> bool:
        """Have workers read, transform and write a pass, or say that the run must read it."""
        plan = self._plan
        if not partitions:
            return False
        size = self._cluster.size if self._cluster else self._wanted
        size = size or division.default_workers(plan, outlets, partitions)
        if size == 1 and not self._cluster:
            return False
        with ExitStack() as stack:
            try:
                division.require_divisible_steps(plan)
                divided = division.divide(plan, outlets, partitions, size)
                if not (self._cluster or divided.keeps_busy(size)):
                    raise JobError(f"{plan.job.source.place}: it cannot be cut into like parts")
                delivery.begin(outlets)
                crew = self._cluster or self._processes(min(size, len(divided.tasks)))
                stack.callback(crew.close)  # before the outputs discard what workers write to
                assignment = self._assign(crew, divided.source)
            except JobError as error:
                if self._cluster:
                    raise plan.diagnostics.failure(JobError, *error.problems) from None
                if self._wanted:
                    self._context.note(f"one process read and wrote the rows: {error.problems[0]}")
                return False
            self._context.counts["at once"] = crew.size
            self._context.count("tasks", len(divided.tasks))
            for outcome in self._outcomes(crew, assignment, divided.tasks):
                for index, part, receipt in outcome.receipts:
                    delivery.collect(plan.outlets[index], part, receipt)
                after_task()
        plan.rules.require_matches()
        return True

    def _outcomes(
        self, crew: Crew, assignment: Assignment, todo: list[division.Task]
    ) -> Iterator[Outcome]:
        plan = self._plan

        def call(some: list[division.Task]) -> Callable[[Event], Outcome]:
            partitions = [partition for task in some for partition in task.partitions]
            details = some[0].first, partitions, plan.rules.matched(), some[-1] is todo[-1]
            return partial(tasks.move_partitions, assignment, *details)

        # What an immediate output gets cannot be taken back, so rows must first confirm each rule.
        is_immediate, count = not all(outlet.load.staged for outlet in plan.outlets), 1
        while todo and is_immediate and plan.rules.pending():
            if (outcome := crew.submit(call(todo[:count]))()).needs_more:
                count *= 2
            else:
                yield self._take_in(outcome)
                todo, count = todo[count:], 1
        yield from self._in_order(crew, (call([task]) for task in todo), 8 * crew.size)

    def steps(self, stack: ExitStack) -> Steps | None:
        """Return a way to run the steps in processes while the run reads and writes, if wanted."""
        if (self._wanted or 1) == 1 or not self._plan.job.steps:
            return None
        assert self._wanted
        try:
            division.require_divisible_steps(self._plan)
            with ExitStack() as trial:
                crew = trial.enter_context(closing(self._processes(self._wanted)))
                assignment = self._assign(crew, None)
                stack.enter_context(trial.pop_all())
        except JobError as error:
            self._context.notes.clear()
            self._context.note(f"one process did all the work: {error.problems[0]}")
            return None
        self._context.counts["at once"] = crew.size
        return partial(self._stepped, crew, assignment)

    def _stepped(
        self, crew: Crew, assignment: Assignment, batches: Iterator[Batch]
    ) -> Iterator[Batch]:
        calls = (
            partial(
                tasks.run_steps, assignment, batch.take(range(len(batch))[at:][:_ROWS_PER_CALL])
            )
            for batch in batches
            for at in range(0, len(batch), _ROWS_PER_CALL)
        )
        for outcome in self._in_order(crew, calls, 2 * crew.size):
            assert outcome.batch is not None
            schema = self._plan.chains[outcome.batch.schema.table].output
            yield attrs.evolve(outcome.batch, schema=schema)

    def _processes(self, size: int) -> Crew:
        with self._plan.diagnostics.at("starting workers"):
            return Processes(size, partial(self._context.count, "died and were replaced"))

    def _assign(self, crew: Crew, source: Source | None) -> Assignment:
        assignment = Assignment.of(self._plan, source)
        errors: dict[str, RowmillError] = {
            name: error
            for name, error in crew.on_each(partial(tasks.try_out, assignment)).items()
            if error
        }
        for error in errors.values():
            if self._cluster and isinstance(error, UnavailableError):
                raise error
        if errors:
            raise JobError(*(f"{name} cannot run it: {error}" for name, error in errors.items()))
        return assignment

    def _in_order(
        self, crew: Crew, calls: Iterable[Callable[[Event], Outcome]], ahead: int
    ) -> Iterator[Outcome]:
        waiting: deque[Callable[[], Outcome]] = deque()
        for call in calls:
            waiting.append(crew.submit(call))
            if len(waiting) >= ahead:
                yield self._take_in(waiting.popleft()())
        while waiting:
            yield self._take_in(waiting.popleft()())

    def _take_in(self, outcome: Outcome) -> Outcome:
        plan = self._plan
        if outcome.error:
            raise outcome.error
        for table, counts in outcome.tables.items():
            plan.chains[table].counts += counts
        for stage, rows in zip(plan.stages, outcome.rows_seen, strict=True):
            stage.rows_seen += rows
        for context, (counted, notes, found) in zip(
            plan.contexts, outcome.activities, strict=False
        ):
            context.counts.update(counted)
            context.found_rules |= found
            for note in notes:
                context.note(note)
        for rejection in outcome.rejections:
            plan.rejects.keep(rejection)
        for index, notes in outcome.closing_notes.items():
            agreed = self._closing_notes.setdefault(index, notes)
            agreed[:] = [note for note in agreed if note in notes]
        return outcome

    def conclude(self) -> None:
        """What a step says of all its rows holds if every task has said it."""
        stages = self._plan.stages
        for index, notes in self._closing_notes.items():
            for note in notes:
                stages[index].context.note(note)

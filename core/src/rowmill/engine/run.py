"""A whole run: plan every job, move every job, commit, and go on while a source has more."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Final

from rowmill.components.runner import Runner
from rowmill.components.source import Next
from rowmill.engine.collector import fewer_full_collections
from rowmill.engine.diagnostics import without_causes
from rowmill.engine.division import MOST_WORKERS
from rowmill.engine.events import Listener, Retrying, RunEnded, emitter, ignore
from rowmill.engine.plan import Plan, planned
from rowmill.engine.report import JobReport, Report
from rowmill.engine.rounds import Rounds
from rowmill.engine.signals import on_first_signal
from rowmill.engine.state import locked
from rowmill.errors import JobError, OutputClosedError, RowmillError, RunError, TransientError
from rowmill.job.model import Job

_FIRST_WAIT_SECONDS: Final = 0.5
_LONGEST_WAIT_SECONDS: Final = 30


def run(
    jobs: Sequence[Job],
    *,
    show_sensitive: bool = False,
    on_event: Listener = ignore,
    workers: int | None = None,
    runner: Runner | None = None,
    exits_after: bool = False,
) -> Report:
    """Run jobs as one pipeline: no staged output is published until all have been written.

    A signal that comes during a commit takes effect after it. If the program `exits_after` the
    run, one during the last commit has nothing left to stop, and the run's result stands.
    """
    if workers is not None and runner:
        raise JobError("a runner brings its own workers; give only one of the two")
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise JobError(f"the number of workers must be from 1 to {MOST_WORKERS}")
    whole = _Run(jobs, partial(Rounds, workers=workers, runner=runner), show_sensitive, on_event)
    try:
        with without_causes(), fewer_full_collections(), locked(jobs):
            return whole.complete()
    finally:
        if not exits_after:
            whole.raise_held_signal()


class _Run:
    def __init__(
        self,
        jobs: Sequence[Job],
        start: Callable[[Plan], Rounds],
        show_sensitive: bool,
        on_event: Listener,
    ) -> None:
        self._start = start
        self._show_sensitive = show_sensitive
        self._on_event = on_event
        self._jobs = jobs
        self._pending = list(jobs)
        self._reports = {job: JobReport(job.name) for job in jobs}
        """What each job has committed."""
        self._open: list[Rounds] = []
        self._failures = 0
        self._held_signals: list[int] = []
        self._started = time.monotonic()

    def complete(self) -> Report:
        try:
            while self._pending:
                try:
                    self._plan_and_move()
                except TransientError as error:
                    self._wait_or_raise(error)
        except (RowmillError, KeyboardInterrupt) as error:
            self._end(error)
            raise
        self._end(None)
        return Report(list(self._reports.values()), time.monotonic() - self._started)

    def raise_held_signal(self) -> None:
        if self._held_signals:
            signal.raise_signal(self._held_signals.pop())

    def _plan_and_move(self) -> None:
        earlier, self._open = dict(self._reports), []
        with planned(
            self._pending, show_sensitive=self._show_sensitive, on_event=self._on_event
        ) as plans:
            self._open = list(map(self._start, plans))
            while self._open:
                with closed_pipe_fails_other_outputs(self._jobs, plans):
                    self._round(earlier)
                if self._pending:
                    self.raise_held_signal()

    def _round(self, earlier: dict[Job, JobReport]) -> None:
        with ExitStack() as uninterrupted:
            with ExitStack() as stack:
                for rounds in self._open:
                    rounds.move(stack)
                # The outputs must agree with each other, and the source must hear of the commit.
                uninterrupted.enter_context(on_first_signal(self._held_signals.append))
                for rounds in self._open:
                    rounds.commit()
            self._failures = 0
            for rounds in list(self._open):
                job = rounds.plan.job
                self._reports[job] = earlier[job] + rounds.plan.report()
                following = rounds.finish()
                if following is not Next.ROUND:
                    self._open.remove(rounds)
                if following is Next.END:
                    self._pending.remove(job)

    def _wait_or_raise(self, error: TransientError) -> None:
        allowed = min(job.retries for job in self._pending)
        if self._failures >= allowed or not all(rounds.can_repeat for rounds in self._open):
            raise error
        self.raise_held_signal()
        seconds = back_off(self._failures)
        self._failures += 1
        job = self._pending[0]
        emitter(job, self._on_event)(Retrying(job, str(error), seconds))
        time.sleep(seconds)

    def _end(self, error: BaseException | None) -> None:
        seconds = time.monotonic() - self._started
        reason = failure_text(error, self._show_sensitive)
        for job, report in self._reports.items():
            failure = reason if job in self._pending else None
            emitter(job, self._on_event)(RunEnded(job, report, seconds, failure))


def back_off(failures: int) -> float:
    return min(_FIRST_WAIT_SECONDS * (1 << min(failures, 16)), _LONGEST_WAIT_SECONDS)


def failure_text(error: BaseException | None, show_sensitive: bool) -> str | None:
    """Say why a run ended, in words that may be saved."""
    if error is None:
        return None
    if not isinstance(error, RowmillError | KeyboardInterrupt):
        return type(error).__name__
    return "see the terminal" if show_sensitive else str(error) or "interrupted"


@contextmanager
def closed_pipe_fails_other_outputs(jobs: Sequence[Job], plans: Sequence[Plan]) -> Iterator[None]:
    try:
        yield
    except OutputClosedError:
        steps_write = any(stage.step.locations_written for plan in plans for stage in plan.stages)
        if sum(len(job.outputs) for job in jobs) == 1 and not steps_write:
            raise
        raise RunError(
            "standard output was closed, so the other outputs are unfinished; read it to the end"
        ) from None

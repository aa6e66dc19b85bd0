"""One followed job, in a thread of its own: round after round, and again after an outage."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Final

import attrs

from rowmill.components.source import Next
from rowmill.engine.collector import Collector
from rowmill.engine.diagnostics import without_causes
from rowmill.engine.events import Event, Listener, Progress, Retrying, emitter
from rowmill.engine.plan import Plan, planned
from rowmill.engine.report import JobReport
from rowmill.engine.rounds import Rounds
from rowmill.engine.run import back_off, closed_pipe_fails_other_outputs
from rowmill.errors import JobError, RowmillError, RunError, UnavailableError
from rowmill.job.model import Job

_KEPT_NOTES: Final = 20


@attrs.frozen(kw_only=True)
class Settings:
    poll_seconds: float
    show_sensitive: bool
    on_event: Listener
    admit: Callable[["FollowThread"], None]
    """Called with each new plan, before anything is written. It may wait, or refuse."""
    collector: Collector = attrs.field(factory=Collector)


class FollowThread(threading.Thread):
    def __init__(self, job: Job, settings: Settings, *, is_deployed: bool) -> None:
        # A daemon, so that a call which never returns cannot keep the process alive.
        super().__init__(name=f"rowmill-follow-{job.name}", daemon=True)
        self.job = job
        self.plan: Plan | None = None
        self.report = JobReport(job.name)
        """What it has committed."""
        self.error: BaseException | None = None
        self.has_tried = False
        self._settings = settings
        self._allows_new_steps = is_deployed
        self._has_adopted = False
        self._offers: list[tuple[Job, Future[None]]] = []
        self._woken = threading.Event()
        self._stopping = self._discarding = False
        self.is_in_round = self.is_committing = False
        self._failures = 0

    def offer(self, job: Job) -> Future[None]:
        """Have this job replace the present one after the next commit, if it can be planned."""
        outcome: Future[None] = Future()
        self._offers.append((job, outcome))
        self._woken.set()
        return outcome

    def stop(self) -> None:
        """End after this round."""
        self._stopping = True
        self._woken.set()

    def discard(self) -> None:
        """Give up this round. No commit begins after this."""
        self.stop()
        self._discarding = True

    def run(self) -> None:
        try:
            with without_causes():
                while not self._stopping:
                    self._attempt()
                    self._settings.collector.collect()
        except JobError as error:
            self.error = RunError(str(error)) if self._has_adopted else error
        except BaseException as error:
            self.error = None if self._discarding else error
        finally:
            self.has_tried = True

    def _attempt(self) -> None:
        self._woken.clear()
        try:
            with ExitStack() as stack:
                rounds = self._take_offer(stack) or self._open(self.job, stack)
                following = self._go_on(rounds)
        except UnavailableError as error:
            self.has_tried = True
            seconds = back_off(self._failures)
            self._failures += 1
            if not self._stopping:
                emitter(self.job, self._settings.on_event)(Retrying(self.job, str(error), seconds))
            self._wait(seconds)
        else:
            if following is Next.END:
                self._wait(self._settings.poll_seconds)

    def _wait(self, seconds: float) -> None:
        if not (self._stopping or self._offers):
            self._woken.wait(seconds)

    def _take_offer(self, stack: ExitStack) -> Rounds | None:
        if not self._offers:
            return None
        job, outcome = self._offers.pop(0)
        try:
            with ExitStack() as trial:
                rounds = self._open(job, trial)
                stack.enter_context(trial.pop_all())
        except RowmillError as error:
            outcome.set_exception(error)
            return None
        self.job = job
        outcome.set_result(None)
        return rounds

    def _open(self, job: Job, stack: ExitStack) -> Rounds:
        sensitive, is_new = self._settings.show_sensitive, job is not self.job
        [plan] = stack.enter_context(
            planned([job], show_sensitive=sensitive, on_event=self._on_event, follow=True)
        )
        rounds = Rounds(plan, follow=True, allow_new_steps=is_new or self._allows_new_steps)
        self.plan, self.has_tried = plan, True
        self._settings.admit(self)
        if not self._stopping and (rounds.has_new_steps or not self._has_adopted):
            rounds.adopt()
            self._has_adopted = self._allows_new_steps = True
        return rounds

    def _on_event(self, event: Event) -> None:
        if self._discarding and isinstance(event, Progress):
            raise KeyboardInterrupt
        self._settings.on_event(event)

    def _go_on(self, rounds: Rounds) -> Next:
        earlier, following = self.report, Next.ROUND
        while following is Next.ROUND and not (self._stopping or self._offers):
            with closed_pipe_fails_other_outputs([self.job], [rounds.plan]), ExitStack() as stack:
                self.is_in_round = True
                rounds.move(stack)
                self._commit(rounds)
            self.is_in_round, self._failures = False, 0
            self.report = earlier + rounds.plan.report()
            for activity in self.report.activities:
                del activity.notes[:-_KEPT_NOTES]
            following = rounds.finish()
            rounds.plan.rejects.trim()
        return following

    def _commit(self, rounds: Rounds) -> None:
        self.is_committing = True
        try:
            if self._discarding:
                raise KeyboardInterrupt
            rounds.commit()
        finally:
            self.is_committing = False

"""Inside a follower: what answers `status`, `trace` and `deploy`, and serves the metrics."""

import queue
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Final

import click

import rowmill
from rowmill import Event, Job, JobError, Row
from rowmill.events import Committed, Retrying, RunningFollower
from rowmill.host import LocalState
from rowmill_ops import channel, display
from rowmill_ops.tracing import Tracer
from rowmill_ops.vitals import Vitals

_HEARTBEAT_SECONDS: Final = 0.5

_attendants: dict[Path, "_Attendant"] = {}
_metrics: dict[RunningFollower, Callable[[], None]] = {}


def folder_of(job: Job) -> Path:
    return LocalState(job).folder.resolve()


def on_event(event: Event) -> None:
    if isinstance(event, rowmill.Following):
        _attendants[folder_of(event.job)] = _Attendant(event.job, event.follower)
        _serve_metrics(event.job, event.follower)
    elif attendant := _attendant_of(event.job):
        attendant.note(event)
        if isinstance(event, rowmill.events.RunEnded):
            _attendants.pop(folder_of(event.job)).close()
            if not attendant.follower.reports() and attendant.follower in _metrics:
                _metrics.pop(attendant.follower)()


def _attendant_of(job: Job) -> "_Attendant | None":
    attendants = list(_attendants.values())
    if known := next((each for each in attendants if each.job is job), None):
        return known
    deployed = _attendants.get(folder_of(job)) if attendants else None
    if deployed and deployed.job not in deployed.follower.reports():
        deployed.job = job
        return deployed
    return None


def _serve_metrics(job: Job, follower: RunningFollower) -> None:
    setting = rowmill.host.environment(job.directory).get("ROWMILL_METRICS")
    if setting and follower not in _metrics:
        from rowmill_ops import metrics

        _metrics[follower] = metrics.serve(
            setting,
            lambda: [a.vitals.figures() for a in [*_attendants.values()] if a.follower is follower],
        )


class _Watch:
    """One attached trace. Records wait for the commit, by which every protecting rule matched."""

    def __init__(self, request: Row, safe: Callable[[str], str]) -> None:
        self.replies: queue.SimpleQueue[Row] = queue.SimpleQueue()
        self._held: list[Row] = []
        self._safe = safe
        self._as_json = request["as_json"]
        self._tracer = Tracer(
            self._held.append, limit=request["limit"], only_rejected=request["only_rejected"]
        )

    def note(self, event: Event) -> None:
        try:
            self._tracer(event)
            for record in self._held if isinstance(event, Committed) else ():
                record["reason"] = record["reason"] and self._safe(record["reason"])
                lines = [display.json_text(record)] if self._as_json else display.trace(record)
                self.replies.put({"lines": list(lines), "table": record["table"]})
        except Exception as error:  # looking on must not stop the job; the text may quote a value
            self.replies.put(
                {"error": f"the trace failed ({type(error).__name__})", "exit_code": 1}
            )
        if isinstance(event, Committed | Retrying):
            self._held.clear()


class _Attendant:
    def __init__(self, job: Job, follower: RunningFollower) -> None:
        self.job, self.follower = job, follower
        self.vitals = Vitals(job, follower)
        self._watches: set[_Watch] = set()
        self._has_ended = False
        self._server = None
        try:
            if job.remembers:
                self._server = channel.Server(LocalState(job).create(*channel.SOCKET), self._answer)
        except OSError as error:
            reason = f"status, trace and deploy cannot reach this follower: {error.strerror}"
            click.echo(f"Warning: {job.name}: {reason}", err=True)

    def note(self, event: Event) -> None:
        self.vitals.note(event)
        for watch in list(self._watches):
            watch.note(event)

    def close(self) -> None:
        self._has_ended = True
        if self._server:
            self._server.close()

    def _answer(self, request: Row) -> Generator[Row]:
        match request["ask"]:
            case "status":
                yield self.vitals.figures()
            case "trace":
                yield from self._trace(request)
            case "deploy":
                try:
                    yield self._deploy(request["folders"])
                except rowmill.RowmillError as error:
                    yield {"error": str(error), "exit_code": error.exit_code}

    def _trace(self, request: Row) -> Generator[Row]:
        deadline = time.monotonic() + request["seconds"]
        self._watches.add(watch := _Watch(request, self.vitals.safe))
        try:
            yield {}
            while (left := deadline - time.monotonic()) > 0 and not self._has_ended:
                try:
                    yield watch.replies.get(timeout=min(left, _HEARTBEAT_SECONDS))
                except queue.Empty:
                    yield {}  # only a write shows that the listener has gone
        finally:
            self._watches.remove(watch)
        while not watch.replies.empty():
            yield watch.replies.get()

    def _deploy(self, folders: list[str]) -> Row:
        """Load the jobs here, with this process's variables, from where they came before."""
        if (path := self.follower.path) is None:
            raise JobError("a Python program follows these jobs; restart it instead")
        jobs, old = rowmill.load_jobs(path, self.job.registry), self.follower.reports()
        if not {str(folder_of(job)) for job in jobs} <= set(folders):
            raise JobError(f"the follower runs all of {path}; give that to --dir")
        changed = self.follower.switch(jobs)
        names = [job.name for job in jobs]
        return {
            "jobs": names,
            "changed": [job.name for job in changed],
            "stopped": [job.name for job in old if job.name not in names],
        }

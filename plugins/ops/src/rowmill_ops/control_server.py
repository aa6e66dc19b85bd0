"""Runs inside a follower: answers `status`, `trace` and `deploy`, and starts the metrics server."""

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
from rowmill_ops import control_socket, display
from rowmill_ops.job_stats import JobStats
from rowmill_ops.socket_server import SocketServer
from rowmill_ops.tracing import Tracer

_HEARTBEAT_SECONDS: Final = 0.5

_job_servers: dict[Path, "_JobServer"] = {}
_metrics: dict[RunningFollower, Callable[[], None]] = {}


def folder_of(job: Job) -> Path:
    return LocalState(job).folder.resolve()


def on_event(event: Event) -> None:
    if isinstance(event, rowmill.Following):
        _job_servers[folder_of(event.job)] = _JobServer(event.job, event.follower)
        _serve_metrics(event.job, event.follower)
    elif server := _server_of(event.job):
        server.on_event(event)
        if isinstance(event, rowmill.events.RunEnded):
            _job_servers.pop(folder_of(event.job)).close()
            if not server.follower.reports() and server.follower in _metrics:
                _metrics.pop(server.follower)()


def _server_of(job: Job) -> "_JobServer | None":
    servers = list(_job_servers.values())
    if known := next((each for each in servers if each.job is job), None):
        return known
    deployed = _job_servers.get(folder_of(job)) if servers else None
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
            lambda: [
                a.stats.snapshot() for a in [*_job_servers.values()] if a.follower is follower
            ],
        )


class _LiveTrace:
    """One client's trace.

    Records are held until the commit, because only then is every protecting rule known to match.
    """

    def __init__(self, request: Row, safe_reason: Callable[[str], str]) -> None:
        self.replies: queue.SimpleQueue[Row] = queue.SimpleQueue()
        self._held: list[Row] = []
        self._safe_reason = safe_reason
        self._as_json = request["as_json"]
        self._tracer = Tracer(
            self._held.append, limit=request["limit"], only_rejected=request["only_rejected"]
        )

    def on_event(self, event: Event) -> None:
        try:
            self._tracer(event)
            for record in self._held if isinstance(event, Committed) else ():
                record["reason"] = record["reason"] and self._safe_reason(record["reason"])
                lines = [display.json_text(record)] if self._as_json else display.trace(record)
                self.replies.put({"lines": list(lines), "table": record["table"]})
        # A trace must not stop the job, and the error's text may quote a value.
        except Exception as error:
            self.replies.put(
                {"error": f"the trace failed ({type(error).__name__})", "exit_code": 1}
            )
        if isinstance(event, Committed | Retrying):
            self._held.clear()


class _JobServer:
    """Keeps one followed job's statistics, and answers requests on its control socket."""

    def __init__(self, job: Job, follower: RunningFollower) -> None:
        self.job, self.follower = job, follower
        self.stats = JobStats(job, follower)
        self._traces: set[_LiveTrace] = set()
        self._has_ended = False
        self._server = None
        try:
            if job.remembers:
                self._server = SocketServer(
                    LocalState(job).create(*control_socket.SOCKET), self._answer
                )
        except OSError as error:
            reason = f"status, trace and deploy cannot reach this follower: {error.strerror}"
            click.echo(f"Warning: {job.name}: {reason}", err=True)

    def on_event(self, event: Event) -> None:
        self.stats.on_event(event)
        for trace in list(self._traces):
            trace.on_event(event)

    def close(self) -> None:
        self._has_ended = True
        if self._server:
            self._server.close()

    def _answer(self, request: Row) -> Generator[Row]:
        match request["ask"]:
            case "status":
                yield self.stats.snapshot()
            case "trace":
                yield from self._trace(request)
            case "deploy":
                try:
                    yield self._deploy(request["folders"])
                except rowmill.RowmillError as error:
                    yield {"error": str(error), "exit_code": error.exit_code}

    def _trace(self, request: Row) -> Generator[Row]:
        deadline = time.monotonic() + request["seconds"]
        self._traces.add(trace := _LiveTrace(request, self.stats.safe_reason))
        try:
            yield {}
            while (left := deadline - time.monotonic()) > 0 and not self._has_ended:
                try:
                    yield trace.replies.get(timeout=min(left, _HEARTBEAT_SECONDS))
                except queue.Empty:
                    yield {}  # a heartbeat: only a write shows that the client has gone
        finally:
            self._traces.remove(trace)
        while not trace.replies.empty():
            yield trace.replies.get()

    def _deploy(self, folders: list[str]) -> Row:
        """Reload the jobs from the follower's own path, with its variables, and switch to them."""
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

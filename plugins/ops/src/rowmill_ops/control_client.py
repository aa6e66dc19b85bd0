"""Runs inside a command: finds the followers of some jobs, and sends them requests."""

import queue
import shlex
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import rowmill
from rowmill import Job, JobError, Row, RowmillError, RunError
from rowmill.host import LocalState
from rowmill_ops import control_socket


class FollowedJob(NamedTuple):
    socket: Path
    stats: Row


def find(path: Path, jobs: Sequence[Job]) -> list[FollowedJob]:
    """Find the followers of these jobs, and of any other job that was loaded from `path`."""
    own = {LocalState(job).folder.resolve().joinpath(*control_socket.SOCKET) for job in jobs}
    near = {(path if path.is_dir() else path.parent), *(job.directory for job in jobs)}
    pattern = "/".join([".rowmill/jobs/*", *control_socket.SOCKET])
    sockets = own | {found for folder in near for found in folder.resolve().glob(pattern)}
    return [
        FollowedJob(socket, stats)
        for socket in sorted(sockets)
        for stats in control_socket.ask(socket, {"ask": "status"})
        if socket in own or stats["path"] == str(path.resolve())
    ]


def trace(
    followed: Sequence[FollowedJob], request: Row, tell: Callable[[str], None]
) -> Iterator[str]:
    """Yield the lines of each traced record as it arrives. Progress messages go to `tell`."""
    replies: queue.SimpleQueue[tuple[str, Row | RowmillError | None]] = queue.SimpleQueue()

    def listen(each: FollowedJob) -> None:
        try:
            for reply in control_socket.ask(each.socket, {"ask": "trace", **request}):
                replies.put((each.stats["job"], reply))
        except RowmillError as error:
            replies.put((each.stats["job"], error))
        finally:
            replies.put((each.stats["job"], None))

    for each in followed:
        threading.Thread(target=listen, args=[each], daemon=True).start()
    attached: set[str] = set()
    shown: Counter[tuple[str, str]] = Counter()
    for _ in followed:
        while (received := replies.get())[1] is not None:
            job, reply = received
            if isinstance(reply, RowmillError):
                raise reply
            if job not in attached:
                attached.add(job)
                tell(f"{job}: tracing the follower for {request['seconds']:g} s")
            if reply:
                yield from reply["lines"]
                shown[job, reply["table"]] += 1
                if shown[job, reply["table"]] == request["limit"]:
                    tell(f"{job}: that is the limit for {reply['table']}; -n raises it")
    if not shown:
        tell(f"No {'rejected ' * request['only_rejected']}record was committed in that time.")


def deploy(
    path: Path, load: Callable[[bool], list[Job]], tell: Callable[[str], None]
) -> Iterator[str]:
    """Deploy the jobs, and yield the lines of the outcome.

    `load` loads the jobs. Its argument says whether their variables must be set.
    """
    followed = find(path, [])
    outcomes: list[Row] = []
    try:
        jobs = load(False)
        followed = find(path, jobs)
        request = {"ask": "deploy", "folders": [str(LocalState(j).folder.resolve()) for j in jobs]}
        for process, socket in {f.stats["process"]: f.socket for f in followed}.items():
            tell(f"The follower (process {process}) checks the jobs, and switches at a commit.")
            if (outcome := next(control_socket.ask(socket, request, waits=True), None)) is None:
                followed = []
                raise RunError("the follower ended before it answered; see its log")
            outcomes.append(outcome)
            yield from _outcome(outcome["jobs"], outcome["changed"])
            yield from (
                f"{name}: stopped, as its job is gone; its source may still keep its log for it"
                for name in outcome["stopped"]
            )
    except RowmillError as error:
        if not followed:
            raise
        kind = JobError if isinstance(error, JobError) else RunError
        raise kind(f"{error}\nThe follower goes on with the jobs that it had.") from None
    served = {name for outcome in outcomes for name in outcome["jobs"]}
    if any(job.name not in served for job in jobs):
        idle = [job for job in load(True) if job.name not in served]
        names = [job.name for job in idle]
        yield from _outcome(names, [job.name for job in rowmill.host.deploy(idle)])
        what = "FILE" if served else shlex.quote(str(path))
        yield f"No follower runs {', '.join(names)}. Start one with: rowmill run --follow {what}"


def _outcome(names: Sequence[str], changed: Sequence[str]) -> Iterator[str]:
    later = "; its new steps apply to later rows only ('rowmill reset' redoes the earlier ones)"
    return (f"{name}: deployed{later * (name in changed)}" for name in names)

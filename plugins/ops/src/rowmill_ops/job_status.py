"""What `rowmill status` shows: a job's follower, last runs and checkpoints."""

from collections.abc import Iterator, Sequence
from typing import Final

from rowmill import Job, JobError, Row, RowmillError, Start, did_you_mean
from rowmill.host import checkpoint_statuses
from rowmill_ops import display, history

_NEXT_RUN: Final = {
    Start.FIRST: "no checkpoint; the next run loads everything",
    Start.RESET: "reset; the next run loads everything again",
}
_COUNTS: Final = ("read", "written", "filtered", "rejected")


def chosen(jobs: Sequence[Job], name: str | None) -> list[Job]:
    names = [job.name for job in jobs]
    if name is not None and name not in names:
        hint = did_you_mean(name, names) or f"; choose from {', '.join(names)}"
        raise JobError(f"there is no job {name!r} with a state of its own{hint}")
    return [job for job in jobs if name in (None, job.name)]


def status_of(job: Job, limit: int) -> Row:
    runs = history.runs(job)
    checkpoints, problem = None, None
    try:
        checkpoints = [
            {
                "output": each.output.label,
                "next_run": each.start.value,
                "saved": each.saved_at and each.saved_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
                "position": dict(each.facts),
            }
            for each in checkpoint_statuses(job)
        ]
    except RowmillError as error:
        problem = str(error)
    return {
        "job": job.name,
        "runs": runs[:limit],
        "checkpoints": checkpoints,
        "last_position": next((run["position"] for run in runs if run["position"]), {}),
        "problem": problem,
    }


def unloaded(name: str, problem: str) -> Row:
    """Return the status of a job that a follower still runs, though its file no longer loads."""
    return {"job": name, "runs": [], "checkpoints": None, "last_position": {}, "problem": problem}


def lines(status: Row) -> Iterator[str]:
    yield status["job"]
    if status["follower"]:
        yield from (f"  {line}" for line in _follower(status["follower"]))
    elif status["checkpoints"]:
        yield "  no follower is running"
    if status["runs"] or not status["follower"]:
        yield from (f"  {line}" for line in _runs(status["runs"]))
    for each in status["checkpoints"] or ():
        yield f"  {each['output']}: " + _NEXT_RUN.get(
            each["next_run"], f"checkpoint of {each['saved']}"
        )
        yield from (f"    {label}: {text}" for label, text in each["position"].items())
    if status["checkpoints"] == []:
        yield "  no checkpoints; each run loads everything"
    if status["problem"]:
        yield "  the checkpoints cannot be read now:"
        yield from display.indented(status["problem"])
        if status["last_position"]:
            yield "  the last commit from here reached:"
            yield from (f"    {label}: {text}" for label, text in status["last_position"].items())


def _follower(live: Row) -> Iterator[str]:
    yield f"{live['state']}: process {live['process']}, started {live['started']}"
    if live["problem"]:
        yield from (f"  {line}" for line in live["problem"].split("\n"))
    yield f"last commit: {live['last_commit'] or 'none yet'}"
    rows = [
        {"table": table}
        | {name: f"{counts[name]:,}" for name in _COUNTS}
        | {"lag": None if counts["lag_seconds"] is None else f"{counts['lag_seconds']:.3f} s"}
        for table, counts in live["tables"].items()
    ]
    yield from display.table(rows) if rows else ()


def _runs(runs: Sequence[Row]) -> Iterator[str]:
    if not runs:
        yield "no runs are recorded here"
        return
    rows = [
        {"ended": run["ended"], "status": run["status"], "seconds": f"{run['seconds']:.1f}"}
        | {name: f"{run[name]:,}" for name in _COUNTS}
        for run in runs
    ]
    yield from display.table(rows)
    if runs[0]["error"]:
        yield "the last run failed:"
        yield from (f"  {line}" for line in runs[0]["error"].split("\n"))

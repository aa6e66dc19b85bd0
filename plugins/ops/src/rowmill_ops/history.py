"""Each job's last runs, kept in its folder in `.rowmill/`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Final
from weakref import WeakKeyDictionary

from rowmill import Job, Row, RunError
from rowmill.events import Committed, RunEnded
from rowmill.host import LocalState
from rowmill.toolkit import replace_file

FORMAT_VERSION: Final = 1
KEPT_RUNS: Final = 50
_FILE: Final = "history.json"

_last_positions: WeakKeyDictionary[Job, Mapping[str, str]] = WeakKeyDictionary()


def runs(job: Job) -> list[Row]:
    """Return the runs, newest first. They are only for display, so a damaged file is ignored."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads((LocalState(job).folder / _FILE).read_bytes())
        if saved["version"] == FORMAT_VERSION:
            return list(saved["runs"])
    return []


def record(event: Committed | RunEnded) -> None:
    job = event.job
    if isinstance(event, Committed):
        if event.position is not None:
            with suppress(RunError):  # if the source is down, the next round reports it
                _last_positions[job] = event.reader.describe(event.position)
        return
    run = {
        "ended": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "status": "done" if event.failure is None else "failed",
        "seconds": round(event.seconds, 3),
        **event.report.total.to_dict(),
        "tables": {name: counts.to_dict() for name, counts in event.report.tables.items()},
        "position": dict(_last_positions.pop(job, {})),
        "error": event.failure,
    }
    history = {"version": FORMAT_VERSION, "runs": [run, *runs(job)][:KEPT_RUNS]}
    with suppress(OSError):  # a read-only folder or a full disk must not fail a finished run
        replace_file(LocalState(job).create(_FILE), json.dumps(history).encode())

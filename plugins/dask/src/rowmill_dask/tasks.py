"""What runs on Dask's workers."""

import asyncio
import pickle
import threading
import time
from collections.abc import Mapping
from typing import Any, Final

import attrs

from rowmill_dask.inventory import differences, inventory

_SECONDS_TO_STOP: Final = 30
_running: dict[threading.Event, str] = {}
_ended_runs: set[str] = set()


@attrs.frozen(repr=False)
class HiddenPayload:
    """A pickled call. Dask shows a task's arguments in its logs and dashboard, but not this."""

    data: bytes

    def open(self) -> Any:
        return pickle.loads(self.data)


class WorkerMismatchError(Exception):
    """A worker that joined during the run has other plugins."""


def perform(run: str, wanted: Mapping[str, str], call: HiddenPayload) -> HiddenPayload:
    if problems := differences(wanted, inventory()):
        raise WorkerMismatchError("; ".join(problems))
    cancelled = threading.Event()
    _running[cancelled] = run
    try:
        if run in _ended_runs:
            cancelled.set()
        return HiddenPayload(pickle.dumps(call.open()(cancelled)))
    finally:
        del _running[cancelled]


async def perform_in_thread(call: HiddenPayload) -> Any:
    """Run a call in a thread, since the worker's event loop must go on sending heartbeats."""
    return await asyncio.to_thread(lambda: call.open()())


async def end(run: str) -> None:
    """Stop a run's tasks and wait for them. Dask's own cancel lets a running task go on writing."""
    _ended_runs.add(run)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while time.monotonic() < deadline:
        events = [event for event, owner in _running.copy().items() if owner == run]
        if not events:
            return
        for event in events:
            event.set()
        await asyncio.sleep(0.05)

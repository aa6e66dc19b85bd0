"""Progress on stderr: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Final

import click

from rowmill.engine.reporting.events import (
    Committed,
    Event,
    Listener,
    Noted,
    Progress,
    Retrying,
    RowRejected,
)
from rowmill.errors import OutputClosedError
from rowmill.job.model import Job

_SECONDS_BETWEEN_LINES: Final = 5
_SECONDS_BETWEEN_WARNINGS: Final = 60
# The first few rows, perhaps of a tiny table, say nothing of how long the rest will take.
_SHARE_FOR_ESTIMATE: Final = 0.02


@contextmanager
def progress_display() -> Iterator[Listener]:
    """Show progress, and the source's notes if the run is long or fails.

    A note may name a replication slot that the source created, so it must not wait for a summary
    that may never come.
    """
    notes: list[str] = []
    started = time.monotonic()

    def print_notes() -> None:
        while notes:
            click.echo(notes.pop(0), err=True)

    with ExitStack() as on_failure, _bar() if sys.stderr.isatty() else _lines() as show:
        on_failure.callback(print_notes)

        def listen(event: Event) -> None:
            if isinstance(event, Progress):
                if time.monotonic() - started >= _SECONDS_BETWEEN_LINES:
                    print_notes()
                show(event)
            elif isinstance(event, Noted) and event.label == event.job.source.label:
                notes.append(f"{event.job.name}: {event.label}: {event.text}")
            elif isinstance(event, Retrying):
                click.echo(f"{event.reason}\nTrying again in {event.seconds:g} s.", err=True)

        try:
            yield listen
        except OutputClosedError:  # as by `head`, which is no failure
            notes.clear()
            raise
        notes.clear()


class FollowLog:
    """Prints a follower's events as plain lines, which suit a service's log."""

    def __init__(self) -> None:
        self._connected: dict[str, Job] = {}
        self._noted: deque[tuple[str, str, str]] = deque(maxlen=1_000)
        self._rejected: dict[str, float] = {}
        self._quiet_since: dict[str, float] = {}

    def __call__(self, event: Event) -> None:
        for line in self._lines(event, event.job.name, time.monotonic()):
            click.echo(f"{event.job.name}: {line}", err=True)

    def _lines(self, event: Event, name: str, now: float) -> Iterator[str]:
        match event:
            case Retrying():
                self._connected.pop(name, None)
                self._quiet_since.pop(name, None)
                yield f"{event.reason}\nTrying again in {event.seconds:g} s."
            case Progress():
                if now - self._quiet_since.setdefault(name, now) >= _SECONDS_BETWEEN_LINES:
                    self._quiet_since[name] = now
                    yield f"{event.read:,} rows so far"
            case RowRejected() if now >= self._rejected.get(name, now):
                self._rejected[name] = now + _SECONDS_BETWEEN_WARNINGS
                yield f"{event.part.label} is setting rows aside, such as {event.place}"
            case Noted() if (name, event.label, event.text) not in self._noted:
                self._noted.append((name, event.label, event.text))
                yield f"{event.label}: {event.text}"
            case Committed():
                self._quiet_since.pop(name, None)
                if (earlier := self._connected.get(name)) is not event.job:
                    self._connected[name] = event.job
                    yield "following, as deployed" if earlier else "following"


class _Pace:
    """Formats a job's progress. The rate is timed from the first rows, to leave out startup."""

    def __init__(self) -> None:
        self._job = ""
        self._started = 0.0
        self._first_read = self._last_read = 0

    def describe(self, progress: Progress, now: float) -> str:
        read, expected = progress.read, progress.expected or 0
        if progress.job.name != self._job or not self._last_read or read < self._last_read:
            self._job, self._started, self._first_read = progress.job.name, now, read
        self._last_read = read
        timed = read - self._first_read
        if not timed:
            return f"{read:,} rows"
        rate = timed / max(now - self._started, 1e-3)
        text = f"{read:,} rows, {rate:,.0f} a second"
        if expected > read and timed >= expected * _SHARE_FOR_ESTIMATE:
            text += f", {timedelta(seconds=round((expected - read) / rate))} left"
        return text


@contextmanager
def _lines() -> Iterator[Callable[[Progress], None]]:
    pace, shown = _Pace(), time.monotonic()

    def show(progress: Progress) -> None:
        nonlocal shown
        text = pace.describe(progress, time.monotonic())
        if time.monotonic() - shown >= _SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            click.echo(f"{progress.job.name}: {text}", err=True)

    yield show


@contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    from rich import progress as rich
    from rich.console import Console

    pace = _Pace()
    bar = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TextColumn("{task.fields[pace]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    task = bar.add_task("", total=None, pace="")

    def show(progress: Progress) -> None:
        total = max(progress.expected, progress.read) if progress.expected else None
        text = pace.describe(progress, time.monotonic())
        bar.update(
            task, description=progress.job.name, completed=progress.read, total=total, pace=text
        )
        if progress.read:
            bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()

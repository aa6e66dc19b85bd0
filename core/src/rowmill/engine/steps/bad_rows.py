"""Handles every bad row, whether the source, a step, a guard or an output found it.

With `on_error: stop` it ends the run. With `reject` it is counted, announced as an event, and
listed in a file by its place and key, without its other values.
"""

from collections.abc import Mapping
from functools import partial

from rowmill.contracts.context import BadRow
from rowmill.data.values import Row
from rowmill.engine.reporting.diagnostics import Diagnostics
from rowmill.engine.reporting.events import Listener, RowRejected
from rowmill.engine.reporting.report import Counts
from rowmill.engine.steps.reject_files import RejectFiles, Rejection
from rowmill.errors import BadRowError, RowmillError, RunError
from rowmill.job.model import Job, JobOutput, JobSource, Part


class BadRows:
    """Applies the job's `on_error`. Outputs call it from the writer's thread."""

    def __init__(
        self, job: Job, counts: Mapping[str, Counts], diagnostics: Diagnostics, emit: Listener
    ) -> None:
        self.are_allowed = job.on_error != "stop"
        self.files = RejectFiles(job, diagnostics)
        self.collected: list[Rejection] | None = None
        """On a worker: the rejections so far, which the run will announce and list."""
        self._job = job
        self._counts = counts
        self._diagnostics = diagnostics
        self._emit = emit
        self._refused: set[tuple[str, str]] = set()

    def reject(self, part: Part, bad: BadRow, key: Row | None = None) -> None:
        """Set a row aside, or raise. `key` is its key after the steps, if that may be saved."""
        self.require_allowed(part, bad)
        describe = partial(self._diagnostics.describe, bad.error, on_rows=True)
        # Leave out the component, which holds secrets and may not be picklable.
        bare = Part(uses=part.uses, label=part.label, origin=part.origin)
        rejection = Rejection(bare, bad.table, bad.place, key, describe(), describe(saved=True))
        if self.collected is None:
            self.announce(rejection._replace(part=part))
        else:
            self.collected.append(rejection)
        if isinstance(part, JobOutput):
            self._refused.add((bad.table, bad.place))
        else:
            self._counts[bad.table].rejected += 1
        if isinstance(part, JobSource):  # It never became part of a batch, and so was not counted.
            self._counts[bad.table].read += 1

    def require_allowed(self, part: Part, bad: BadRow) -> None:
        """End the run, unless this row may be set aside."""
        if isinstance(bad.error, RowmillError) and not isinstance(bad.error, BadRowError):
            raise bad.error
        if not self.are_allowed:
            reason, *stack = self._diagnostics.describe(bad.error, on_rows=True).split("\n")
            remedy = "Fix the row or the job, or set such rows aside with 'on_error: reject'."
            first = f"{part.place}: {bad.place}: {reason}"
            raise self._diagnostics.failure(RunError, first, *stack, remedy)

    def announce(self, rejection: Rejection) -> None:
        part, table, place, _, shown, _ = rejection
        self._emit(RowRejected(self._job, part, table, place, shown))
        self.files.append(rejection)

    def count_refused(self) -> None:
        """Count the rows that outputs have refused: once each, however many outputs did."""
        refused, self._refused = self._refused, set()
        for table, _ in refused:
            self._counts[table].written -= 1
            self._counts[table].rejected += 1

"""The parts of a job once planning has bound them to the source's tables."""

import attrs

from rowmill.contracts.context import Context
from rowmill.contracts.destination import Load
from rowmill.contracts.guard import Watch
from rowmill.contracts.lineage import BoundStep
from rowmill.job.model import JobOutput, JobStep, Part


@attrs.frozen(eq=False)
class PlannedStep(BoundStep):
    """A step that is bound to one table, with its entry in the job and its context."""

    part: JobStep
    context: Context
    """Shared by all the tables that the step applies to."""


@attrs.frozen(eq=False)
class BoundOutput:
    """An output that has accepted its tables."""

    part: JobOutput
    load: Load
    context: Context
    tables: frozenset[str]


@attrs.frozen(eq=False)
class BoundGuard:
    part: Part
    watch: Watch
    context: Context

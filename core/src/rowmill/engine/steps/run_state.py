"""What changes while a planned job runs. The plan itself does not."""

from collections import Counter, defaultdict

from rowmill.contracts.context import Context
from rowmill.data.batch import Batch
from rowmill.engine.bound import PlannedStep
from rowmill.engine.reporting.diagnostics import Diagnostics
from rowmill.engine.reporting.events import Listener
from rowmill.engine.reporting.report import Counts
from rowmill.engine.steps.bad_rows import BadRows
from rowmill.job.model import Job, Part

_SAMPLE_ROWS = 20


class RunState:
    """Counts and bad rows since the job was planned. A worker's are added to the run's."""

    def __init__(self, job: Job, diagnostics: Diagnostics, emit: Listener) -> None:
        self.counts: defaultdict[str, Counts] = defaultdict(Counts)
        """By table."""
        self.bad_rows = BadRows(job, self.counts, diagnostics, emit)
        self.rows_seen: Counter[PlannedStep] = Counter()
        """How many good rows each step got. A rule can fail to match only if there were rows."""
        self.samples: dict[PlannedStep, Batch] = {}
        """Each step's first rows, to suggest a similar name when a rule matches nothing."""
        self.workers = Context(job=job.name, directory=job.directory)
        """The summary's counts and notes about workers."""
        self.stuck: Part | None = None
        """An output that was abandoned in the middle of a write. Closing it would hang too."""

    def see(self, bound: PlannedStep, batch: Batch) -> None:
        self.rows_seen[bound] += len(batch)
        if bound.step.rules and len(self.samples.get(bound, ())) < _SAMPLE_ROWS:
            self.samples[bound] = batch.head(_SAMPLE_ROWS)

"""The contract of a destination: plan, stage in parts, then commit once."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from rowmill.components.context import Context
from rowmill.components.source import Source
from rowmill.data.batch import Batch
from rowmill.data.schema import Schema
from rowmill.errors import JobError


class Start(StrEnum):
    """How a round's rows relate to those that the job wrote before."""

    FULL = "full"
    """The source does not resume: these are all its rows, as in every run."""
    FIRST = "first"
    """These are all its rows so far, and later rounds will bring only what is new."""
    RESET = "reset"
    """As FIRST, but the user asked that the job's earlier rows be replaced, whatever the mode."""
    RESUME = "resume"
    """These rows are new or changed since the checkpoint. The earlier ones must stay."""


class CheckpointHome(ABC):
    """Keeps a job's checkpoint, an opaque text, with the rows that it describes."""

    @abstractmethod
    def read(self) -> str | None:
        """Return the committed checkpoint, if there is one and its rows are still there."""

    @abstractmethod
    def write(self, text: str) -> None:
        """Store a checkpoint at once, outside any round, and change no row."""

    @abstractmethod
    def stage(self, text: str) -> None:
        """Have the commit that follows publish this with the rows."""


class Writer(ABC):
    """Writes what one partition gives for one table. One thread makes all its calls."""

    @abstractmethod
    def write(self, batch: Batch) -> None:
        """Write a batch, which is never empty, in whichever form it has."""

    def finish(self) -> Any:
        """Make the part durable and return a picklable receipt for the commit."""
        return None

    def abort(self) -> None:
        """Release what is open. It must not raise."""
        return


class Load(ABC):
    """One run's write to one destination.

    A round is `begin`, the writers, and `commit` or `abort`. A change stream has many rounds.
    """

    staged = True
    """Whether rows stay invisible until `commit`. If not, they are visible once written."""

    writes_elsewhere = False
    """Whether workers can write with pickled copies. A part may then be begun more than once,
    even at the same time, and `commit` must publish just the one whose receipt it gets."""

    gains_from_workers = False
    """Whether several workers write faster than one, the commit included."""

    shared_paths: Collection[Path] = ()
    """The files that `begin` has made, which every worker must see."""

    forgets = False
    """Whether rows go by themselves, as by expiring, so that an update must bring a whole one."""

    accepts_changes = False
    """Whether it obeys `Batch.marks`."""

    repeatable = False
    """For a load that is not staged: whether writing the same rows again does no harm."""

    is_behind = False
    """After `start`: whether the next round must commit even without rows, as to alter a table."""

    checkpoints: CheckpointHome | None = None
    """Without one, checkpoints are kept beside the job, and a crash may deliver rows twice."""

    locations: Collection[str] = ()
    """What it writes, as in `Reader.locations`: resolved paths, or URLs without secrets."""

    def key_fields(self, schema: Schema) -> Collection[str] | None:
        """Name the fields that it needs to find a deleted row again; None if it may be any."""
        return schema.key

    def start(self, start: Start, *, reconciles: bool) -> None:
        """Accept how the coming rounds relate to earlier rows, or raise JobError. Write nothing.

        If the source `reconciles`, a commit removes the rows that were neither written nor
        marked as present in its round.
        """
        if start is not Start.FULL:
            raise JobError("it cannot take an incremental load; choose another destination")

    def merges(self, schema: Schema) -> bool:
        """Say whether a row that comes again in a later round takes the earlier one's place."""
        return self.repeatable and not self.staged

    def leftovers(self, schema: Schema) -> str | None:
        """After a `start` other than RESUME: say which of the job's earlier rows would stay.

        Return None if the commit replaces them all, or there are none. Otherwise name them and
        the way to remove them. A job with a new protecting rule stops at that, as they are raw.
        """
        return None

    def explain(self, batch: Batch, context: Context) -> Sequence[tuple[str, str]]:
        """Say what writing one row or change would do, as labels and texts. Write nothing."""
        return ()

    def recover(self) -> None:
        """Finish or remove what a killed run left. A run that resumes calls this first, once."""
        return

    def begin(self) -> None:
        """Prepare for writers. Nothing new may be created before this call."""
        return

    @abstractmethod
    def writer(self, schema: Schema, part: int, context: Context) -> Writer:
        """Start a part. Part numbers rise in the order of the source's partitions."""

    def check_worker(self) -> None:
        """In a copy, before it writes: raise JobError if it would reach another store."""
        return

    def collect(self, receipt: Any) -> Any:
        """See each worker's receipt as it comes, in order, and return what `commit` needs."""
        return receipt

    def commit(self, receipts: Sequence[Any], context: Context) -> None:
        """Publish the finished parts, in order. A table that got no rows has no receipt."""
        return

    def abort(self) -> None:
        """Remove whatever was staged and not published. It must not raise."""
        return

    def abandon(self) -> None:
        """After Ctrl-C, in place of `abort` and `close`: tell a writer that is busy to give up."""
        return

    def close(self) -> None:
        """Release connections, whether or not any round began."""
        return


class Destination(ABC):
    """Where rows go. A subclass is a `@component` whose fields are its options."""

    @property
    def writes_stdout(self) -> bool:
        return False

    @classmethod
    def in_dataset(cls, dataset: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the options that put the tables in a pipeline's `dataset_name`."""
        raise JobError("this destination has no datasets; leave out 'dataset_name'")

    @abstractmethod
    def plan(self, schemas: Sequence[Schema], context: Context) -> Load:
        """Accept the transformed tables or raise JobError, writing nothing."""

    def read_back(self, schemas: Sequence[Schema]) -> Sequence[Source]:
        """Return sources that give all that it holds of these tables, or raise JobError."""
        raise JobError("this destination does not say how it is read back")

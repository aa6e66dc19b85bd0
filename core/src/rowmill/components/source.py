"""The contract of a source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import attrs

from rowmill.components.context import Context
from rowmill.data.batch import Batch
from rowmill.data.schema import Schema
from rowmill.errors import JobError


@attrs.frozen(kw_only=True)
class Demand:
    """What the plan needs from a source."""

    full_images: frozenset[str] = frozenset()
    """Tables whose changes must come with the whole old row and no unchanged fields left out."""
    whole_updates: frozenset[str] = frozenset()
    """Tables whose updates should leave no field out, since an output may lack the old row."""
    reread: frozenset[str] = frozenset()
    """Tables to read whole in this pass, whatever `since` says. See `Reader.rereads`."""
    limit: int | None = None
    """Only this many rows of each table are wanted at first, so small batches are better."""
    since: Any = attrs.field(default=None, repr=False)
    """The position that the outputs have, from an earlier `Reader.position`; None for all rows."""
    shares_end: bool = False
    """The round has several passes, each with its own `since`. All must end at one position."""
    follow: bool = False
    """The run does not end, so a round may wait about a second for rows."""
    protects: Callable[[str, str], bool] = lambda _table, _field: False
    """Whether a step protects a table's field. A position must not reveal such a field's values."""
    protects_path: Callable[[str, Sequence[str]], bool] = lambda _table, _path: False
    """The same for one plain value in a document, by the field names that lead to it."""
    merges: Callable[[str], bool] = lambda _table: False
    """Whether every output of a table can take a row again without doubling it."""
    repeats: bool = False
    """After a crash, an output may get changes again that it has applied already."""
    secret: bytes | None = attrs.field(default=None, repr=False)
    """A key for digests in a position, made from the job's keys. None if the job has no key."""


class Next(Enum):
    """What follows a round."""

    END = auto()
    ROUND = auto()
    """Another round with this reader."""
    REOPEN = auto()
    """Another round, once the job is planned again, since a table's columns have changed."""


class Split(NamedTuple):
    """A reading in pieces, which other processes can do in any order."""

    source: "Source"
    """It pickles, and opens a reader of the same rows, with the same schemas."""
    partitions: Sequence[tuple[Any, int]]
    """What that reader takes, in the order of the rows, each with about its size in bytes."""
    reordered: Collection[str] = ()
    """The tables whose rows then come in another order than from one reader."""


class Reader(ABC):
    """An open source. All its methods are called from the thread that opened it.

    A round of a run is: `partitions`, `read` of each, `position`, the commit, and `acknowledge`.
    Where outputs stand at different positions, `partitions` is called once for each, and then
    each of these passes is read and asked for its position in turn.
    """

    schemas: Sequence[Schema]
    """The selected tables, each with a name of its own. Every batch carries one of these."""

    yields_changes = False
    """Whether batches may hold updates and deletes."""

    resumes = False
    """Whether it has a `position`, and reads only what came after `Demand.since`."""

    rereads = False
    """Whether it obeys `Demand.reread`. If it yields changes, it sends a truncation first."""

    reconciles = False
    """Whether each round also yields the key of every row that exists, as `Op.PRESENT`."""

    repeatable = False
    """Whether opening the source again gives its rows again, which stdin would not."""

    locations: Collection[str] = ()
    """The files and tables that it reads, so that no output overwrites one."""

    def would_read(self, location: str) -> bool:
        """Say whether a later run would read what an output puts there, as a glob may."""
        return False

    def omitted_fields(self, schema: Schema) -> Collection[str]:
        """Name the fields that an update may leave out as unchanged, unless images are full."""
        return ()

    def partitions(self, demand: Demand) -> Iterable[Any]:
        """Split the work into picklable pieces, or raise JobError if the demand cannot be met.

        The default is one piece for each table: its schema.
        """
        return self.schemas

    @abstractmethod
    def read(self, partition: Any) -> Iterator[Batch]:
        """Yield a partition's rows in batches near BATCH_ROWS or BATCH_BYTES, whichever is less."""

    def estimate_bytes(self, partitions: Sequence[Any]) -> int | None:
        """Guess cheaply how large these partitions are, which says what workers are worth."""
        return None

    def split(self, partitions: Sequence[Any], size: int) -> Split:
        """Cut partitions to about `size` bytes, for workers to read in place of this reader.

        This one stays open until they are done, and is then asked for its `position`.
        """
        raise JobError("only one process can read it")

    def begin(self) -> Any:
        """Create what reading needs in the server. Only a real run calls this, once, before `read`.

        It may return a position, which outputs that have none store before any row is written.
        """
        return None

    def position(self) -> Any:
        """Return where the pass that was just read ended, as plain JSON values with a version."""
        return None

    def acknowledge(self) -> Next:
        """Learn that every output has committed the round, and say what follows."""
        return Next.END

    def describe(self, position: Any) -> Mapping[str, str]:
        """Explain a stored position to the user, as labels and texts."""
        return {}

    def recall(self, position: Any) -> None:
        """Learn an output's position before `reset`, for the names of what `begin` created."""
        return

    def reset(self, *, drop: bool) -> None:
        """Learn that the next run starts over. With `drop`, remove all that `begin` created."""
        return

    def estimate_rows(self) -> int | None:
        """Guess the number of rows cheaply, for the progress bar. It may be asked repeatedly."""
        return None

    def close(self) -> None:
        """Release connections and files."""
        return


class Source(ABC):
    """Where rows come from. A subclass is a `@component` whose fields are its options."""

    runs_user_code = False
    """Whether errors raised while reading may come from a user's function."""

    @abstractmethod
    def open(self, context: Context) -> Reader:
        """Connect and learn the schemas, changing nothing."""

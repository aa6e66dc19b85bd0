"""The contract of a transform, in its most general shape: batch to batch."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

from rowmill.components.context import Context
from rowmill.data.batch import Batch
from rowmill.data.schema import Schema


class Match(IntEnum):
    """What planning knows about a rule in one table."""

    ABSENT = 0
    POSSIBLE = 1
    """Only rows can tell. It matches by `context.found`, or a count above zero under its name."""
    FOUND = 2


class Step(ABC):
    """A transform bound to one table. The defaults describe a step that may do anything."""

    schema: Schema
    """The schema of every batch that it returns."""

    rules: Mapping[str, Match] = MappingProxyType({})
    """The user's field rules. One that matches in no table is an error."""

    reads: frozenset[str] | None = None
    """The top-level fields that it needs; None for any."""

    writes: frozenset[str] | None = None
    """The top-level fields that it sets or removes; None for any, or if it multiplies rows."""

    fieldwise = False
    """Whether it treats each field apart and keeps every row, so that partial rows can pass."""

    filters = False
    """Whether it may leave rows out. A step that may read any field need not say so."""

    copies_key = False
    """Whether the key's values pass unchanged, if under other names, so keys need not run it."""

    volatile = False
    """Whether the same row may give another result later, as with a lookup or the clock."""

    holds_rows = False
    """Whether it keeps rows back until `finish`."""

    veto: str | None = None
    """The option by which `finish` may fail the run. Planning then demands staged outputs."""

    locations_read: Collection[str] = ()
    """The files and tables that it reads, as in `Reader.locations`."""

    locations_written: Collection[str] = ()
    """The files that it writes, which nothing else may read or write."""

    @cached_property
    def saves(self) -> frozenset[str] | None:
        """The fields whose values it puts on disk; None for any. No later step may protect them."""
        return None if self.holds_rows else frozenset()

    @property
    def needs_whole_input(self) -> bool:
        """Whether it must see all of a table's rows, so that workers cannot share them."""
        return bool(self.holds_rows or self.veto or self.locations_written)

    @abstractmethod
    def apply(self, batch: Batch) -> Batch:
        """Transform a batch that is not empty.

        If this raises, the engine calls it again on parts of the batch to find the bad rows, so
        count only once nothing can fail. A RunError or JobError ends the run as it is.
        """

    def finish(self) -> Iterable[Batch]:
        """Give up the rows that were held back."""
        return ()

    def follow(self, name: str) -> tuple[str, ...]:
        """Return the names that a top-level field's value has after this step."""
        return (name,)

    def keeps_distinct(self, name: str) -> bool:
        """Say whether rows that differ in a field still do in the first that `follow` names."""
        return self.fieldwise or self.writes is not None

    def touches(self, name: str) -> bool:
        """Say whether it may replace or remove a top-level field, or something inside it."""
        return self.writes is None or name in self.writes

    def reaches(self, path: Sequence[str]) -> bool:
        """Say whether it may replace or remove the plain value at a path of field names."""
        return self.touches(path[0])

    def covers(self, path: Sequence[str]) -> bool:
        """For a protecting step: say whether it is sure to replace or remove all at this path."""
        return not self.follow(path[0])

    def close(self) -> None:
        """Release connections and files, whether or not the run succeeded."""
        return


class Transform(ABC):
    """Changes rows. A subclass is a `@component` whose fields are its options."""

    protects = False
    """Whether the fields that it selects hold values that must not get out."""

    runs_user_code = False

    stateless = False
    """Whether no result depends on earlier rows. Only then may it get workers unasked."""

    @abstractmethod
    def bind(self, schema: Schema, context: Context) -> Step:
        """Fit the transform to a table, or raise JobError."""

    def depends_on(self, directory: Path) -> object:
        """Return what decides its results besides its options, such as a function that they name.

        A resuming job stops when that has changed since its checkpoint.
        """
        return None

"""The contract of a key builder: the name under which a destination keeps each row."""

from abc import ABC, abstractmethod

import polars as pl

from rowmill.data.batch import Batch
from rowmill.data.schema import Schema


class Keys(ABC):
    """A key builder bound to one transformed table."""

    reads: frozenset[str] | None = None
    """The top-level fields that a key is made from; None for any."""

    volatile = False
    """Whether the same row may get another key later, so that its old key cannot be found."""

    shape: tuple[str, str] | None = None
    """The prefix of its keys, and a regular expression for the rest.

    Set it only if no other table or program builds keys that match.
    """

    outline: tuple[str, str] | None = None
    """Like `shape`, but other tables or programs may build matching keys too."""

    @abstractmethod
    def build(self, batch: Batch) -> pl.Series:
        """Return each row's key as text, never null. Raise BadRowError if a row has none."""

    def close(self) -> None:
        """Release connections and files."""
        return


class KeyBuilder(ABC):
    """Builds destination keys. A subclass is a `@component` whose fields are its options."""

    @abstractmethod
    def bind(self, schema: Schema) -> Keys:
        """Bind it to a table, or raise JobError."""

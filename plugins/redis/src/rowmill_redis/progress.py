"""What the writers of one output have done so far."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import attrs
import polars as pl

from rowmill.toolkit import FieldPath
from rowmill_redis.duplicates import DuplicateDetector
from rowmill_redis.layouts import Layout, Place

_SAMPLES, _SAMPLE_ROWS = 8, 200


class Sample(NamedTuple):
    """Some rows that were written together, and that nothing should remove during the round."""

    layout: Layout
    places: Sequence[Place]


class Receipt(NamedTuple):
    """What a worker reports to the coordinator after it has written one part."""

    table: str
    scope: str
    seen: pl.Series
    marks: list[pl.Series]
    seen_fields: set[FieldPath]
    samples: list[Sample]


@attrs.define
class WriteProgress:
    written: int = 0
    seen: dict[str, DuplicateDetector] = attrs.field(factory=dict)
    seen_tables: set[str] = attrs.field(factory=set)
    samples: list[Sample] = attrs.field(factory=list)
    """Samples of a load's first writes, which Redis would evict first."""
    takes_samples: bool = False
    in_worker: bool = False
    """Whether this copy is in a worker, which reports the places that it wrote."""

    def begin(self, *, takes_samples: bool) -> None:
        """Start a round. A row that an earlier round wrote is not a duplicate."""
        self.seen, self.seen_tables, self.samples = {}, set(), []
        self.takes_samples = takes_samples

    def for_worker(self) -> "WriteProgress":
        return WriteProgress(takes_samples=self.takes_samples, in_worker=True)

    @property
    def wants_sample(self) -> bool:
        return self.takes_samples and len(self.samples) < _SAMPLES

    def sample(self, layout: Layout, places: Iterable[Place]) -> None:
        if self.wants_sample and (first := list(islice(places, _SAMPLE_ROWS))):
            self.samples.append(Sample(layout, first))

    def forget(self, places: Iterable[Place]) -> None:
        """Take rows out of the samples, since the load itself has removed them."""
        if self.samples and (gone := set(places)):
            self.samples = [
                Sample(layout, [place for place in kept if place not in gone])
                for layout, kept in self.samples
            ]

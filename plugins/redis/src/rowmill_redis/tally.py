"""What the writers of one output have done so far."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import attrs
import polars as pl

from rowmill_redis.layouts import Layout, Path, Place
from rowmill_redis.seen import Seen

_SAMPLES, _SAMPLE_ROWS = 8, 200


class Sample(NamedTuple):
    """Some rows that were written together, and that nothing should remove during the round."""

    layout: Layout
    places: Sequence[Place]


class Receipt(NamedTuple):
    """What a worker has learned of one part."""

    table: str
    scope: str
    seen: pl.Series
    marks: list[pl.Series]
    met: set[Path]
    samples: list[Sample]


@attrs.define
class Tally:
    written: int = 0
    seen: dict[str, Seen] = attrs.field(factory=dict)
    seen_tables: set[str] = attrs.field(factory=set)
    samples: list[Sample] = attrs.field(factory=list)
    """From a load's first writes, which are the first to be evicted."""
    takes_samples: bool = False
    is_workers: bool = False
    """Whether it is a worker's, which hands the places that it has seen to the run."""

    def begin(self, *, takes_samples: bool) -> None:
        """A later round may well bring a row again."""
        self.seen, self.seen_tables, self.samples = {}, set(), []
        self.takes_samples = takes_samples

    def for_worker(self) -> "Tally":
        return Tally(takes_samples=self.takes_samples, is_workers=True)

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

"""A source that resumes, for testing where its rounds go."""

from collections.abc import Callable

import attrs

import rowmill
from rowmill import Batch, Field, Schema, Type
from rowmill.toolkit import Next

NUMBERS = Schema("t", [Field("n", Type.INTEGER)], key=("n",))


@attrs.frozen
class Numbers(rowmill.Source):
    """The numbers below `end`, at most `round_rows` in a round."""

    end: int
    round_rows: int = 100
    reconciles: bool = False
    meanwhile: Callable = lambda: None
    """Called when the checkpoint has been read, and nothing is written yet."""

    def open(self, context):
        return _Reader(self)


class _Reader(rowmill.Reader):
    resumes = True
    schemas = (NUMBERS,)

    def __init__(self, source):
        self.source = source
        self.reconciles = source.reconciles

    def partitions(self, demand):
        self.source.meanwhile()
        first = demand.since or 0
        return [range(first, min(self.source.end, first + self.source.round_rows))]

    def read(self, partition):
        self.at = partition.stop
        yield Batch.from_documents(NUMBERS, [{"n": n} for n in partition])

    def position(self):
        return self.at

    def acknowledge(self):
        return Next.ROUND if self.at < self.source.end else Next.END

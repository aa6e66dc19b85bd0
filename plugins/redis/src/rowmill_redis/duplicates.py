"""Noticing that two rows of a run are written to the same place."""

from typing import Final

import polars as pl

REMEMBERED: Final = 5_000_000
"""How many places are remembered, at 8 bytes each.

A later place is compared only with these and with its own batch.
"""


class DuplicateDetector:
    """The 64-bit digests of the places written, in sorted runs of decreasing length."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._runs: list[pl.Series] = []
        self._recent: list[pl.Series] = []
        self._count = 0

    def repeats(self, places: pl.Series, *, may_exist: bool = True) -> pl.Series:
        """Remember these places, and say of each whether it came before."""
        return self.repeated_digests(places.hash().alias("digest"), may_exist=may_exist)

    def digests(self) -> pl.Series:
        return pl.concat([pl.Series("digest", dtype=pl.UInt64), *self._runs, *self._recent])

    def repeated_digests(self, digests: pl.Series, *, may_exist: bool = True) -> pl.Series:
        repeated = ~digests.is_first_distinct()
        if may_exist:
            self._sort_recent()
            for run in self._runs:
                nearest = run.search_sorted(digests).clip(upper_bound=len(run) - 1)
                repeated |= run.gather(nearest) == digests
        if self._count < REMEMBERED and len(digests):
            self._recent.append(digests)
            self._count += len(digests)
        return repeated

    def _sort_recent(self) -> None:
        if parts := self._recent:
            while self._runs and len(self._runs[-1]) <= 2 * sum(map(len, parts)):
                parts.append(self._runs.pop())
            self._runs.append(pl.concat(parts).sort())
            self._recent = []

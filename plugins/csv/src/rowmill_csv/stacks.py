"""Concatenating similar columns, so that one Polars call handles them all.

Each call has a fixed cost, which in a wide table is many times that of the work itself.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

import polars as pl

_Kind = TypeVar("_Kind", bound=Hashable)


def stacks(
    columns: Sequence[pl.Series], kinds: Mapping[int, _Kind]
) -> Iterator[tuple[_Kind, list[int], pl.Series]]:
    """Yield each kind, the indexes that have it, and those columns end to end."""
    groups = defaultdict(list)
    for index, kind in kinds.items():
        groups[kind].append(index)
    for kind, indexes in groups.items():
        yield kind, indexes, pl.concat([columns[index] for index in indexes])


def converted(
    columns: Sequence[pl.Series],
    kinds: Mapping[int, _Kind],
    convert: Callable[[_Kind, pl.Series], pl.Series],
) -> list[pl.Series]:
    """Convert the values of the columns that have a kind, and keep the others."""
    result = list(columns)
    for kind, indexes, stack in stacks(columns, kinds):
        values, start = convert(kind, stack), 0
        for index in indexes:
            result[index] = values.slice(start, len(columns[index]))
            start += len(columns[index])
    return result

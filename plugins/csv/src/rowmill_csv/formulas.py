"""Keeping text from being run by a spreadsheet."""

from collections.abc import Collection, Sequence
from typing import Final

import polars as pl

from rowmill_csv.stacks import converted

# Text that only looks escaped is escaped too, so that undoing it is exact.
_FORMULA: Final = r"(?:['\s]*[-=+@＝＋－＠]|'*[\t\r])"


def escaped(columns: Sequence[pl.Series], indexes: Collection[int]) -> tuple[list[pl.Series], int]:
    """Put an apostrophe before each value that a spreadsheet would run, and count them.

    Only the columns at `indexes` are searched.
    """
    risky = converted(
        columns,
        dict.fromkeys(indexes, f"^{_FORMULA}"),
        lambda pattern, texts: texts.str.contains(pattern).fill_null(False),
    )
    result, total = list(columns), 0
    for index in indexes:
        if count := int(risky[index].sum()):
            result[index] = ("'" + columns[index]).zip_with(risky[index], columns[index])
            total += count
    return result, total


def unescaped(texts: pl.Series) -> pl.Series:
    return texts.str.replace(f"^'({_FORMULA})", "${1}")

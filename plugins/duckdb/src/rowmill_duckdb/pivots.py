"""Checks on a pivot, whose columns only the rows decide."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import duckdb

from rowmill import RunError

_LISTED: Final = "\nIN (NULL) "
_AFTER_ON: Final = (",", ")", ";", "USING", "GROUP", "ORDER", "LIMIT")
_PIVOT_STATES: Final[dict[tuple[str | None, str], str]] = {
    (None, "PIVOT"): "pivot",
    (None, "PIVOT_WIDER"): "pivot",
    ("pivot", "ON"): "on",
    ("on", "IN"): "listed",
}


def with_listed_values(text: str) -> str:
    """Give each PIVOT's `ON` one listed value, so that it can be planned like any query."""
    encoded = text.encode()
    starts = [at for at, _ in duckdb.tokenize(text)]
    # For each open bracket, this holds the clause of the PIVOT that is being read.
    states: list[str | None] = [None]
    parts = []
    for start, end in pairwise([*starts, len(encoded)]):
        token = encoded[start:end].decode()
        word = re.split(r"(?<=.)\b|(?<=\W)", token, maxsplit=1)[0].upper()
        if states[-1] in ("on", "listed") and word in _AFTER_ON:
            parts.append(_LISTED if states[-1] == "on" else "")
            states[-1] = "on" if word == "," else None
        if word in ("(", "["):
            states.append(None)
        elif word in (")", "]"):
            states.pop()
        else:
            states[-1] = _PIVOT_STATES.get((states[-1], word), states[-1])
        parts.append(token)
    return "".join(parts) + (_LISTED if states[-1] == "on" else "")


def refuse_renamed(names: Sequence[str]) -> None:
    """Refuse pivot values such as `Fig` and `fig`, whose columns DuckDB names Fig and fig_1."""
    spellings = {name.lower(): name for name in names}
    for name in names:
        stem, _, number = name.rpartition("_")
        if number.isdigit() and spellings.get(stem.lower(), stem) != stem:
            raise RunError(
                "the pivot's values differ in letter case alone, which SQL's column names "
                "cannot; pivot on lower(...)"
            )

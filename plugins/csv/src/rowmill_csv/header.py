"""Finding the header among the first rows of a file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile
from typing import Final, NamedTuple

import attrs

from rowmill import RunError

SAMPLE_ROWS: Final = 200
"""How many rows at the start of a file are searched for the header."""
_MOST_COLUMNS: Final = 16_384
_NUMBER: Final = re.compile(r"\s*[-+]?[0-9][0-9.,:/-]*\s*")
_EMAIL: Final = re.compile(r"\w@\w+\.\w")
_UNIT: Final = re.compile(
    r"(?i)(?!\s*(n/?a|nan|null|none|-?inf.*|[-.?]+|#.+)\s*$)[^\d@]{1,40}[23]?[)\]]?"
)


class Record(NamedTuple):
    """One row's cells. None is an empty cell, and "" is text that is empty."""

    line: int
    cells: Sequence[str | None]

    @property
    def filled(self) -> dict[int, str]:
        return {at: cell for at, cell in enumerate(self.cells) if cell and not cell.isspace()}


@attrs.frozen
class Header:
    """The names of a file's columns, and where its data starts."""

    names: dict[int, str] = attrs.field(factory=dict)
    """The names by position. A column with neither a name nor values is left out."""
    width: int = 0
    line: int = 0
    rows: int = 0
    """How many records of the sample lie above the data."""
    has_trailing_separator: bool = False
    """Whether the rows end in a separator that the header lacks."""


def usual_width(records: Sequence[Record]) -> tuple[int, int]:
    """Return how many rows have the commonest number of cells above one, and that number."""
    widths = Counter(len(each.cells) for each in records if len(each.cells) > 1 and each.filled)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def is_one_column(sample: Sequence[Record]) -> bool:
    """Whether the file has one column, as opposed to one-cell titles above a wider table."""
    widths = [len(record.cells) for record in sample if record.filled]
    table = list(dropwhile(lambda width: width == 1, widths))
    return widths[:1] == [1] and (len(table) < 2 or 2 * table.count(1) >= len(table))


def header_index(sample: Sequence[Record], name: str) -> int:
    """Return the header's index, skipping titles. Raise RunError if it is ambiguous."""
    rows = [index for index, record in enumerate(sample) if record.filled]
    usual = 1 if is_one_column(sample) else usual_width(sample)[1]
    width = len({at for record in sample if len(record.cells) == usual for at in record.filled})
    fullest = max(rows, key=lambda index: min(len(sample[index].filled), width))
    for index in rows:
        record = sample[index]
        filled = len(record.filled)
        if index == fullest or (2 * filled >= width and not _is_names(sample[fullest])):
            break
        is_apart = not all(each.filled for each in sample[index:fullest])
        if 2 * filled < width or _is_title(record) or (is_apart and 2 * filled == width):
            continue
        if is_apart or filled == 1 or filled < width - 1:
            raise _ambiguous_line(record, name, "a title or the header")
        # This is a header that lacks one name, as pandas writes for its index column.
        break
    if not _is_names(record):
        raise _ambiguous_line(record, name, "the header or a row of data")
    is_followed_by_gap = index + 1 not in rows and index < rows[-1]
    if width == 1 and is_followed_by_gap and " " in "".join(record.filled.values()).strip():
        raise _ambiguous_line(record, name, "a title or the header")
    return index


def named(record: Record, below: Sequence[Record], name: str) -> dict[int, str]:
    """Return the column names by position.

    A repeated name is an error, since a renamed column would escape the rule that protects it.
    """
    if len(record.cells) > _MOST_COLUMNS:
        raise RunError(f"{name} has more than the limit of {_MOST_COLUMNS:,} columns")
    used = {at for row in below for at in row.filled if at < len(record.cells)}
    names = {at: f"column_{at + 1}" for at in used}
    names |= {at: cell.strip().lstrip("\ufeff") for at, cell in record.filled.items()}
    for repeated, count in Counter(names.values()).items():
        if count > 1:
            places = " and ".join(str(at + 1) for at in sorted(names) if names[at] == repeated)
            raise RunError(
                f"{name}: the header repeats a name, in columns {places}; rename one, or give "
                "all names as 'columns' with 'header_line'"
            )
    return dict(sorted(names.items()))


def is_units(rows: Sequence[Record], null_values: Sequence[str]) -> bool:
    """Whether the first row looks like units: words above columns of numbers."""
    if len(rows) < 2:
        return False
    first, others = rows[0].filled, [row.filled for row in rows[1:]]
    if not all(_UNIT.fullmatch(cell) and cell not in null_values for cell in first.values()):
        return False
    columns = [[row[at] for row in others if at in row] for at in first]
    numeric = [bool(cells) and all(map(_NUMBER.fullmatch, cells)) for cells in columns]
    return all(numeric) or (any(numeric) and len(first) == len(rows[0].cells) and len(others) > 2)


def is_totals(row: Record) -> bool:
    label, *others = list(row.filled.values()) or [""]
    words = r"(grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|total général|totale|totaal"
    is_label = re.fullmatch(rf"(?i)\s*({words})\s*:?\s*", label) is not None
    return is_label and bool(others) and all(map(_NUMBER.fullmatch, others))


def _is_names(record: Record) -> bool:
    cells = list(record.filled.values())
    return not _NUMBER.fullmatch(cells[0]) and not any(map(_EMAIL.search, cells))


def _is_title(record: Record) -> bool:
    first, *others = record.filled.values()
    if first.startswith(("# ", "```")) or first.rstrip().endswith(":"):
        return True
    # A label and a number make a title, as in "Exported,2024-01-31".
    if others:
        return len(others) == 1 and _NUMBER.fullmatch(others[0]) is not None
    return len(first.split()) > 2


def _ambiguous_line(record: Record, name: str, choice: str) -> RunError:
    return RunError(
        f"{name}: line {record.line} may be {choice}; give the header's line as 'header_line', "
        "or, if there is no header, the names as 'columns'"
    )

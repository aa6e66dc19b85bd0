"""Reading the overrides file, and escaping CSV cells so that a spreadsheet keeps them as text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import rowmill
from rowmill import Context, JobError
from rowmill_fuzzy.matcher import Matcher
from rowmill_fuzzy.text import clean_whitespace, fold
from rowmill_lookup import InMemoryTable, keys_of

NO_MATCH: Final = "(none)"

# A spreadsheet would evaluate =1+1, and reformat 007, 1/2, Mar 1 and true.
_SPREADSHEET_WOULD_CHANGE: Final = re.compile(
    r"[\W\d]|[^\W\d]+\W*\d[\W\d]*$|(true|false)$", re.IGNORECASE
)


def escape(text: str) -> str:
    return f"'{text}" if _SPREADSHEET_WOULD_CHANGE.match(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _SPREADSHEET_WOULD_CHANGE.match(cell[1:]) else cell


def block_column(field: str) -> str:
    return f"block_{field}"


def read_sheet(path: Path, context: Context) -> InMemoryTable:
    rows = rowmill.read("csv", path=path, types={"*": "text"}, units_row="keep", totals_row="keep")
    return InMemoryTable.read(rows.job().source.component, path.name, context)


def read_overrides(table: InMemoryTable, blocks: Sequence[str], matcher: Matcher) -> None:
    """Give the matcher each row whose `match` is filled in."""
    if not len(table.rows):
        return
    columns = [table.find("match"), table.find("input")]
    if {fold(block_column(field)) for field in blocks} & set(map(fold, table.names)):
        columns += [table.find(block_column(field)) for field in blocks]
    by_cells = {tuple(map(clean_whitespace, block)): block for block in matcher.blocks}
    for index, cells in enumerate(keys_of(table.rows, columns)):
        name, text, *block = (unescape(clean_whitespace(cell or "")) for cell in cells)
        if not name:
            continue
        places = list(by_cells.values()) if not any(block) else [by_cells.get(tuple(block), ())]
        decision = None if fold(name) == NO_MATCH else name
        problem = None
        if decision and all(matcher.find_name(name, place) is None for place in places):
            problem = f"its match is not in the reference; correct it, or write {NO_MATCH}"
        key = (text, *block) if any(block) else (text,)
        if fold(matcher.overrides.setdefault(key, decision) or "") != fold(decision or ""):
            problem = "an earlier row gives this input another match; remove one"
        if not text:
            problem = "it has a match but no input; fill that in, or remove the row"
        if problem:
            raise JobError(f"{table.label} ({table.locate(index)}): {problem}")

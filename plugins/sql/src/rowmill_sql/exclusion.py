"""The `exclude` option, which leaves out some of the tables that `tables` selects."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Final

from rowmill import JobError, did_you_mean
from rowmill_sql.catalog import SqlTable

_SHORT_PATTERN: Final = 4
"""In a pattern this short, a missing or different letter makes another word, not a typo."""


def check_entries(exclude: Collection[str], tables: Collection[str]) -> None:
    """Raise JobError if the option `exclude` has an empty entry, or is given without `tables`."""
    if exclude and not tables:
        raise JobError("'exclude' leaves out some of 'tables'; give those, or remove it")
    if not all(entry.strip() for entry in exclude):
        raise JobError("'exclude' has an empty entry; fill it in or remove it")


def matching(entry: str, tables: Collection[SqlTable]) -> list[SqlTable]:
    """Return the tables that a name or pattern stands for, with or without their schema."""
    if exact := [table for table in tables if entry in _spellings(table)]:
        return exact
    pattern = entry.casefold().replace("[", "[[]")
    return [t for t in tables if any(fnmatchcase(s.casefold(), pattern) for s in _spellings(t))]


def without_excluded(
    selected: dict[str, SqlTable], exclude: Collection[str], listed: Collection[SqlTable]
) -> dict[str, SqlTable]:
    """Leave tables out. A misspelt entry would let its table through, so it stops the job."""
    matches = {entry: matching(entry, listed) for entry in exclude}
    excluded = {table for tables in matches.values() for table in tables}
    kept = {name: table for name, table in selected.items() if table not in excluded}
    unmatched = (entry for entry, tables in matches.items() if not tables)
    if problems := [
        problem for entry in unmatched if (problem := _misspelling_problem(entry, kept))
    ]:
        raise JobError(*problems)
    if not kept:
        raise JobError("'exclude' leaves no table to read; narrow it")
    return kept


def _misspelling_problem(entry: str, kept: dict[str, SqlTable]) -> str | None:
    if "*" not in entry and "?" not in entry:
        hint = did_you_mean(entry, kept) or "; correct or remove it"
        return (
            f"'exclude' names {entry!r}, which is not among the tables{hint} "
            f"(for a table that comes and goes, write {entry + '*'!r})"
        )
    # A pattern may wait for tables that are yet to come, unless it just misses one that is read.
    for pattern in _misspellings(entry):
        if near := matching(pattern, kept.values()):
            return (
                f"{entry!r} in 'exclude' matches no table, but nearly matches {near[0].name}, "
                "which would be read; correct or remove it"
            )
    return None


def _misspellings(pattern: str) -> Iterator[str]:
    """Yield the patterns that are one typo away from this one."""
    is_short = sum(map(str.isalnum, pattern)) <= _SHORT_PATTERN
    for place, letter in enumerate(pattern):
        before, after = pattern[:place], pattern[place + 1 :]
        if (letter + after[:1]).isalnum():
            yield before + after[:1] + letter + after[1:]
        if place and letter != "*":
            yield f"{before}?{letter}{after}"
        if not is_short and letter != "*":
            yield from (before + after, f"{before}?{after}")


def _spellings(table: SqlTable) -> list[str]:
    return [table.name, f"{table.namespace}.{table.name}"] if table.namespace else [table.name]

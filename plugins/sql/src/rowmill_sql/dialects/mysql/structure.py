"""Reading a MySQL or MariaDB table's collations, counters, indexes and foreign keys."""

import re
from itertools import groupby
from typing import Any, Final

from rowmill.toolkit import ForeignKey, Index
from rowmill_sql.catalog import SqlTable, Structure
from rowmill_sql.dialects.mysql.catalog import FOREIGN_KEYS, INDEXES, MysqlCatalog

_COLUMNS: Final = """
SELECT column_name, column_type, collation_name, extra FROM information_schema.columns
WHERE table_schema = %s AND table_name = %s"""
_NEXT: Final = """
SELECT auto_increment FROM information_schema.tables WHERE table_schema = %s AND table_name = %s"""
_BITS: Final = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}


def integer_bounds(sql: str) -> tuple[int, int] | None:
    base, *size = re.split(r"\W+", sql)
    if base == "bit":
        return 0, 2 ** int(size[0] if size else 64) - 1
    if base == "year":
        return 0, 2155
    if not (bits := _BITS.get(base)):
        return None
    return (0, 2**bits - 1) if "unsigned" in size else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def structure(catalog: MysqlCatalog, table: SqlTable) -> Structure:
    place = [table.namespace, table.name]
    found = Structure({}, [], [])
    for name, sql, collation, extra in catalog.fetch(_COLUMNS, place):
        details: dict[str, Any] = {"collation": collation, "bounds": integer_bounds(sql)}
        if "auto_increment" in extra:
            details["next"] = int(catalog.fetch(_NEXT, place)[0][0] or 1)
        found.details[name] = details
    for (_, repeats), rows in groupby(catalog.fetch(INDEXES, place), lambda row: row[:2]):
        if None not in (names := tuple(row[2] for row in rows)):
            found.indexes.append(Index(names, not int(repeats)))
    for (_, home, parent), rows in groupby(catalog.fetch(FOREIGN_KEYS, place), lambda r: r[:3]):
        ours, theirs = zip(*(row[3:] for row in rows), strict=True)
        found.foreign_keys.append((home, ForeignKey(ours, parent, theirs)))
    return found


def addresses(catalog: MysqlCatalog, arguments: dict[str, Any]) -> list[str]:
    """Return two names for the server: its URL, and one that is the same under any URL."""
    [(host, port, folder)] = catalog.fetch("SELECT @@hostname, @@port, SHA2(@@datadir, 256)")
    return [
        f"mysql://{arguments['host']}:{arguments['port']}",
        f"mysql://(the server {host}:{port}, {folder[:8]})",
    ]

"""Cutting a table into ranges that each cost only their share of a scan."""

from itertools import pairwise
from typing import Final

from rowmill import Type
from rowmill_sql.dialects.postgres.catalog import Catalog
from rowmill_sql.selection import Selection
from rowmill_sql.session import Ranges

# Before version 14, each range of pages would scan the whole table.
_PAGES: Final = """
SELECT relkind IN ('r', 'p', 'm'),
    CASE WHEN relkind IN ('r', 'm') AND NOT relhassubclass AND has_table_privilege(oid, 'SELECT')
        AND current_setting('server_version_num')::int >= 140000
    THEN pg_relation_size(oid) / current_setting('block_size')::int END
FROM pg_catalog.pg_class WHERE oid = %s::regclass"""


def ranges(catalog: Catalog, selection: Selection, table: str, key: str, pieces: int) -> Ranges:
    [(is_stored, pages)] = catalog.fetch(_PAGES, [table])
    if pages:
        return Ranges(_between("ctid", [f"'({page},0)'" for page in _bounds(0, pages, pieces)]))
    fields = [selection.schema.by_name[name] for name in selection.key]
    if not (is_stored and fields and fields[0].type is Type.INTEGER and not fields[0].nullable):
        return Ranges()
    [(low, high)] = catalog.fetch(f"SELECT min({key}), max({key}) FROM {table}")
    bounds = [] if low is None else _bounds(low, high + 1, pieces)
    return Ranges(_between(key, list(map(str, bounds))), keeps_order=not bounds)


def _bounds(start: int, stop: int, pieces: int) -> list[int]:
    return sorted({start + (stop - start) * n // pieces for n in range(1, pieces)} - {start})


def _between(column: str, bounds: list[str]) -> list[str]:
    if not bounds:
        return []
    inner = (f"{column} >= {low} AND {column} < {high}" for low, high in pairwise(bounds))
    return [f"{column} < {bounds[0]}", *inner, f"{column} >= {bounds[-1]}"]

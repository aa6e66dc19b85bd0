"""PostgreSQL's open transactions. Every role sees their locks, though not always their age."""

from typing import Final

from psycopg2.errors import InsufficientPrivilege

from rowmill_sql.activity import Activity, Transaction
from rowmill_sql.dialects.postgres.catalog import Catalog

_OPEN: Final = """
SELECT virtualtransaction, max(extract(epoch FROM clock_timestamp() - xact_start))::float8,
    bool_or(mode = 'RowExclusiveLock')
FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
WHERE pid <> pg_backend_pid() AND datname = current_database() AND usesysid IS NOT NULL
    AND virtualtransaction NOT LIKE '%/0'
GROUP BY 1
UNION ALL
SELECT transaction::text, NULL, true FROM pg_catalog.pg_prepared_xacts
WHERE database = current_database()"""
_SERVER: Final = """
SELECT extract(epoch FROM localtimestamp)::float8, extract(epoch FROM now())::float8,
    pg_is_in_recovery()"""


def activity(catalog: Catalog) -> Activity:
    [(local, utc, is_standby)] = catalog.fetch(_SERVER)
    blind_spot = "a standby does not show the primary's transactions" if is_standby else None
    try:
        transactions = [Transaction(*row) for row in catalog.fetch(_OPEN)]
    except InsufficientPrivilege:
        transactions, blind_spot = [], "this user may not read pg_locks or pg_stat_activity"
    return Activity.at(local, utc, transactions, blind_spot=blind_spot)

"""Briefly locking out the writers of a busy MySQL server, to start a snapshot."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Final

import pymysql

from rowmill_sql import MysqlCatalog, mysql_connect, mysql_failure

MOST_TABLES: Final = 32
_WAIT_SECONDS: Final = 1
# A replica's idle workers show as queries that have run since their last event.
_SLOW_STATEMENTS: Final = """
SELECT 1 FROM information_schema.processlist WHERE command IN ('Query', 'Execute') AND time > 1
    AND NOT (user = 'system user' AND lower(state) LIKE '%waiting for%')"""


def possible_locks(catalog: MysqlCatalog, tables: Sequence[str]) -> Iterator[list[str]]:
    """Yield each way to keep commits from these tables, as one statement for each connection."""
    grants = " ".join(grant for (grant,) in catalog.fetch("SHOW GRANTS") if " ON *.* " in grant)
    # Even after its time is up, the global lock keeps all queries waiting for a slow statement.
    if re.search(r"\bPROCESS\b", grants) and not catalog.fetch(_SLOW_STATEMENTS):
        yield ["FLUSH TABLES WITH READ LOCK"]
    # One session that held a table and waited for the next could deadlock with a writer, whose
    # transaction the server would then roll back.
    if len(tables) <= MOST_TABLES:
        yield [f"LOCK TABLES {table} READ" for table in tables]


@contextmanager
def holding(arguments: dict[str, Any], locks: Sequence[str]) -> Iterator[bool]:
    """Yield whether it holds all the locks. It gives up if they are refused or slow to come."""
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(mysql_connect(arguments))) for _ in locks]
        for connection in connections:  # so that the server ends the lock of a frozen process
            connection.query(f"SET lock_wait_timeout = {_WAIT_SECONDS}, wait_timeout = 5")
        deadline = time.monotonic() + _WAIT_SECONDS
        has_all = all(
            time.monotonic() < deadline and _acquire(connection, lock)
            for connection, lock in zip(connections, locks, strict=True)
        )
        yield has_all
        for connection in connections if has_all else ():
            connection.query("UNLOCK TABLES")  # which fails if the lock was lost


def _acquire(connection: Any, lock: str) -> bool:
    try:
        MysqlCatalog(connection).fetch(lock)
    except pymysql.Error as error:
        if mysql_failure(error).is_transient:
            raise
        return False
    return True

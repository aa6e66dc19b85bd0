"""Asking the server about its log, and taking a snapshot at a known place in it."""

import re
import time
from functools import cached_property
from typing import Any, Final

import pymysql

from rowmill import Context, RunError, TransientError
from rowmill_cdc_mysql.locks import MOST_TABLES, holding, possible_locks
from rowmill_cdc_mysql.position import LogOffset
from rowmill_sql import Failure, MysqlSession, Request, find_tables

_SEARCH_SECONDS: Final = (2, 4, 8, 16)
"""The seconds to search for a moment without commits, before each attempt to take a lock."""
_LOCK_SECONDS: Final = 300
_DENIED, _LOCK_TIMEOUT = "1227", "1205"
_START: Final = "START TRANSACTION WITH CONSISTENT SNAPSHOT"
_ANONYMOUS: Final = "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'"


class RefusedError(RunError):
    def __init__(self, text: str, code: str) -> None:
        super().__init__(f"the server refused a request: {text}; run 'rowmill check'")
        self.is_denied = code == _DENIED


class Server(MysqlSession):
    """A session for questions about the server and its log, which stays open between snapshots."""

    def begin(self, request: Request) -> None:
        self.fetch(f"SET lock_wait_timeout = {_LOCK_SECONDS}")
        if self.catalog.is_mariadb:  # a snapshot lasts as long as its outputs need
            self.fetch("SET idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0")
        super().begin(request)

    def failure(self, error: Exception) -> Failure:
        found = super().failure(error)
        return found._replace(is_transient=True) if found.code == _LOCK_TIMEOUT else found

    def fetch(self, sql: str, parameters: Any = None) -> list[tuple[Any, ...]]:
        try:
            return self.catalog.fetch(sql, parameters)
        except pymysql.Error as error:
            cause = self.failure(error)
            if cause.is_outage:
                raise TransientError(f"the database was lost: {cause.text}; run again") from None
            raise RefusedError(cause.text, cause.code) from None

    @property
    def arguments(self) -> dict[str, Any]:
        return self._arguments

    @cached_property
    def variables(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.fetch("SHOW GLOBAL VARIABLES")}

    @cached_property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.variables["version"])[:3]))

    @property
    def identity(self) -> str:
        return self.variables.get("server_uuid") or f"server_id {self.variables['server_id']}"

    @property
    def _log_status_query(self) -> str:
        is_renamed = not self.catalog.is_mariadb and self.version >= (8, 2)
        return "SHOW BINARY LOG STATUS" if is_renamed else "SHOW MASTER STATUS"

    def log_status(self) -> tuple[Any, ...]:
        """Return the current file, its size, and the databases that are and are not logged."""
        rows = self.fetch(self._log_status_query)
        if not rows:
            raise RunError("the server's binary log is off; run 'rowmill check'")
        return rows[0][:4]

    def log_end(self) -> LogOffset:
        return LogOffset.of(*self.log_status()[:2])

    def bytes_after(self, place: LogOffset) -> int:
        ends = [LogOffset.of(*row[:2]) for row in self.fetch("SHOW BINARY LOGS")]
        return sum(end.offset for end in ends if end >= place) - place.offset


class Snapshot(Server):
    """A snapshot that, after `plan`, holds exactly the transactions logged before `place`."""

    place: LogOffset

    def __init__(self, url: str, context: Context, earliest: LogOffset | None) -> None:
        super().__init__(url, context)
        self._earliest = earliest

    def begin(self, request: Request) -> None:
        """MariaDB says where a snapshot lies. MySQL does not, so nothing may commit meanwhile."""
        super().begin(request)
        for seconds in _SEARCH_SECONDS:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                if self._settles_at(self._ask() if self.catalog.is_mariadb else self._at_rest()):
                    return
                time.sleep(0.002)
            if not self.catalog.is_mariadb and self._settles_at(self._under_lock(request)):
                return
        raise TransientError(
            f"commits left no moment for a snapshot in {sum(_SEARCH_SECONDS):g} s; run again when "
            "the server is quieter, or let the user hold them up for an instant: grant RELOAD and "
            f"PROCESS or, for up to {MOST_TABLES} tables, LOCK TABLES"
        )

    def _settles_at(self, place: LogOffset | None) -> bool:
        # A replica may be sent a transaction a moment before it shows in the tables.
        if place is None or (self._earliest and place < self._earliest):
            self.fetch("ROLLBACK")
            return False
        self.place = place
        return True

    def _ask(self) -> LogOffset:
        self.fetch(_START)
        status = dict(self.fetch("SHOW STATUS LIKE 'Binlog_snapshot_%'"))
        return LogOffset.of(status["Binlog_snapshot_file"], status["Binlog_snapshot_position"])

    def _at_rest(self) -> LogOffset | None:
        """Take the snapshot with no lock, and return its place if that is certain.

        A commit is logged first and shows later, and meanwhile it owns a GTID or counts as
        anonymous. So the snapshot holds all that is logged if no commit was under way just before
        it, and nothing more if the log has not grown since.
        """
        status = self._log_status_query
        [before], anonymous, [(owned,)], _, [after] = self._at_once(
            status, _ANONYMOUS, "SELECT @@global.gtid_owned", _START, status
        )
        is_committing = owned or [count for _, count in anonymous] != ["0"]
        return None if is_committing or before[:2] != after[:2] else LogOffset.of(*after[:2])

    def _at_once(self, *statements: str) -> list[Any]:
        """Run statements in one round trip, so that a short gap in commits suffices.

        Return their rows.
        """
        self.connection.allow_multiple_statements(allowed=True)
        with self.connection.cursor() as cursor:
            cursor.execute("; ".join(statements))
            results = [cursor.fetchall()]
            while cursor.nextset():
                results.append(cursor.fetchall())
        self.connection.allow_multiple_statements(allowed=False)
        return results

    def _under_lock(self, request: Request) -> LogOffset | None:
        tables = [*map(self.qualified, find_tables(request, self.list_tables).values())]
        for locks in possible_locks(self.catalog, tables):
            with holding(self.arguments, locks) as is_held:
                if is_held:
                    self.fetch(_START)
                    return self.log_end()
        return None

"""The ordinary connections: one for the catalog, and one for each snapshot."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final

import psycopg2

from rowmill import Context, RunError, TransientError
from rowmill_sql import (
    CONNECT_SECONDS,
    POSTGRES_SETTINGS,
    PostgresSession,
    Request,
    postgres_conninfo,
    postgres_failure,
)

SET_FOR_SESSION: Final = """
SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS wanted (name, value)
WHERE current_setting(name, true) IS NOT NULL"""
_SETTINGS: Final = POSTGRES_SETTINGS | {"idle_session_timeout": "0"}
LOCK_TIMEOUT: Final = "set a longer wait in 'url', as in ?options=-c%20lock_timeout%3D1h"
_LOCK_SECONDS: Final = 300
_BEHIND_MIGRATION: Final = "SET lock_timeout = '1s'"
_OWN_LOCK_SECONDS: Final = """
SELECT setting::float8 / 1000 FROM pg_catalog.pg_settings
WHERE name = 'lock_timeout' AND source = 'client' AND setting <> '0'"""
_LOCKED_OUT: Final = "55P03"
_NO_SUCH_SNAPSHOT: Final = ("22023", "42704")
_RUNNING: Final = "SELECT 1 FROM pg_catalog.pg_locks WHERE transactionid = %s::xid AND granted"
_VISIBLE_SECONDS: Final = 2
_CONFIRMED: Final = """
SELECT slot_name, (confirmed_flush_lsn - '0/0')::int8 FROM pg_catalog.pg_replication_slots"""


class Server:
    """The connection for catalog queries. Between calls it holds no transaction, and so no lock."""

    def __init__(self, url: str, context: Context) -> None:
        self._url, self._context = url, context
        self._has_snapshot = False
        self.session = PostgresSession(url, context)
        self.conninfo = postgres_conninfo(url, context.directory)
        self.version: int = self.session.connection.server_version
        self.quote = self.session.quote
        self.note = context.note
        self.socket: int = self.session.connection.fileno()
        timeout = self.session.connection.get_dsn_parameters().get("connect_timeout", "0")
        self.answer_seconds = max(int(timeout), 0) or CONNECT_SECONDS
        """How long a server that has nothing else to do may take to answer."""
        self.lock_seconds: float = _LOCK_SECONDS
        """How long to wait for other transactions.

        The role's own limit, meant for queries, is ignored.
        """
        if own := self.fetch(_OWN_LOCK_SECONDS):
            self.lock_seconds = own[0][0]
        self.settings = _SETTINGS | {"lock_timeout": f"{self.lock_seconds * 1000:.0f}"}
        self.fetch(SET_FOR_SESSION, [list(self.settings), list(self.settings.values())])
        self.confirmed_at_first: dict[str, int | None] = dict(self.fetch(_CONFIRMED))
        """Where each slot stood before any checkpoint was read."""

    def fetch(self, sql: str, parameters: Any = None, *, on_rows: bool = False) -> list[Any]:
        with self.translating(on_rows=on_rows):
            return self.session.catalog.fetch(sql, parameters)

    @contextmanager
    def translating(self, *, on_rows: bool = False) -> Iterator[None]:
        try:
            yield
        except psycopg2.Error as error:
            failed = postgres_failure(error)
            if failed.is_transient:
                raise lost(failed.text) from None
            if error.pgcode == _LOCKED_OUT and self._has_snapshot:
                raise TransientError("a migration waited for the snapshot; run again") from None
            if error.pgcode == _LOCKED_OUT:
                raise TransientError(
                    f"another transaction kept a followed table or the publication locked for "
                    f"{self.lock_seconds:g} s; commit or end it, or {LOCK_TIMEOUT}"
                ) from None
            text = failed.code if on_rows and not failed.is_outage else failed.text
            raise RunError(f"PostgreSQL reported: {text}") from None

    @contextmanager
    def beside_snapshot(self) -> Iterator[None]:
        """A wait for a table is then a deadlock that the server cannot see, so it is cut short.

        This connection would queue behind a migration, which waits for the snapshot's locks.
        """
        self.fetch(_BEHIND_MIGRATION)
        self._has_snapshot = True
        try:
            yield
        finally:
            self._has_snapshot = False
            with suppress(RunError):  # a connection that has failed is not used again
                self.fetch("SET lock_timeout = %s", [self.settings["lock_timeout"]])

    def snapshot_session(self, exported: str | None) -> PostgresSession:
        return _SnapshotSession(self._url, self._context, self.settings, exported)

    def log_end(self) -> int:
        """Return a position after every commit so far, which the log is sure to reach."""
        [(written, flushed)] = self.fetch(
            "SELECT pg_current_wal_insert_lsn() - '0/0', pg_current_wal_flush_lsn() - '0/0'"
        )
        if flushed < written:  # only flushed log is sent, and a commit has it flushed
            self.fetch("SELECT pg_current_xact_id()")
        return int(written)

    def await_visible(self, xid: int) -> None:
        """A transaction reaches the log a moment before others can see what it did.

        The wait is short, since a commit may itself be waiting for a standby.
        """
        deadline = time.monotonic() + _VISIBLE_SECONDS
        while self.fetch(_RUNNING, [str(xid)]) and time.monotonic() < deadline:
            time.sleep(0.002)

    def close(self) -> None:
        self.session.close()


class _SnapshotSession(PostgresSession):
    def __init__(
        self, url: str, context: Context, settings: dict[str, str], exported: str | None
    ) -> None:
        super().__init__(url, context)
        self._settings, self._exported = settings, exported

    def begin(self, request: Request) -> None:
        self.catalog.fetch(SET_FOR_SESSION, [list(self._settings), list(self._settings.values())])
        if self._exported:
            self.catalog.fetch("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            try:
                self.catalog.fetch("SET TRANSACTION SNAPSHOT %s", [self._exported])
            except psycopg2.Error as error:
                if error.pgcode in _NO_SUCH_SNAPSHOT:
                    raise lost("the connection that held its snapshot has ended") from None
                raise
        super().begin(request)


def lost(reason: str) -> TransientError:
    return TransientError(f"lost the connection to PostgreSQL: {reason}; check it and run again")

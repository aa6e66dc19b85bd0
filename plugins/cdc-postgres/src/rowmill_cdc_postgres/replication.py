"""The replication connection.

It uses psycopg 3, whose libpq layer leaves the protocol to us. psycopg2 confirms positions by
itself when the log is idle, and the slot must never pass what the outputs have stored.
"""

import selectors
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from rowmill import RunError, TransientError
from rowmill.toolkit import RESET_ADVICE
from rowmill_cdc_postgres.keepalive import Keepalive
from rowmill_cdc_postgres.position import lsn_of, lsn_text
from rowmill_cdc_postgres.server import LOCK_TIMEOUT, SET_FOR_SESSION, Server, lost
from rowmill_sql import POSTGRES_LOST_CODES

# Heartbeats go on while an output stalls, so this ends only the stream of a process that is frozen.
_SENDER_TIMEOUT: Final = "30s"
_IS_BUSY: Final = """
SELECT 1 FROM pg_catalog.pg_stat_activity
WHERE pid = %s AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')"""
_BLOCKERS: Final = """
SELECT string_agg(CASE pid WHEN 0 THEN 'a prepared transaction'
    ELSE 'the open transaction of server process ' || pid END, ' and ')
FROM unnest(pg_catalog.pg_blocking_pids(%s)) AS pid"""
_ASK_SECONDS: Final = 1.0
_LONGEST_TIMEOUT: Final = 2**31 // 1000
_BUSY_SECONDS: Final = 3600
"""A server that decodes the rewrite of a large table says nothing until it is done."""
_STATUS: Final = struct.Struct("!cQQQq?")
_IN_USE: Final = "55006"
_UNREADABLE: Final = ("55000", "58P01", "42704")


class Replication:
    """A connection in replication mode."""

    def __init__(self, server: Server) -> None:
        self._server = server
        with _translating():
            self._connection = psycopg.connect(server.conninfo, replication="database")
        self._libpq = self._connection.pgconn
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._libpq.socket, selectors.EVENT_READ)
        self._using_libpq = threading.Lock()
        self._keepalive: Keepalive | None = None
        self._confirmed = 0
        self._silence, self._next_probe = 0.0, server.answer_seconds / 2
        """The seconds without a message, and the number at which the server is next asked for
        one."""
        # rowmill's own limit is shorter, so that it can name the blocker. This one is a backstop.
        lock_timeout = f"{min(server.lock_seconds + 60, _LONGEST_TIMEOUT):.0f}s"
        own = {"wal_sender_timeout": _SENDER_TIMEOUT, "lock_timeout": lock_timeout}
        settings = server.settings | own
        try:
            cursor = psycopg.ClientCursor(self._connection)
            self._send(cursor.mogrify(SET_FOR_SESSION, [list(settings), list(settings.values())]))
            self._result()
        except BaseException:
            self.close()
            raise

    def create_slot(self, name: str) -> int:
        return self._create(f'"{name}" LOGICAL pgoutput NOEXPORT_SNAPSHOT')[0]

    def export_snapshot(self) -> tuple[int, str]:
        """Return a position, and the name of a snapshot that sees just the commits before it."""
        name = f"rowmill_snapshot_{self._libpq.backend_pid}"
        return self._create(f"{name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")

    def _create(self, arguments: str) -> tuple[int, str]:
        process = self._libpq.backend_pid
        self._send(f"CREATE_REPLICATION_SLOT {arguments}")
        try:
            self._await_writers(process)
        except BaseException:
            with suppress(RunError):  # Or the server would keep waiting, and hold the slot.
                self._server.fetch("SELECT pg_catalog.pg_terminate_backend(%s)", [process])
            raise
        result = self._result()
        lsn, snapshot = ((result.get_value(0, column) or b"").decode() for column in (1, 2))
        return lsn_of(lsn), snapshot

    def _await_writers(self, process: int) -> None:
        """A slot starts only once the transactions that were writing have ended."""
        limit, started = self._server.lock_seconds, time.monotonic()
        while self._libpq.is_busy():
            if self.receive(min(_ASK_SECONDS, limit / 2)):
                continue
            [(blockers,)] = self._server.fetch(_BLOCKERS, [process])
            if blockers and time.monotonic() - started >= limit:
                raise TransientError(
                    f"a replication slot cannot start while a write is unfinished, and after "
                    f"{limit:g} s it still waited for {blockers}; end that, or {LOCK_TIMEOUT}"
                )
            if blockers:
                self._server.note(f"waiting up to {limit:g} s for {blockers}, to start a slot")

    def start(self, slot: str, lsn: int) -> None:
        options = f"proto_version '1', publication_names '\"{slot}\"'"
        self._send(f'START_REPLICATION SLOT "{slot}" LOGICAL {lsn_text(lsn)} ({options})')
        self._result()
        self._keepalive = Keepalive(self._libpq.socket, self._server.socket, self._send_status)

    def _send(self, command: str) -> None:
        with _translating():
            self._libpq.send_query(command.encode())

    def _result(self) -> PGresult:
        """Wait for a command's answer, and until the server takes the next."""
        result = self._next_result()
        if result is None or result.status not in (ExecStatus.TUPLES_OK, ExecStatus.COPY_BOTH):
            raise _failure_of(result)
        while result.status != ExecStatus.COPY_BOTH and self._next_result():
            pass
        return result

    def _next_result(self) -> PGresult | None:
        while self._libpq.is_busy():
            self.receive(_ASK_SECONDS)
        return self._libpq.get_result()

    def messages(self) -> Iterator[bytes]:
        """Yield the messages that have arrived."""
        take, using_libpq = self._libpq.get_copy_data, self._using_libpq
        with _translating():
            while True:
                with using_libpq:
                    size, message = take(1)
                if size <= 0:
                    break
                yield bytes(message)
        if size < 0:
            self._end_heartbeats()
            raise _failure_of(self._next_result())

    def receive(self, seconds: float) -> bool:
        """Wait for more, and say whether any came."""
        if not self._selector.select(seconds):
            self._silence += seconds
            if self._silence >= self._next_probe:
                self._probe_server()
            return False
        self._silence, self._next_probe = 0, self._server.answer_seconds / 2
        with _translating(), self._using_libpq:
            self._libpq.consume_input()
        return True

    def _probe_server(self) -> None:
        """Ask for an answer, and give up on a server process that is idle and gives none."""
        patience = self._server.answer_seconds
        if self._silence >= patience:
            has_time = self._silence < _BUSY_SECONDS + self._server.lock_seconds
            is_busy = has_time and self._server.fetch(_IS_BUSY, [self._libpq.backend_pid])
            if not (is_busy or self._selector.select(0)):
                raise lost(f"it has not answered for {self._silence:.0f} s")
        self._next_probe = self._silence + patience / 2
        if self._keepalive:
            self._send_status(asks=True)

    def report(self, confirmed: int) -> None:
        """Let the server release its log up to here, and ask how far it has read."""
        self._confirmed = confirmed
        self._send_status(asks=True)

    def _send_status(self, *, asks: bool = False) -> None:
        with _translating(), self._using_libpq:
            lsn = self._confirmed
            self._libpq.put_copy_data(_STATUS.pack(b"r", lsn, lsn, lsn, 0, asks))
            self._libpq.flush()

    def _end_heartbeats(self) -> None:
        keepalive, self._keepalive = self._keepalive, None
        if keepalive:
            keepalive.close()

    def close(self) -> None:
        self._end_heartbeats()
        self._selector.close()
        self._connection.close()


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise _failure(error.sqlstate or "", str(error)) from None


def _failure_of(result: PGresult | None) -> RunError:
    if result is None:
        return _failure("", "")
    code = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()
    return _failure(code, result.error_message.decode(errors="replace"))


def _failure(code: str, message: str) -> RunError:
    text = " ".join(message.partition("\n")[0].split()).rstrip(".")
    if not code or code.startswith((*POSTGRES_LOST_CODES, _IN_USE)):
        return lost(text or "the server ended the stream")
    if code in _UNREADABLE:
        return RunError(f"PostgreSQL cannot send its log: {text}; {RESET_ADVICE}")
    shown = f"error {code}; see its log" if code.startswith("22") else text  # it may quote a value
    return RunError(f"PostgreSQL cannot send its log: {shown}")

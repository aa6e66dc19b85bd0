"""The binary log's events, as a server sends them to a replica."""

import secrets
import struct
from contextlib import suppress
from typing import Any, Final, NoReturn
from zlib import crc32

import pymysql

from rowmill import RunError, TransientError
from rowmill.toolkit import RESET_ADVICE
from rowmill_cdc_mysql.position import LogOffset
from rowmill_sql import MYSQL_SETTINGS, mysql_connect

_HEADER: Final = struct.Struct("<IBIIIH")
"""An event's time, type, server id, size, end and flags."""
_ROTATE, _FORMAT = 4, 15
_HEARTBEATS: Final = (27, 41)
_HEARTBEAT_SECONDS: Final = 1
_OFFSET_LIMIT: Final = 2**32
_CRC_BYTES: Final = 4
_CRC_OF_WHOLE_EVENT: Final = 0x2144DF1C
_ARTIFICIAL: Final = 0x20
_LOG_UNREADABLE: Final = 1236
_DENIED: Final = (1045, 1227)
# The names that MariaDB and MySQL read. Capability 4 asks MariaDB for its events unchanged.
_HANDSHAKE: Final = f"""{MYSQL_SETTINGS}, @mariadb_slave_capability = 4,
    @master_binlog_checksum = @@global.binlog_checksum,
    @source_binlog_checksum = @@global.binlog_checksum,
    @master_heartbeat_period = {_HEARTBEAT_SECONDS * 10**9},
    @source_heartbeat_period = {_HEARTBEAT_SECONDS * 10**9}"""

Event = tuple[int, int, int, bytes]
"""An event's type, time, flags and body."""


class DeniedError(RunError):
    """The user may not read the log."""


class Stream:
    """One connection, read from a place onwards."""

    def __init__(self, arguments: dict[str, Any], start: LogOffset) -> None:
        self._number, self._offset, self._file = start
        self.file_created = 0
        self._has_checksums = False
        self._patience: int = 3 * arguments["connect_timeout"]
        self._connection = mysql_connect(arguments)
        try:
            self._request(start)
            while not self.file_created:
                self.next(self._patience)
        except BaseException:
            self.close()
            raise

    def _request(self, start: LogOffset) -> None:
        # A server drops the earlier of two replicas with one id, so each connection draws its own.
        replica_id = 2**31 + secrets.randbelow(2**31)
        request = struct.pack("<IHI", start.offset, 0, replica_id) + start.file.encode()
        try:
            self._connection.query(_HANDSHAKE)
            self._packets = self._connection.binlog_packets(request, self._patience)
        except pymysql.Error as error:
            raise _lost(str(error)) from None

    @property
    def place(self) -> LogOffset:
        """The position in the log at which the last event ended."""
        return LogOffset(self._number, self._offset, self._file)

    @property
    def can_resume(self) -> bool:
        """Whether a new stream can start here. It cannot past 4 GB, until the next file begins."""
        return self._offset < _OFFSET_LIMIT and self.file_created > 0

    @property
    def is_drained(self) -> bool:
        return bool(self._packets.is_drained)

    def next(self, seconds: float | None = None) -> Event | None:
        """Return the next event, or None if none begins in so many seconds."""
        try:
            packet: bytes | None = self._packets.next(seconds)
        except pymysql.Error as error:
            raise _lost(error.args[1]) from None
        if packet is None:
            return None
        if packet[0]:
            self._fail(packet)
        stamp, kind, _, size, end, flags = _HEADER.unpack_from(packet, 1)
        body = packet[1 + _HEADER.size : -_CRC_BYTES if self._has_checksums else None]
        if kind in _HEARTBEATS:
            return kind, stamp, flags, b""
        if kind == _ROTATE:
            self._rotate(packet)
            return kind, stamp, flags, b""
        if kind == _FORMAT:
            self.file_created, self._has_checksums = stamp, packet[-_CRC_BYTES - 1] == 1
            self._offset = max(self._offset, end)
            return kind, stamp, flags, b""
        if self._has_checksums and crc32(packet[1:]) != _CRC_OF_WHOLE_EVENT:
            raise RunError(f"the binary log {self._file} is damaged; {RESET_ADVICE}")
        if end and not flags & _ARTIFICIAL:
            self._offset += (end - self._offset) % _OFFSET_LIMIT
        elif not flags & _ARTIFICIAL:  # newer MariaDB gives the end only of whole transactions
            self._offset += size
        return kind, stamp, flags, body

    def _rotate(self, packet: bytes) -> None:
        """Move to the next file.

        This event may precede the one that says whether there are checksums.
        """
        has_checksum = crc32(packet[1:]) == _CRC_OF_WHOLE_EVENT
        body = packet[1 + _HEADER.size : -_CRC_BYTES if has_checksum else None]
        place = LogOffset.of(body[8:].decode(), int.from_bytes(body[:8], "little"))
        self._number, self._offset, self._file = place
        self.file_created = 0

    def _fail(self, packet: bytes) -> NoReturn:
        code, text = int.from_bytes(packet[1:3], "little"), packet[9:].decode(errors="replace")
        if packet[0] != 0xFF:
            raise _lost("the server is shutting down")
        if code in _DENIED:
            raise DeniedError(f"cannot read the binary log: {text}; check the user's grants")
        if code == _LOG_UNREADABLE and "same server_" not in text:
            raise RunError(
                f"the binary log cannot be read on from {self._file}, as when it was purged "
                f"({text}); {RESET_ADVICE}"
            )
        raise _lost(text)

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()


def _lost(reason: str) -> TransientError:
    return TransientError(
        f"reading the binary log was cut short: {reason}; check the database and run again"
    )

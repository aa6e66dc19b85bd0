"""Keeping the replication stream alive while its reader is busy with the outputs."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from rowmill import RunError

_BEAT_SECONDS: Final = 1
_CLOSED_BY_PEER: Final = getattr(select, "POLLRDHUP", select.POLLHUP)


class Keepalive:
    """It sends heartbeats for as long as the server keeps an ordinary connection open.

    A server that shuts down ends those first, and then waits until each stream has been read to
    its end. A stalled output would keep it waiting, so the stream is cut at that point.
    """

    def __init__(self, stream: int, ordinary: int, beat: Callable[[], None]) -> None:
        # Copies of the sockets, whose numbers may be used again once the drivers close them.
        copies = [socket.socket(fileno=socket.dup(each)) for each in (stream, ordinary)]
        self._ended = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=[*copies, beat], name="rowmill-heartbeat", daemon=True
        )
        self._thread.start()

    def _run(
        self, stream: socket.socket, ordinary: socket.socket, beat: Callable[[], None]
    ) -> None:
        poller = select.poll()
        poller.register(ordinary, _CLOSED_BY_PEER)
        # The reader finds out for itself that the stream has ended.
        with stream, ordinary, suppress(OSError, RunError):
            while not self._ended.wait(_BEAT_SECONDS):
                if poller.poll(0):
                    stream.shutdown(socket.SHUT_RDWR)
                    return
                beat()

    def close(self) -> None:
        self._ended.set()
        self._thread.join()

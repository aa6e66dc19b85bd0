"""Ending the wait for a server that neither answers nor hangs up.

Silence alone proves nothing, since a query may take hours to give its first row. So after a while
the server is asked for a new connection, and the wait goes on for as long as it answers that.
"""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Final

CONNECT_SECONDS: Final = 10
"""The default limit for connecting to a server and logging in."""
KEEPALIVE: Final = {"idle": 60, "interval": 10, "count": 6}
"""TCP keepalive settings. They detect a dead connection to a live server, as after a failover."""
_QUIET_TIMEOUTS: Final = 3
_PROBES: Final = 2


class Watchdog:
    """A context manager for calls that wait for the server.

    It ends the wait if the server freezes.
    """

    def __init__(
        self,
        seconds: float,
        answers: Callable[[], bool],
        descriptor: Callable[[], int],
        error: Callable[[str], Exception],
    ) -> None:
        """`answers` tries a new connection for `seconds`, and returns true even if that is
        refused."""
        self.answers = answers
        self._patience = seconds * _QUIET_TIMEOUTS
        self._descriptor, self._error = descriptor, error
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._waits, self._heard_at = 0, 0.0
        self._is_watching = self.has_cut = False

    def __enter__(self) -> None:
        with self._lock:
            self._waits += 1
            self.heard()
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="rowmill-watchdog", daemon=True).start()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._lock:
            self._waits -= 1
        if self.has_cut and isinstance(error, Exception):
            raise self._error("the server stopped answering, also to new connections") from None

    def heard(self) -> None:
        """Note that the server has just sent something."""
        self._heard_at = time.monotonic()

    def cut(self) -> None:
        """Shut the socket down, so that the waiting call fails.

        If no call waits, do nothing, since the descriptor may have been reused.
        """
        with self._lock:
            if self._waits and not self.has_cut:
                self.has_cut = True
                with suppress(Exception), socket.socket(fileno=socket.dup(self._descriptor())) as s:
                    s.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(self._heard_at + self._patience - time.monotonic()):
            with self._lock:
                if not self._waits or self.has_cut:
                    self._is_watching = False
                    return
            if time.monotonic() >= (since := self._heard_at) + self._patience:
                if not any(self.answers() or self._heard_at != since for _ in range(_PROBES)):
                    self.cut()
                self.heard()

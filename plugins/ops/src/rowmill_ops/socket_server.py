"""The follower's end of the control socket."""

import json
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from typing import Final

from rowmill import Row
from rowmill_ops.control_socket import TIMEOUT_SECONDS, VERSION, json_line, short_address

_LONGEST_REQUEST: Final = 1_000_000

Answer = Callable[[Row], Generator[Row]]


class SocketServer(ThreadingUnixStreamServer):
    """Answers each request in a thread. Only the job's owner may enter the socket's folder."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path: Path, answer: Answer) -> None:
        self._path, self.answer = path, answer
        path.parent.chmod(0o700)
        path.unlink(missing_ok=True)  # the caller holds the job's lock, so an old socket is stale
        with short_address(path) as address:
            super().__init__(address, _Handler)
        threading.Thread(target=self.serve_forever, name="rowmill-control", daemon=True).start()

    def close(self) -> None:
        """Remove the socket at once, and stop in the background so that the job need not wait."""
        self._path.unlink(missing_ok=True)
        threading.Thread(target=self._stop, daemon=True).start()

    def _stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    server: SocketServer
    timeout = TIMEOUT_SECONDS

    def handle(self) -> None:
        with suppress(OSError, ValueError):
            request = json.loads(self.rfile.readline(_LONGEST_REQUEST))
            if request["version"] != VERSION:
                problem = "the follower is another version of rowmill; restart it"
                self.wfile.write(json_line({"error": problem, "exit_code": 1}))
                return
            with closing(self.server.answer(request)) as replies:
                for reply in replies:
                    self.wfile.write(json_line(reply))

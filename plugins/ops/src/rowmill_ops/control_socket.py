"""The control socket of a follower: a private Unix socket that carries JSON Lines."""

import json
import socket
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from rowmill import JobError, Row, RunError

VERSION: Final = 1
SOCKET: Final = ("live", "socket")
"""The socket's path within a job's state folder."""
_LONGEST_PATH: Final = 100  # bytes; the system's limit is 104 or 108
TIMEOUT_SECONDS: Final = 10


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """Yield an address for a socket, through a temporary symlink if its path is too long."""
    if len(bytes(path)) <= _LONGEST_PATH:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as private:
        (link := Path(private, "to")).symlink_to(path.absolute().parent)
        yield str(link / path.name)


def json_line(message: Row) -> bytes:
    return json.dumps(message).encode() + b"\n"


def ask(path: Path, request: Row, *, waits: bool = False) -> Generator[Row]:
    """Send a request and yield the replies, or nothing if no follower is running.

    It times out after a few seconds of silence, unless `waits` is set.
    """
    try:
        with socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(None if waits else TIMEOUT_SECONDS)
            with short_address(path) as address:
                peer.connect(address)
            peer.sendall(json_line({"version": VERSION, **request}))
            with peer.makefile("rb") as lines:
                for reply in (json.loads(line) for line in lines if line.endswith(b"\n")):
                    if "error" in reply:
                        raise (JobError if reply["exit_code"] == 2 else RunError)(reply["error"])
                    yield reply
    except (FileNotFoundError, NotADirectoryError, ConnectionError):
        return
    except PermissionError:
        raise RunError(f"{path} is another user's; run this as the job's owner") from None
    except TimeoutError:
        raise RunError(f"the follower at {path} does not answer; see if it is suspended") from None

"""Workers on this machine.

They are new interpreters: Polars' threads do not survive a fork, and `multiprocessing` would run
the user's script again in each. One that dies is replaced without disturbing the others.
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, Final, TypeVar

from rowmill.contracts.runner import Crew
from rowmill.engine.moving.parallelism import usable_cores
from rowmill.errors import RunError

_Result = TypeVar("_Result")
_ATTEMPTS: Final = 3
_SECONDS_TO_EXIT: Final = 5


class _Process:
    def __init__(self, threads: int) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={
                    "POLARS_MAX_THREADS": str(threads),
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(sys.path),
                },
                process_group=0,  # Ctrl-C is for the run, which then ends its workers
            )

    def call(self, call: Callable[..., _Result], *, takes_event: bool) -> _Result:
        self.connection.send((call, takes_event))
        result: _Result = self.connection.recv()
        return result

    def end(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(_SECONDS_TO_EXIT)
        self.child.kill()
        self.connection.close()
        return self.child.wait()


class Processes(Crew):
    def __init__(self, size: int, on_death: Callable[[], None]) -> None:
        self.size = size
        self._on_death = on_death
        self._start = partial(_Process, max(1, usable_cores() // size))
        self._processes = [self._start() for _ in range(size)]
        self._idle: queue.SimpleQueue[int] = queue.SimpleQueue()
        for slot in range(size):
            self._idle.put(slot)
        self._threads = ThreadPoolExecutor(size, "rowmill-worker")
        self._busy: set[int] = set()
        self._changing = threading.Lock()
        self._is_closed = False

    def on_each(self, call: Callable[[], _Result]) -> Mapping[str, _Result]:
        futures = [self._threads.submit(self._call, n, call, False) for n in range(self.size)]
        return {f"worker {n}": _result(future) for n, future in enumerate(futures, start=1)}

    def submit(self, call: Callable[[threading.Event], _Result]) -> Callable[[], _Result]:
        return partial(_result, self._threads.submit(self._call_any, call))

    def _call_any(self, call: Callable[..., _Result]) -> _Result:
        slot = self._idle.get()
        try:
            return self._call(slot, call, True)
        finally:
            self._idle.put(slot)

    def _call(self, slot: int, call: Callable[..., _Result], takes_event: bool) -> _Result:
        code = 0
        self._busy.add(slot)
        for _ in range(_ATTEMPTS):
            try:
                result = self._processes[slot].call(call, takes_event=takes_event)
            except (EOFError, OSError):
                code = self._processes[slot].end()
                with self._changing:
                    if self._is_closed:
                        break
                    self._on_death()
                    self._processes[slot] = self._start()
            else:
                self._busy.discard(slot)
                return result
        cause = f"signal {-code}" if code < 0 else f"exit code {code}"
        raise RunError(
            f"{_ATTEMPTS} workers died at the same rows, the last with {cause}; "
            "if memory is short, use fewer workers"
        )

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._changing:
            self._is_closed = True
        for slot, process in enumerate(self._processes):
            if slot in self._busy:
                process.child.kill()
            else:  # it exits by itself, so that a user's function has its files flushed
                with suppress(OSError):
                    process.connection.send(None)
        self._threads.shutdown()
        for process in self._processes:
            process.end()


def _result(future: Future[_Result]) -> _Result:
    while not wait([future], 0.1).done:  # The timeout lets Python notice Ctrl-C.
        pass
    return future.result()


def _serve(connection: Connection) -> None:
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while request := connection.recv():
                requests.put(request)
        except BaseException:  # the run is dead, so no more may be written
            os._exit(1)
        requests.put(None)

    threading.Thread(target=listen, daemon=True).start()
    while request := requests.get():
        call, takes_event = request
        connection.send(call(threading.Event()) if takes_event else call())


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))

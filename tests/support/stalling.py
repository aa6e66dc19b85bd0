"""Outputs that stall, and servers that freeze."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import rowmill
from support.following import eventually
from support.live import sync


@contextmanager
def stalled(path):
    """Run a job that stands still at its first batch until the block is left. Yield its future."""
    has_stalled, may_go_on = threading.Event(), threading.Event()

    def stall(event):
        if isinstance(event, rowmill.events.BatchRead):
            has_stalled.set()
            may_go_on.wait()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sync, path, on_event=stall)
        try:
            eventually(lambda: has_stalled.is_set() or running.done())
            assert not running.done(), running.result()
            yield running
        finally:
            may_go_on.set()


@contextmanager
def frozen(*processes):
    """Stop processes of a test's own server, which then neither answer nor hang up."""

    def send(number):
        for process in processes:
            with suppress(ProcessLookupError):
                os.kill(process, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)

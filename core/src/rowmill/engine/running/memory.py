"""Tunes the garbage collector and the allocator, for short pauses and steady memory use."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

_REST_PER_PAUSE: Final = 50
_LARGE_BLOCK_BYTES: Final = 4 * 2**20
# The parameters' numbers are those of glibc's malloc.h.
_M_TRIM_THRESHOLD: Final = -1
_M_MMAP_THRESHOLD: Final = -3


@contextmanager
def fewer_full_collections() -> Iterator[None]:
    """Make full garbage collections rare, or each batch of documents would trigger one."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, 100))
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


def release_large_blocks() -> None:
    """Have glibc give large blocks back to the system once they are freed.

    By default it raises its thresholds to the largest block yet, such as scrypt's 16 MiB, and then
    keeps that much in each thread's arena. A follower's threads go through every arena in time.
    """
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, _LARGE_BLOCK_BYTES)


def _call_glibc(name: str, *arguments: int) -> None:
    """Other C libraries lack these functions, and need no tuning."""
    if sys.platform == "linux":
        import ctypes

        if function := getattr(ctypes.CDLL(None), name, None):
            function(*arguments)


class Collector:
    """Frees closed plans, in at most 2% of the time.

    A plan has reference cycles and may hold a lookup table. Python counts objects and not their
    bytes, so it would let a follower pile up hundreds of plans.
    """

    def __init__(self) -> None:
        self._due = 0.0

    def collect(self) -> None:
        if time.monotonic() >= self._due:
            started = time.thread_time()
            gc.collect()
            _call_glibc("malloc_trim", 0)  # By itself, it returns only the end of each arena.
            self._due = time.monotonic() + (time.thread_time() - started) * _REST_PER_PAUSE

"""Defers Ctrl-C and SIGTERM until a run or a follower can stop safely."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_first_signal(callback: Callable[[int], None]) -> Iterator[None]:
    """Pass the first SIGINT or SIGTERM to a callback. A second one does what it usually does."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {n: handler for n in numbers if (handler := signal.getsignal(n)) is not None}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def on_signal(number: int, _frame: object) -> None:
        callback(number)
        restore()

    for number in previous:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        restore()

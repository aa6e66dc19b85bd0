"""Reading ahead in a thread, so that a source's waiting overlaps with the steps."""

import queue
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TypeVar

_Item = TypeVar("_Item")


class _AbandonedError(Exception):
    """Raised in the producer when nobody wants more."""


def read_ahead(
    produce: Callable[[Callable[[_Item], None]], object],
    *,
    cancel: Callable[[], object] | None = None,
    depth: int = 2,
) -> Generator[_Item]:
    """Run `produce(emit)` in a thread and yield what it emits, at most `depth` items ahead.

    If the consumer stops early, `emit` raises and `cancel` is called to interrupt any wait.
    """
    items: queue.Queue[tuple[_Item] | BaseException | None] = queue.Queue(depth)
    abandoned = threading.Event()

    def emit(item: _Item) -> None:
        if abandoned.is_set():
            raise _AbandonedError
        items.put((item,))

    def work() -> None:
        try:
            produce(emit)
        except BaseException as error:
            items.put(error)
        else:
            items.put(None)

    def take() -> tuple[_Item] | BaseException | None:
        while True:  # The timeout lets Python notice Ctrl-C.
            with suppress(queue.Empty):
                return items.get(timeout=0.1)

    thread, ended = threading.Thread(target=work, name="rowmill-read", daemon=True), False
    try:
        thread.start()  # in here, since Ctrl-C may come before it returns
        while isinstance(item := take(), tuple):
            yield item[0]
        ended = True
    finally:
        if not ended:
            abandoned.set()
            if cancel:
                cancel()
            while thread.is_alive() and isinstance(take(), tuple):
                pass
    if item is not None:
        raise item

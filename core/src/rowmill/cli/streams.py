"""The standard streams, set up so that losing one never changes what an exit code means."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO


class _Lossy(io.TextIOWrapper):
    """Drops text that cannot be written. Rows go through `buffer`, which still raises."""

    def __init__(self, stream: TextIO, dropped: type[OSError]) -> None:
        super().__init__(
            stream.buffer,
            stream.encoding,
            stream.errors,
            line_buffering=bool(stream.line_buffering),
            write_through=getattr(stream, "write_through", False),
        )
        self._stream = stream  # It would close the buffer if it were collected.
        self._dropped = dropped

    def write(self, text: str) -> int:
        with suppress(self._dropped):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(self._dropped):
            super().flush()


@contextmanager
def standard_streams() -> Iterator[None]:
    """Let a command finish with the right exit code, even if its standard streams are closed."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, _stand_in(number))
    sys.stdout = _Lossy(sys.stdout, BrokenPipeError)
    sys.stderr = _Lossy(sys.stderr, OSError)
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.buffer.flush()
            except OSError:  # Python would try again as it exits, and change the exit code.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _stand_in(number: int) -> TextIO:
    """Occupy a closed descriptor, as after `>&-`, so that no output file gets its number.

    It is opened in the opposite direction, so that reading or writing it still fails.
    """
    descriptor = os.open(os.devnull, os.O_RDONLY if number else os.O_WRONLY)
    os.set_inheritable(descriptor, True)
    if number:
        return os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace")
    return os.fdopen(descriptor, encoding="utf-8")

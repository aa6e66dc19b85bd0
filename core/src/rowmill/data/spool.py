"""Holding rows in a temporary file until the last row has decided the columns and their types."""

import pickle
from collections.abc import Iterator
from typing import IO, Generic, TypeVar

_Item = TypeVar("_Item")


class Spool(Generic[_Item]):
    """Writes items to a file, and then gives them back in order. Add all before reading any.

    The items are pickled, so nobody else may be able to write the file. Use an unnamed one, such
    as a `tempfile.TemporaryFile`.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[_Item]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)

    def add(self, item: _Item) -> None:
        """Append an item."""
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def close(self) -> None:
        """Close the file."""
        self._file.close()

"""Where an output stands in the binary log."""

from typing import Any, Final, NamedTuple

import msgspec

from rowmill.toolkit import read_versioned
from rowmill_cdc import Layout

FORMAT_VERSION: Final = 1
ALTERED: Final = "altered"
"""Marks a table whose values may have changed with no log entry."""
REPLACED: Final = "replaced"
"""Marks a table whose rows may also have been deleted with no log entry."""


class LogOffset(NamedTuple):
    """A place between two transactions. Places compare in the order of the log."""

    number: int
    offset: int
    file: str

    @classmethod
    def of(cls, file: str, offset: int | str) -> "LogOffset":
        return cls(int(file.rpartition(".")[2]), int(offset), file)


class Position(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    server: str
    file: str
    offset: int
    file_created: int
    """Tells the file from a later one of the same name, as after RESET MASTER."""
    layouts: dict[str, Layout] = {}
    kept: dict[str, list[str]] = {}
    """For each ALTERED table, the columns whose values are known to be as they were."""
    prepared: tuple[str, ...] = ()
    """Digests of the names of XA transactions that are prepared, and touch no followed table."""

    @property
    def place(self) -> LogOffset:
        return LogOffset.of(self.file, self.offset)

    @classmethod
    def decode(cls, stored: Any) -> "Position":
        return read_versioned(stored, cls, FORMAT_VERSION)

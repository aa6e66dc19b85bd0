"""A folder's manifest: the files that rowmill wrote there, and each job's checkpoint."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Final, TypeVar

import msgspec

from rowmill.toolkit import read_versioned
from rowmill_files.paths import AnyPath, display_name, table_folder

FORMAT_VERSION: Final = 1
MANIFEST: Final = "_rowmill.json"
JOURNAL: Final = ".rowmill-journal"
_MOST_INDENTED: Final = 2**16

# These names decide what gets removed, so a damaged manifest must not reach other files.
PART_NAME: Final = re.compile(r"^part-(?P<number>\d+)(?P<ending>(?P<tag>-[0-9a-f]{16})?(\.\w+)+)$")
_PartName = Annotated[str, msgspec.Meta(pattern=PART_NAME.pattern)]
_StagedName = Annotated[str, msgspec.Meta(pattern=r"^\.rowmill-\w+/\w+$")]


def part_name(number: int, ending: str) -> str:
    return f"part-{number:06}{ending}"


class FileSeries(msgspec.Struct, frozen=True):
    """One job's consecutively numbered files.

    A commit appends only a size, so the manifest stays small when there are many files.
    """

    job: str
    first: _PartName
    sizes: tuple[int, ...]

    def _split(self) -> tuple[int, str]:
        found = PART_NAME.match(self.first)
        assert found
        return int(found["number"]), found["ending"]

    @property
    def next_number(self) -> int:
        return self._split()[0] + len(self.sizes)

    def is_followed_by(self, job: str, name: str) -> bool:
        return (job, name) == (self.job, part_name(self.next_number, self._split()[1]))

    def files(self) -> Iterator[tuple[str, int]]:
        first, ending = self._split()
        return ((part_name(n, ending), size) for n, size in enumerate(self.sizes, first))


def names(series: Iterable[FileSeries]) -> set[str]:
    return {name for each in series for name, _ in each.files()}


class TableEntry(msgspec.Struct, frozen=True):
    key: tuple[str, ...]
    files: tuple[FileSeries, ...]


class Checkpoint(msgspec.Struct, frozen=True):
    job: str
    selection: str
    tables: tuple[str, ...]
    text: str


class Manifest(msgspec.Struct, frozen=True):
    version: int = FORMAT_VERSION
    tables: dict[str, TableEntry] = {}
    checkpoints: tuple[Checkpoint, ...] = ()

    def series(self, table: str) -> tuple[FileSeries, ...]:
        return self.tables[table].files if table in self.tables else ()

    def sizes(self, table: str) -> dict[str, int]:
        """Return a table's files by name, in order."""
        return {name: size for series in self.series(table) for name, size in series.files()}

    def parts(self, folder: AnyPath, table: str) -> dict[AnyPath, int]:
        home = folder / table_folder(table)
        return {home / name: size for name, size in self.sizes(table).items()}


class Move(msgspec.Struct, frozen=True):
    """What a commit does to one table."""

    staged: _StagedName
    table: str
    name: _PartName
    replaced: tuple[FileSeries, ...]


class Journal(msgspec.Struct, frozen=True):
    """A commit that has passed its commit point. If the run is killed, the next applies it."""

    version: int
    manifest: Manifest
    moves: list[Move]


_Record = TypeVar("_Record", Manifest, Journal)


def read_manifest(folder: AnyPath) -> Manifest | None:
    return _read(folder / MANIFEST, Manifest)


def read_journal(folder: AnyPath) -> Journal | None:
    return _read(folder / JOURNAL, Journal)


def committed(folder: AnyPath) -> tuple[Manifest | None, dict[AnyPath, AnyPath]]:
    """Return a folder's latest manifest, and the staged path of each file not yet in place."""
    if journal := read_journal(folder):
        staged = {
            folder / table_folder(move.table) / move.name: folder / move.staged
            for move in journal.moves
        }
        return journal.manifest, {target: path for target, path in staged.items() if path.exists()}
    return read_manifest(folder), {}


def encode(record: Manifest | Journal) -> bytes:
    text = msgspec.json.encode(record)
    return (msgspec.json.format(text) if len(text) < _MOST_INDENTED else text) + b"\n"


def _read(path: AnyPath, kind: type[_Record]) -> _Record | None:
    try:
        return decode(path.read_bytes(), kind, display_name(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def decode(text: bytes, kind: type[_Record], name: str) -> _Record:
    remedy = "restore it, or remove the folder and write it again"
    return read_versioned(text, kind, FORMAT_VERSION, name=name, remedy=remedy)

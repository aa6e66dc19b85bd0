"""A folder's manifest: which files rowmill wrote there, and where each job stands."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Final, TypeVar

import msgspec

from rowmill.toolkit import read_versioned
from rowmill_files.paths import Place, shown, table_folder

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


class Series(msgspec.Struct, frozen=True):
    """One job's files whose names count up. A commit adds only a number, so many stay cheap."""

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


def names(series: Iterable[Series]) -> set[str]:
    return {name for each in series for name, _ in each.files()}


class Table(msgspec.Struct, frozen=True):
    key: tuple[str, ...]
    files: tuple[Series, ...]


class Checkpoint(msgspec.Struct, frozen=True):
    job: str
    selection: str
    tables: tuple[str, ...]
    text: str


class Manifest(msgspec.Struct, frozen=True):
    version: int = FORMAT_VERSION
    tables: dict[str, Table] = {}
    checkpoints: tuple[Checkpoint, ...] = ()

    def series(self, table: str) -> tuple[Series, ...]:
        return self.tables[table].files if table in self.tables else ()

    def sizes(self, table: str) -> dict[str, int]:
        """Return a table's files by name, in order."""
        return {name: size for series in self.series(table) for name, size in series.files()}

    def parts(self, folder: Place, table: str) -> dict[Place, int]:
        home = folder / table_folder(table)
        return {home / name: size for name, size in self.sizes(table).items()}


class Move(msgspec.Struct, frozen=True):
    """What a commit does to one table."""

    staged: _StagedName
    table: str
    name: _PartName
    replaced: tuple[Series, ...]


class Journal(msgspec.Struct, frozen=True):
    """A commit that is decided. If its run dies, the next one carries it out."""

    version: int
    manifest: Manifest
    moves: list[Move]


_Record = TypeVar("_Record", Manifest, Journal)


def read_manifest(folder: Place) -> Manifest | None:
    return _read(folder / MANIFEST, Manifest)


def read_journal(folder: Place) -> Journal | None:
    return _read(folder / JOURNAL, Journal)


def committed(folder: Place) -> tuple[Manifest | None, dict[Place, Place]]:
    """Return a folder's last commit, and where those of its files lie that are not yet in place."""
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


def _read(path: Place, kind: type[_Record]) -> _Record | None:
    try:
        return decode(path.read_bytes(), kind, shown(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def decode(text: bytes, kind: type[_Record], name: str) -> _Record:
    remedy = "restore it, or remove the folder and write it again"
    return read_versioned(text, kind, FORMAT_VERSION, name=name, remedy=remedy)

"""Committing to a folder on a disk: under a lock, by a journal, with the manifest last.

A replacing run gives its file the name of the old one, so that even a reader who ignores the
manifest sees either the old rows or the new.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from rowmill import JobError, RunError
from rowmill.toolkit import encode_json
from rowmill_files import manifest, paths
from rowmill_files.folder import Folder, stray
from rowmill_files.manifest import Journal, Manifest, Move, Series
from rowmill_files.staging import (
    Staging,
    durable,
    make_folders,
    put_in_place,
    remove_if_empty,
    remove_leftovers,
)

_STAGING_NAME: Final = re.compile(r"\.rowmill-[0-9a-f]{16}")


class LocalFolder(Folder[Path]):
    def __init__(self, path: Path, tables: Collection[str]) -> None:
        self.path = path
        digest = hashlib.sha256(encode_json(sorted(tables))).hexdigest()[:16]
        self.staging = path / f".rowmill-{digest}"
        self._held = Staging(self.staging)
        self._made: list[Path] = []
        self._decided = False

    def committed(self) -> Manifest:
        return manifest.committed(self.path)[0] or Manifest()

    def present(self, table: str) -> set[str]:
        home = self.home(table)
        if home.exists() and not home.is_dir():
            raise JobError(
                f"{paths.shown(home)} is a file, where the table's folder belongs; move it"
            )
        journal = manifest.read_journal(self.path)
        found = {move.name for move in journal.moves if move.table == table} if journal else set()
        with suppress(FileNotFoundError):
            found.update(path.name for path in home.iterdir() if not path.name.startswith("."))
        return found

    def strays(self, tables: Iterable[str]) -> dict[str, set[str]]:
        parts = {name: set(filter(manifest.PART_NAME.match, self.present(name))) for name in tables}
        # A commit that is half done may yet remove the files of the published manifest.
        published, current = manifest.read_manifest(self.path) or Manifest(), self.committed()
        return {
            table: names - {*current.sizes(table), *published.sizes(table)}
            for table, names in parts.items()
        }

    def next_name(self, old: Sequence[Series], kept: Sequence[Series], suffix: str) -> str:
        return manifest.part_name(kept[-1].next_number if kept else 1, suffix)

    def recover(self, tables: Iterable[str]) -> None:
        with self._turn():
            remove_leftovers(self.path, _STAGING_NAME)

    def begin(self) -> None:
        self._made, self._decided = make_folders(self.path), False
        with self._turn():
            remove_leftovers(self.path, _STAGING_NAME)
            if not self._held.acquire():
                raise RunError(
                    f"another run is writing these tables to {paths.shown(self.path)}; "
                    "wait until it ends"
                )

    def publish(self, revise: Callable[[Manifest], Journal]) -> None:
        make_folders(self.path)
        with self._turn() as scratch:
            journal = revise(manifest.read_manifest(self.path) or Manifest())
            self._make_homes(journal.moves)
            with durable(scratch / "journal") as file:
                file.write(manifest.encode(journal))
            _draft_manifest(journal, scratch)  # now, while a full disk can still undo the run
            self._decided = True
            put_in_place(scratch / "journal", self.path / manifest.JOURNAL)
            _carry_out(journal, self.path, scratch)

    def end(self) -> None:
        if self._decided and (self.path / manifest.JOURNAL).exists():
            self._held.release()  # the next run needs the staged files
        else:
            self._held.remove()
            remove_if_empty(self._made)

    @contextmanager
    def _turn(self) -> Iterator[Path]:
        """Hold the folder alone, having finished any commit that a dead run left half done."""
        turn = Staging(self.path / ".rowmill-turn")
        turn.acquire(wait=True)
        try:
            if journal := manifest.read_journal(self.path):
                _draft_manifest(journal, turn.path)
                _carry_out(journal, self.path, turn.path)
            yield turn.path
        finally:
            turn.remove()

    def _make_homes(self, moves: Sequence[Move]) -> None:
        """Make the tables' folders, and find what would stop the commit once it is decided."""
        tables: dict[int, str] = {}
        for move in moves:
            table, home = move.table, self.home(move.table)
            self._made = make_folders(home) + self._made
            status = home.stat()
            if status.st_dev != self.path.stat().st_dev or not os.access(home, os.W_OK):
                raise RunError(
                    f"{paths.shown(home)} is read-only or on another file system; "
                    "check its permissions, or choose another folder"
                )
            if (other := tables.setdefault(status.st_ino, table)) != table:
                raise RunError(
                    f"the tables {other!r} and {table!r} would share a folder on this file "
                    "system; write them to different places"
                )
            if (home / move.name).exists() and move.name not in manifest.names(move.replaced):
                raise stray(home / move.name)


def _draft_manifest(journal: Journal, scratch: Path) -> None:
    with durable(scratch / "manifest") as file:
        file.write(manifest.encode(journal.manifest))


def _carry_out(journal: Journal, folder: Path, scratch: Path) -> None:
    """Each step can be repeated, so a run may die between any two."""
    for move in journal.moves:
        target = folder / paths.table_folder(move.table) / move.name
        if (folder / move.staged).exists():
            target.parent.mkdir(exist_ok=True)
            put_in_place(folder / move.staged, target)
        for name in manifest.names(move.replaced) - {move.name}:
            target.with_name(name).unlink(missing_ok=True)
    put_in_place(scratch / "manifest", folder / manifest.MANIFEST)
    (folder / manifest.JOURNAL).unlink()

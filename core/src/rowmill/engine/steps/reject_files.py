"""The files in `.rowmill/` that list rejected rows."""

import threading
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple

from rowmill.data.json import decode_json, encode_json_lines
from rowmill.data.values import Row
from rowmill.engine.reporting.diagnostics import Diagnostics
from rowmill.engine.state import LocalState
from rowmill.errors import BadRowError, RunError
from rowmill.job.model import Job, Part
from rowmill.toolkit import replace_file

_FILE_BYTES: Final = 10_000_000
_KEPT_BYTES: Final = 100_000_000
_KEPT_FILES: Final = 1_000


class Rejection(NamedTuple):
    part: Part
    table: str
    place: str
    key: Row | None
    shown_reason: str
    saved_reason: str


class RejectFiles:
    """One file for each run, made when its first row is rejected. Any thread may append."""

    def __init__(self, job: Job, diagnostics: Diagnostics) -> None:
        self.path: Path | None = None
        self.is_enabled = False
        """False until outputs are written, so that a preview leaves no file."""
        self._job = job
        self._diagnostics = diagnostics
        self._file: BinaryIO | None = None
        self._trimmed_at = 0
        self._lock = threading.Lock()

    def append(self, rejection: Rejection) -> None:
        part, table, place, key, _, saved = rejection
        if not (self.is_enabled and self._job.saves_rejects):
            return
        now = datetime.now(UTC)
        record = {
            "time": now,
            "table": table,
            "position": place,
            "key": key,
            "step": part.label,
            "reason": saved,
        }
        with self._lock, self._diagnostics.at("saving a rejected row"):
            if self._file is None:
                self.path = LocalState(self._job).create(
                    "rejects", f"{now:%Y%m%dT%H%M%S.%fZ}.jsonl"
                )
                self._file = self.path.open("ab", buffering=0)
            self._file.write(encode_json_lines([record]))

    def trim(self) -> None:
        """For a follower: start a new file when one is large, and delete the oldest."""
        if self._file is None or self.path is None or self._file.tell() == self._trimmed_at:
            return
        with self._diagnostics.at("removing old rejects"):
            self._trimmed_at = self._file.tell()
            if self._trimmed_at >= _FILE_BYTES:
                self._file.close()
                self._file, self._trimmed_at = None, 0
            size = 0
            for newer, path in enumerate(sorted(self.path.parent.glob("*.jsonl"), reverse=True)):
                size += path.stat().st_size
                if path != self.path and (size > _KEPT_BYTES or newer >= _KEPT_FILES):
                    path.unlink()

    def forget_keys(self, tables: Collection[str]) -> None:
        """Remove these tables' keys from earlier files, which predate a new protecting rule."""
        paths = sorted((LocalState(self._job).folder / "rejects").glob("*.jsonl")) if tables else []
        with self._diagnostics.at("removing the keys of earlier rejects"):
            for path in (path for path in paths if path != self.path):
                records = [r | {"key": None} if r["table"] in tables else r for r in _records(path)]
                replace_file(path, encode_json_lines(records))

    def close(self) -> None:
        if self._file:
            self._file.close()


def saved_rejects(job: Job) -> Iterator[Row]:
    """Yield the records of a job's rejected rows, oldest first."""
    for path in sorted((LocalState(job).folder / "rejects").glob("*.jsonl")):
        yield from _records(path)


def _records(path: Path) -> Iterator[Row]:
    try:
        with path.open("rb") as file:
            # A line without an end is still being written, or its run was killed.
            yield from (decode_json(line) for line in file if line.endswith(b"\n"))
    except FileNotFoundError:  # a follower has just removed it
        return
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from None
    except BadRowError:
        raise RunError(f"{path} is damaged; delete it") from None

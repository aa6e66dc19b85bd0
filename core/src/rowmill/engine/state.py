"""`.rowmill/` beside a job: private, and ignored by git."""

import errno
import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Final

from rowmill.errors import JobError, RunError
from rowmill.job.model import Job
from rowmill.job.names import state_folder
from rowmill.toolkit import read_versioned, replace_file

FORMAT_VERSION: Final = 1


class LocalState:
    """One job's folder in `.rowmill/`, which is made only when something is saved."""

    def __init__(self, job: Job) -> None:
        self.folder = state_folder(job.directory, job.name)
        self._file = self.folder / "state.json"

    def create(self, *names: str) -> Path:
        """Return a path in the job's folder, with every folder above it made."""
        root = self.folder.parent.parent
        path = self.folder.joinpath(*names)
        for folder in reversed(path.relative_to(root.parent).parents[:-1]):
            _make_private(root.parent / folder)
        if not (ignored := root / ".gitignore").exists():
            ignored.write_text("*\n")
        return path

    def load(self) -> dict[str, Any]:
        """Return the contents of the job's `state.json`, or an empty dict if there is none."""
        try:
            stored = self._file.read_bytes()
        except FileNotFoundError:
            return {}
        remedy = "delete it and run again"
        return read_versioned(
            stored, dict[str, Any], FORMAT_VERSION, name=str(self._file), remedy=remedy
        )

    def update(self, **values: Any) -> None:
        """Set these members of `state.json`, and replace the file atomically."""
        state = {**self.load(), **values, "version": FORMAT_VERSION}
        replace_file(self.create(self._file.name), json.dumps(state, indent=1).encode())


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        with suppress(OSError):  # It may be another user's, or a mount that has no modes.
            folder.chmod(0o700)


@contextmanager
def locked(jobs: Sequence[Job]) -> Iterator[None]:
    """Refuse a second run of any of these jobs. The lock ends with the process, however it dies."""
    held: set[Path] = set()
    with ExitStack() as stack:
        for job in (job for job in jobs if job.remembers):
            if (folder := LocalState(job).folder.resolve()) in held:
                raise JobError(f"two jobs are named {job.name!r}; give each its own name")
            held.add(folder)
            try:
                file = stack.enter_context(LocalState(job).create("lock").open("a+"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                file.truncate(0)
                print(os.getpid(), file=file, flush=True)
            except BlockingIOError:
                file.seek(0)
                raise RunError(
                    f"the job {job.name!r} is running already (process {file.read().strip()}); "
                    "wait until it ends, or stop it"
                ) from None
            except OSError as error:
                # In a read-only folder, rely on the destinations' own locks.
                if error.errno not in (errno.EROFS, errno.EACCES):
                    raise RunError(f"cannot lock the job {job.name!r}: {error.strerror}") from None
        yield

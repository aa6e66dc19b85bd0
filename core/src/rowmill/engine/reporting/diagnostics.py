"""Errors as messages that name the place and quote no protected value or secret."""

import errno
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from rowmill.contracts.context import FAILURES
from rowmill.contracts.system_errors import system_errno
from rowmill.errors import (
    BadRowError,
    JobError,
    NamesError,
    OutputClosedError,
    RowmillError,
    RunError,
    UnavailableError,
)
from rowmill.job.model import Job

_CORE: Final = str(Path(__file__).parents[2])
_FRAMES: Final = 8
_REMEDIES: Final = {
    errno.ENOSPC: "free some space and run again",
    errno.EDQUOT: "free some space and run again",
    errno.EFBIG: "raise the limit on file size and run again",
    errno.EMFILE: "raise the limit on open files ('ulimit -n') and run again",
    errno.ENFILE: "close other programs and run again",
    errno.ENOMEM: "free some memory, or use fewer workers, and run again",
    errno.EAGAIN: "raise the limit on processes and threads ('ulimit -u') and run again",
    errno.EACCES: "check its permissions",
    errno.EROFS: "choose a place that can be written",
}


class Diagnostics:
    """Describes one job's errors."""

    def __init__(self, job: Job, *, show_sensitive: bool = False) -> None:
        self._secrets = job.secrets
        self._is_sensitive = job.is_sensitive
        self._protects = any(step.component.protects for step in job.steps)
        self.shows_sensitive = show_sensitive

    def describe(self, error: BaseException, *, on_rows: bool, saved: bool = False) -> str:
        """Describe an error. `saved` text goes to a file, so `show_sensitive` does not apply."""
        field = vars(error).get("rowmill_field")
        prefix = f"field {field!r}: " if field else ""
        if isinstance(error, NamesError) and (
            not self._protects or (self.shows_sensitive and not saved)
        ):
            return self._secrets.scrub(prefix + error.quoting)
        if isinstance(error, RowmillError):
            return self._secrets.scrub(prefix + str(error))
        text = prefix + type(error).__name__ + _code(error)
        if on_rows and self._is_sensitive and (saved or not self.shows_sensitive):
            text += " (its text may quote a value; --show-sensitive shows it on a terminal)"
        elif str(error):
            text += f": {str(error).strip()}"
        return self._secrets.scrub(text + _stack(error))

    def failure(self, kind: type[RowmillError], *problems: str) -> RowmillError:
        """Make an error whose message already names its place, so `at` does not add another."""
        scrubbed = [self._secrets.scrub(problem) for problem in problems]
        error = JobError(*scrubbed) if issubclass(kind, JobError) else kind("\n".join(scrubbed))
        vars(error)["rowmill_placed"] = True
        return error

    @contextmanager
    def at(self, place: str, *, on_rows: bool = False, user_code: bool = False) -> Iterator[None]:
        """Add the place in the job to any error raised in the block, and redact its message."""
        try:
            yield
        except FAILURES as error:
            if isinstance(error, OutputClosedError) or "rowmill_placed" in vars(error):
                raise
            if isinstance(error, JobError):
                raise self.failure(JobError, *(f"{place}: {p}" for p in error.problems)) from None
            is_explained = isinstance(error, RowmillError) and not isinstance(error, BadRowError)
            if isinstance(error, OSError) and error.errno and not user_code:
                text = _system_error(error)
            elif not is_explained and (number := system_errno(error)):
                # The system's own words for the number quote no value, unlike the error's text.
                cause = _system_error(OSError(number, os.strerror(number)))
                text = f"{type(error).__name__}: {cause}{_stack(error)}"
            else:
                text = self.describe(error, on_rows=on_rows)
            kind = type(error) if isinstance(error, UnavailableError) else RunError
            raise self.failure(kind, f"{place}: {text}") from None


@contextmanager
def without_causes() -> Iterator[None]:
    """Remove an error's cause, which may quote a value and which a logger would print."""
    try:
        yield
    except RowmillError as error:
        error.__cause__ = error.__context__ = error.__traceback__ = None
        raise


def _system_error(error: OSError) -> str:
    parts = (f"{error.filename}: " if error.filename else "", str(error.strerror))
    return "".join(parts) + (f"; {_REMEDIES[error.errno]}" if error.errno in _REMEDIES else "")


def _code(error: BaseException) -> str:
    for name in ("errno", "pgcode", "sqlstate", "sqlite_errorname"):
        if code := getattr(error, name, None):
            return f" [{code}]" if len(str(code)) <= 32 else ""
    return ""


def _stack(error: BaseException) -> str:
    """Format the stack without source lines. Show the core's frames only if there are no others."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = [
        frame
        for frame in frames
        if not frame.filename.startswith(_CORE) and Path(frame.filename).name != "contextlib.py"
    ]
    shown = (foreign or frames)[-_FRAMES:]
    return "".join(f"\n  at {frame.filename}:{frame.lineno} in {frame.name}" for frame in shown)

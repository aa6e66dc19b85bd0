"""The errors whose text is safe to show. None of them may quote a value from a row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RowmillError(Exception):
    """An expected failure: its message names the place and the remedy."""

    exit_code = 1
    """The status with which the command line exits."""


class JobError(RowmillError):
    """The job or the call is wrong, so a retry cannot help. Each argument is one problem."""

    exit_code = 2

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class RunError(RowmillError):
    """The job is valid, but the run failed."""


class UnavailableError(RunError):
    """A server is unavailable. A follower tries again later; any other run fails."""


class TransientError(UnavailableError):
    """A connection was refused or lost. The run is retried if that cannot duplicate rows."""


class BadRowError(RunError):
    """One row cannot be processed. Under `on_error: reject` it is set aside."""


class NamesError(BadRowError):
    """An error about field names in a document. Its message omits them, as they may be data."""

    quoting = ""
    """The message with the names, which is shown if the job protects nothing."""


class OutputClosedError(RowmillError):
    """The program that reads standard output has closed it, as `head` does."""

    exit_code = 0


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Name this field in the message of any error that is raised in the block."""
    try:
        yield
    except BaseException as error:
        vars(error).setdefault("rowmill_field", field)
        raise


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return "; did you mean 'x'?" for the nearest known name, or nothing."""
    folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f"; did you mean {folded[close[0]]!r}?" if close else ""

"""The errors whose text is safe to show. None of them may quote a value from a row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RowmillError(Exception):
    """An expected failure: its message names the place and the remedy."""

    exit_code = 1


class JobError(RowmillError):
    """The job or the call is wrong, so running it again unchanged cannot help."""

    exit_code = 2

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class RunError(RowmillError):
    """The job is sound, but the run failed."""


class UnavailableError(RunError):
    """A server is away, and has been waited for if that is sensible. Only a follower goes on."""


class TransientError(UnavailableError):
    """A connection was refused or lost. The run is tried again, where that doubles nothing."""


class BadRowError(RunError):
    """One row cannot be processed. Under `on_error: reject` it is set aside."""


class NamesError(BadRowError):
    """Concerns names within a document, which may be data, so only `quoting` gives them."""

    quoting = ""
    """The message for a job that protects nothing."""


class OutputClosedError(RowmillError):
    """The reader of standard output went away, as `head` does."""

    exit_code = 0


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Have the report of any error raised in here name this field."""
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

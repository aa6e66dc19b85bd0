"""The one retry loop, for a run and for a follower."""

from collections.abc import Callable
from typing import Final

import attrs

from rowmill.errors import UnavailableError
from rowmill.toolkit import back_off

POLL_SECONDS: Final = 5.0
"""How long a follower waits, by default, between polls of a source that has no change log."""


@attrs.define
class Retries:
    """Repeats an attempt until the work is done, waiting longer after each consecutive outage."""

    may_retry: Callable[[UnavailableError, int], bool]
    """Decides, given the error and the number of failures before it."""
    wait: Callable[[UnavailableError, float], None]
    _failures: int = 0

    def repeat(self, attempt: Callable[[], None], *, until: Callable[[], bool]) -> None:
        while not until():
            try:
                attempt()
            except UnavailableError as error:
                if not self.may_retry(error, self._failures):
                    raise
                self._failures += 1
                self.wait(error, back_off(self._failures - 1))

    def succeeded(self) -> None:
        """Reset the count of failures, because a round has committed."""
        self._failures = 0

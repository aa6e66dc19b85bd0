"""The one retry loop, for a run and for a follower."""

from collections.abc import Callable
from typing import Final

import attrs

from rowmill.errors import UnavailableError
from rowmill.toolkit import back_off

POLL_SECONDS: Final = 5.0
"""How long a follower waits, by default, before it asks a source without a log again."""


@attrs.define
class Retries:
    """Makes attempts until the work is done, and waits longer after each outage in a row."""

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
        """Start counting failures anew, since a round has committed."""
        self._failures = 0

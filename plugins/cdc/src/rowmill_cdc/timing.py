"""When gathered changes move on, and when a round ends."""

import time
from typing import Final

ROUND_SECONDS: Final = 1.0
"""How long a round reads the log before its outputs commit."""
GATHER_SECONDS: Final = 0.01
"""How long a change waits for others to join its batch, since each batch has a fixed cost."""
_IDLE_SAVE_SECONDS: Final = 10.0


class RoundClock:
    """Times one reader's rounds. A round may end only between two of the source's transactions."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._saved = float("-inf")

    def start(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds_left(self) -> float:
        return max(self._started + ROUND_SECONDS - time.monotonic(), 0)

    def should_save(self, *, has_changes: bool) -> bool:
        """Say whether to move the position, which costs a write to every output.

        While only other tables change, it moves now and then, so that the log can be released.
        """
        now = time.monotonic()
        if has_changes or now - self._saved >= _IDLE_SAVE_SECONDS:
            self._saved = now
            return True
        return False

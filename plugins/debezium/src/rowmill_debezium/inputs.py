"""The interface that the two inputs of events, files and Redis streams, implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Final, NamedTuple

from rowmill import JobError
from rowmill.toolkit import RESET_ADVICE, read_versioned
from rowmill_debezium.events import Message

FORMAT_VERSION: Final = 1


class Span(NamedTuple):
    """The messages that follow a position."""

    messages: Callable[[], Iterable[Message]]
    marks: dict[str, Any]
    """The position in each file or stream, once the messages have been read."""
    is_empty: bool
    has_more: bool = False
    is_sampled: bool = False
    """Whether `sample` gave all of these messages."""


class Input(ABC):
    kind: str
    poll_seconds: float
    locations: Collection[str] = ()

    @abstractmethod
    def sample(self) -> Iterable[Message]:
        """Yield the messages from which the job is planned."""

    @abstractmethod
    def span(self, marks: Mapping[str, Any]) -> Span:
        """Return the messages after `marks`, up to the end that `look` last found."""

    @abstractmethod
    def look(self) -> None:
        """Learn where the input ends now."""

    @abstractmethod
    def waiting(self, marks: Mapping[str, Any]) -> int:
        """Count the messages after `marks`."""

    def would_read(self, location: str) -> bool:
        return False

    def close(self) -> None:
        return

    def position(self, marks: Mapping[str, Any]) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, self.kind: marks}

    def marks(self, position: Any) -> Mapping[str, Any]:
        if position is None:
            return {}
        position = read_versioned(position, dict[str, Any], FORMAT_VERSION)
        if self.kind not in position:
            raise JobError(f"its checkpoint is not from {self.kind}; {RESET_ADVICE}")
        return dict(position[self.kind])

"""The contract of a runner, which lends a run other processes or machines."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeVar

_Result = TypeVar("_Result")


class Crew(ABC):
    """Workers that make calls. A call pickles, never raises, and does no harm if repeated."""

    size: int
    """How many calls it can make at once."""

    @abstractmethod
    def on_each(self, call: Callable[[], _Result]) -> Mapping[str, _Result]:
        """Make a call on every worker, and return the results by the workers' names."""

    @abstractmethod
    def submit(self, call: Callable[[threading.Event], _Result]) -> Callable[[], _Result]:
        """Start a call on any worker, and return a function that waits for its result.

        If the worker dies, another makes the call. Its event is set once it is not wanted.
        """

    @abstractmethod
    def close(self) -> None:
        """End the calls that are unfinished, wait until they have ended, and let the workers go.

        It may be called again.
        """


class Runner(ABC):
    """Where partitions are moved. A subclass is a `@component` whose fields are its options."""

    @abstractmethod
    def open(self) -> Crew:
        """Reach the workers, or raise JobError if they are unfit to run a job.

        Calls hold the job's passwords and keys.
        """

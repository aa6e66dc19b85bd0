"""The contract of a runner, which runs a job's tasks in other processes or on other machines."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeVar

_Result = TypeVar("_Result")


class Crew(ABC):
    """A pool of workers that run calls.

    A call is picklable, never raises, and is safe to repeat.
    """

    size: int
    """How many calls it can run at once."""

    @abstractmethod
    def on_each(self, call: Callable[[], _Result]) -> Mapping[str, _Result]:
        """Run a call on every worker, and return the results by worker name."""

    @abstractmethod
    def submit(self, call: Callable[[threading.Event], _Result]) -> Callable[[], _Result]:
        """Start a call on any worker, and return a function that waits for its result.

        If the worker dies, another runs the call. Set the call's event to cancel it.
        """

    @abstractmethod
    def close(self) -> None:
        """Cancel the unfinished calls, wait for them to end, and release the workers.

        It may be called more than once.
        """


class Runner(ABC):
    """Provides workers. A subclass is a `@component` whose fields are its options."""

    @abstractmethod
    def open(self) -> Crew:
        """Connect to the workers, or raise JobError if they cannot run a job.

        The calls that they receive contain the job's passwords and keys.
        """

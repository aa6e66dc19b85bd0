"""The contract of a runner: its workers make calls, in other processes."""

import operator
import os
import threading
from contextlib import closing
from functools import partial

from rowmill.registry import Kind
from rowmill.testing.trial import Checker, Options, require


def check_runner(component: type | str, options: Options = None) -> None:
    """Check a runner against workers that are running."""
    checker = Checker(Kind.RUNNER, component, options)
    with checker.check("open"), closing(checker.component.open()) as crew:
        require(crew.size >= 1, "a crew has at least one worker")
        with checker.check("on_each"):
            processes = set(crew.on_each(os.getpid).values())
            require(processes - {os.getpid()}, "no other process made the call")
        with checker.check("submit"):
            calls = [partial(_numbered, number) for number in range(3 * crew.size)]
            results = map(operator.call, [crew.submit(call) for call in calls])
            wanted = [(number, False) for number in range(len(calls))]
            require(
                list(results) == wanted, "each call must get an unset event, and give its result"
            )
        crew.close()  # the run may close it twice
    checker.end()


def _numbered(number: int, unwanted: threading.Event) -> tuple[int, bool]:
    return number, unwanted.is_set()

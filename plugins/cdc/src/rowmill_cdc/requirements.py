"""Reporting the settings and grants that a server lacks."""

from collections.abc import Iterable
from typing import NamedTuple

from rowmill import JobError


class MissingSetting(NamedTuple):
    """A setting or grant that is missing, and the statement that supplies it."""

    problem: str
    statement: str
    afterwards: str = ""
    """What the statement needs to take effect, such as "restart the server"."""

    def __str__(self) -> str:
        steps = f"run this, then {self.afterwards}" if self.afterwards else "run this"
        return f"{self.problem}; {steps}: {self.statement};"


def require(unmet: Iterable[MissingSetting | str]) -> None:
    """Report everything that is missing at once."""
    if problems := dict.fromkeys(map(str, unmet)):
        raise JobError(*problems)

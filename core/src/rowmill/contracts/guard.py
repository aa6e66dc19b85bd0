"""The contract of a guard, which watches every job that protects anything."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from rowmill.contracts.context import Context
from rowmill.contracts.lineage import BoundStep
from rowmill.contracts.transform import Step, Transform
from rowmill.data.batch import Batch
from rowmill.data.schema import Schema
from rowmill.data.values import Row
from rowmill.errors import JobError


@attrs.frozen(kw_only=True)
class PlanView:
    """What a guard sees of the plan."""

    tables: Mapping[str, Schema]
    """As the source gives them."""
    steps: Mapping[str, Sequence[BoundStep]]
    """Each table's steps, in order."""
    remembers: bool
    """Whether the job's name stands for the same job from run to run."""
    has_file: bool
    """Whether commands such as `check` can be run on the job."""
    spell: Callable[[str, str | Sequence[str]], str]
    """Writes an option and its value as this job's author would: in YAML, as a flag or a call."""


class AddedStep(NamedTuple):
    """A step that a guard adds to one table."""

    before: int
    """The index of the job's step that it goes before."""
    table: str
    label: str
    transform: Transform


class StepTrace(NamedTuple):
    """A batch on its way through one protecting step."""

    step: Step
    before: Batch
    after: Batch


class Violation(NamedTuple):
    """Why a row must not go on. The reason quotes no value."""

    reason: str
    concerns_key: bool = False
    """Whether the row's key must be left out of its reject record."""
    fields: Collection[str] = ()
    """The top-level fields at fault. A change's old image goes on without them, if it can."""


class Watch:
    """A guard at work on one plan. The methods come in the order in which they are called."""

    withheld: Collection[str] = ()
    """The tables that no output gets, as known after `amend`."""

    def amend(self, view: PlanView) -> Iterable[AddedStep]:
        """Return steps to add, or raise JobError. All steps are then bound again."""
        return ()

    def start(self, view: PlanView, saved_state: Any, *, follows: bool) -> None:
        """See the final plan and what `saved_state` last gave, if any. It may raise JobError."""
        return

    def accept(self) -> bool:
        """In `check --accept`, before `start`: take the source as it is, and `commit` that.

        Return whether it must see the rows of tables with an open schema for this.
        """
        return False

    def for_workers(self) -> "Guard":
        """Return a guard that pickles, and watches a worker's rows as this watch would.

        It must add the same steps, and needs no file. It is never asked to commit.
        """
        raise JobError("it must see every row in one process")

    def before_steps(self, batch: Batch) -> None:
        """See a batch as it was read. It may raise JobError."""
        return

    def after_steps(self, batch: Batch, traces: Sequence[StepTrace]) -> Mapping[int, Violation]:
        """Object to rows, by index, that are about to reach the outputs or a step that holds them.

        These become bad rows. Positions tell which rows of the passages they were made from.
        """
        return {}

    def known_fields(self, table: str) -> Collection[tuple[str, ...]] | None:
        """For an open schema: give the path of each field that it has let pass without a rule.

        A last name of ** stands for anything. None means that it cannot tell.
        """
        return None

    def may_record(self, table: str, key: Row) -> bool:
        """Say whether the key of a row that failed in a step may be saved."""
        return True

    def saved_state(self) -> Any:
        """Return plain JSON values for the checkpoint that is about to be committed."""
        return None

    def commit(self) -> None:
        """Learn that every output has committed a round."""
        return


class Guard(ABC):
    """A subclass is a `@component` whose options all have defaults, and are keys of a job."""

    @abstractmethod
    def watch(self, context: Context) -> Watch:
        """Begin to watch one plan, writing nothing."""

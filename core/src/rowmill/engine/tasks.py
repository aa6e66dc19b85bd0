"""What a worker does: move some partitions, or run the steps on one batch."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache
from typing import Any

import attrs

from rowmill.data.batch import Batch
from rowmill.engine.assignment import Assignment
from rowmill.engine.collector import fewer_full_collections
from rowmill.engine.delivery import Delivery
from rowmill.engine.diagnostics import without_causes
from rowmill.engine.flow import Piece, held_until_rules_match, transformed
from rowmill.engine.plan import Plan
from rowmill.engine.rejects import Rejection
from rowmill.engine.report import Counts
from rowmill.errors import RowmillError, RunError


@attrs.define(repr=False)
class Outcome:
    """All that a task did besides writing. It counts only if it arrives, and only once."""

    error: RowmillError | None = None
    needs_more: bool = False
    """Whether it gave up, since its rows were too few to confirm a rule and so to be shown."""
    batch: Batch | None = None
    receipts: list[tuple[int, int, Any]] = attrs.field(factory=list)
    """Each with its output's index and its part's number."""
    tables: dict[str, Counts] = attrs.field(factory=dict)
    rows_seen: list[int] = attrs.field(factory=list)
    """For each of the plan's stages."""
    activities: list[tuple[Counter[str], list[str], set[str]]] = attrs.field(factory=list)
    """The counts, notes and found rules of each of the plan's contexts."""
    closing_notes: dict[int, list[str]] = attrs.field(factory=dict)
    """What each stage that got rows said at its end, by its index."""
    rejections: list[Rejection] = attrs.field(factory=list)


class _TooFewRowsError(Exception):
    pass


def try_out(assignment: Assignment) -> RowmillError | None:
    """Find what keeps this worker from the job, before any row is written."""

    def work() -> Outcome:
        with assignment.planned():
            return Outcome()

    return _caught(work).error


def move_partitions(
    assignment: Assignment,
    first: int,
    partitions: Sequence[Any],
    matched_rules: Sequence[str],
    is_last: bool,
    unwanted: threading.Event,
) -> Outcome:
    def stop_if_unwanted(_table: str) -> None:
        if unwanted.is_set():
            raise RunError("the run has ended")

    def confirmed(plan: Plan, pieces: Iterator[Piece]) -> Iterator[Piece]:
        yield from pieces
        if plan.rules.unmatched() and not is_last:
            raise _TooFewRowsError

    def work() -> Outcome:
        with (
            assignment.planned() as plan,
            suppress(_TooFewRowsError),
            closing(Delivery(plan, begins=False)) as delivery,
        ):
            _start_counting(plan)
            plan.rules.recall(matched_rules)
            with closing(transformed(plan, partitions, stop_if_unwanted, first=first)) as made:
                is_staged = all(outlet.load.staged for outlet in plan.outlets)
                held = held_until_rules_match(plan, confirmed(plan, made))
                for piece in made if is_staged else held:
                    delivery.send(piece, plan.outlets)
            delivery.flush()
            receipts = [
                (index, part, receipt)
                for index, outlet in enumerate(plan.outlets)
                for part, receipt in delivery.receipts[outlet]
            ]
            return attrs.evolve(_account(plan), receipts=receipts)
        return Outcome(needs_more=True)

    return _caught(work)


def run_steps(assignment: Assignment, batch: Batch, _unwanted: threading.Event) -> Outcome:
    def work() -> Outcome:
        plan, _ = _lasting_plan(assignment)
        _start_counting(plan)
        chain = plan.chains[batch.schema.table]
        result = chain.apply(attrs.evolve(batch, schema=chain.input))
        return attrs.evolve(_account(plan), batch=result)

    return _caught(work)


@cache
def _lasting_plan(assignment: Assignment) -> tuple[Plan, ExitStack]:
    """Only processes that end with the run get batches, so a plan can stay open in them."""
    stack = ExitStack()
    return stack.enter_context(assignment.planned()), stack


def _caught(work: Callable[[], Outcome]) -> Outcome:
    """A runner would log an exception, whose text may quote a value."""
    try:
        with without_causes(), fewer_full_collections():
            return work()
    except RowmillError as error:
        return Outcome(error)
    except BaseException as error:
        return Outcome(RunError(f"a worker failed with {type(error).__name__}"))


def _start_counting(plan: Plan) -> None:
    """Forget what planning or an earlier task counted, which the run knows already."""
    plan.rejects.collected = []
    for context in plan.contexts:
        context.counts, context.notes = Counter(), []
    for chain in plan.chains.values():
        chain.counts = Counts()
    for stage in plan.stages:
        stage.rows_seen = 0


def _account(plan: Plan) -> Outcome:
    return Outcome(
        tables={table: chain.counts for table, chain in plan.chains.items()},
        rows_seen=[stage.rows_seen for stage in plan.stages],
        activities=[(each.counts, each.notes, set(each.found_rules)) for each in plan.contexts],
        closing_notes=dict(_closing_notes(plan)),
        rejections=plan.rejects.collected or [],
    )


def _closing_notes(plan: Plan) -> Iterator[tuple[int, list[str]]]:
    for index, stage in enumerate(plan.stages):
        if stage.rows_seen:
            stage.context.notes = []
            with plan.diagnostics.at(stage.part.place, on_rows=True):
                if any(map(len, stage.step.finish())):
                    raise RunError("the plugin held rows back, but its step lacks 'holds_rows'")
            yield index, stage.context.notes

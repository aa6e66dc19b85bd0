"""Rounds: a planned job moves rows and commits them, and again while its source has more."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple

import attrs
import msgspec

from rowmill.components.destination import Start
from rowmill.components.runner import Runner
from rowmill.components.source import Demand, Next
from rowmill.data.batch import Batch
from rowmill.engine.delivery import Delivery
from rowmill.engine.events import Committed, Outlet, Progress
from rowmill.engine.flow import Piece, flow
from rowmill.engine.ledger import Ledger
from rowmill.engine.plan import Plan
from rowmill.engine.state import LocalState
from rowmill.engine.team import Team
from rowmill.errors import JobError


class Pass(NamedTuple):
    """One reading of the source, for the outputs that stand at the same position."""

    outlets: Sequence[Outlet]
    partitions: Sequence[Any]


class Rounds:
    """Making one completes the planning, and still writes nothing."""

    def __init__(
        self,
        plan: Plan,
        *,
        follow: bool = False,
        allow_new_steps: bool = False,
        workers: int | None = 1,
        runner: Runner | None = None,
    ) -> None:
        self.plan = plan
        self._follow = follow
        if follow and (holder := next((s for s in plan.stages if s.step.holds_rows), None)):
            raise plan.diagnostics.failure(
                JobError, f"{holder.part.place}: it needs the whole input, so the run must end"
            )
        if follow and not plan.reader.resumes:
            raise plan.diagnostics.failure(
                JobError,
                f"{plan.job.source.place}: it cannot be followed, since it gives every row each "
                "time; have it read only what is new ('incremental'), or use a change source",
            )
        self._ledger = ledger = Ledger(plan)
        plan.guards.start(ledger.memos, follows=follow)
        self._is_first = True
        self._has_read = self._has_published = False
        for outlet in plan.outlets:
            with plan.diagnostics.at(outlet.part.place):
                ledger.verify(outlet, allow_new_steps=allow_new_steps)
                outlet.context.replaced_tables = ledger.replacements(outlet)
                outlet.load.start(start := ledger.start(outlet), reconciles=plan.reader.reconciles)
                if start is not Start.RESUME and (raw := list(ledger.raw_leftovers(outlet))):
                    raise JobError(*raw)
        self._passes = self._plan_passes()
        self._team = Team(plan, workers, runner, self._passes)

    def _plan_passes(self) -> list[Pass]:
        plan, ledger = self.plan, self._ledger
        demand = attrs.evolve(plan.demand, follow=self._follow)
        if not plan.reader.resumes:
            return [Pass(plan.outlets, plan.partitions(demand))]
        groups: dict[object, list[Outlet]] = {}
        for outlet in plan.outlets:
            position = msgspec.json.encode(ledger.position(outlet), order="sorted")
            needs = ledger.secret(outlet), ledger.rereads(outlet), ledger.replacements(outlet)
            groups.setdefault((position, needs), []).append(outlet)
        if len(groups) > 1:
            self._allow_several_passes()
        demand = attrs.evolve(demand, shares_end=len(groups) > 1)
        return [
            Pass(outlets, plan.partitions(self._demand(demand, outlets[0])))
            for outlets in groups.values()
        ]

    def _demand(self, demand: Demand, outlet: Outlet) -> Demand:
        ledger = self._ledger
        since, secret = ledger.position(outlet), ledger.secret(outlet)
        return attrs.evolve(demand, since=since, secret=secret, reread=ledger.rereads(outlet))

    def _allow_several_passes(self) -> None:
        plan = self.plan
        for stage in (stage for chain in plan.chains.values() for stage in chain.stages):
            if stage.step.holds_rows:
                raise plan.diagnostics.failure(
                    JobError,
                    f"{stage.part.place}: it needs the whole input, but the outputs stand at "
                    "different checkpoints; run 'rowmill reset' to load everything again",
                )
        plan.source_context.note("the outputs stood apart, so it was read once for each position")

    @property
    def can_repeat(self) -> bool:
        """Say whether this round may be tried again after a failure, with nothing doubled."""
        if self.plan.reader.resumes or not self._has_read:
            return True
        loads = [outlet.load for outlet in self.plan.outlets]
        is_harmless = all(load.staged or load.repeatable for load in loads)
        has_published = self._has_published and any(load.staged for load in loads)
        return self.plan.reader.repeatable and is_harmless and not has_published

    @property
    def has_new_steps(self) -> bool:
        return bool(self._ledger.with_other_steps)

    def adopt(self) -> None:
        """Record that the job is followed, with the steps that it has now."""
        plan, ledger = self.plan, self._ledger
        for outlet in ledger.with_other_steps:
            ledger.save(outlet, ledger.draft(outlet, ledger.position(outlet), is_committed=False))
        if plan.job.remembers:
            with suppress(OSError):  # in a read-only folder the checkpoints must do
                LocalState(plan.job).update(followed=True)

    def move(self, stack: ExitStack) -> None:
        """Stage a round's rows. Leaving the stack discards whatever was not committed."""
        plan = self.plan
        if self._is_first:
            self._begin_reading()
        else:
            self._passes = self._plan_passes()
        self._is_first = False
        self._delivery = delivery = stack.enter_context(closing(Delivery(plan)))
        # A resumed output is left alone until a row comes for it.
        starts_anyway = (
            outlet
            for outlet in plan.outlets
            if self._ledger.start(outlet) is not Start.RESUME or outlet.load.is_behind
        )
        delivery.begin(plan.outlets if plan.reader.reconciles else starts_anyway)
        self._has_read = True
        self._positions: dict[Outlet, Any] = {}
        for outlets, partitions in self._passes:
            emptied = self._emptied(outlets[0]) if outlets else ()
            if emptied or not self._team.move(outlets, partitions, delivery, self._report_progress):
                self._move_here(outlets, partitions, emptied)
            with plan.diagnostics.at(plan.job.source.place):
                self._positions |= dict.fromkeys(outlets, plan.reader.position())
        delivery.flush()
        self._team.conclude()

    def _emptied(self, outlet: Outlet) -> Collection[str]:
        """A source of changes sends its own truncation before it reads a table again."""
        return () if self.plan.reader.yields_changes else self._ledger.replacements(outlet)

    def _move_here(
        self, outlets: Sequence[Outlet], partitions: Sequence[Any], emptied: Collection[str]
    ) -> None:
        with ExitStack() as stack:
            pieces = flow(
                self.plan,
                partitions,
                immediate=not all(outlet.load.staged for outlet in outlets),
                after_batch=lambda _table: self._report_progress(),
                steps=self._team.steps(stack) if partitions else None,
            )
            for piece in self._after_truncations(stack.enter_context(closing(pieces)), emptied):
                self._delivery.send(piece, outlets)

    def _after_truncations(
        self, pieces: Iterable[Piece], tables: Collection[str]
    ) -> Iterator[Piece]:
        waiting = set(tables)
        for piece in pieces:
            if piece.table in waiting:
                waiting.remove(piece.table)
                yield piece._replace(batch=Batch.truncation(self.plan.chains[piece.table].output))
            yield piece

    def _begin_reading(self) -> None:
        plan, ledger = self.plan, self._ledger
        plan.rejects.forget_keys(ledger.newly_protected_keys())
        for outlet in plan.outlets:
            if ledger.start(outlet) is Start.RESUME:  # no row may come, and so no `begin`
                with plan.diagnostics.at(outlet.part.place):
                    outlet.load.recover()
        with plan.diagnostics.at(plan.job.source.place):
            opening = plan.reader.begin()
        if plan.reader.resumes and opening is not None:
            for outlet in plan.outlets:
                if ledger.position(outlet) is None:
                    ledger.save(outlet, ledger.draft(outlet, opening, is_committed=False))

    def _report_progress(self) -> None:
        plan = self.plan
        read = sum(chain.counts.read for chain in plan.chains.values())
        with plan.diagnostics.at(plan.job.source.place):
            expected = plan.reader.estimate_rows()
        plan.emit(Progress(plan.job, read, expected))

    def commit(self) -> None:
        plan, ledger = self.plan, self._ledger
        self._has_published = True
        for outlet in plan.outlets:
            checkpoint = ledger.draft(outlet, self._positions[outlet], is_committed=True)
            is_published = self._delivery.commit(outlet, checkpoint.encode())
            start = ledger.start(outlet)
            ledger.save(outlet, checkpoint, is_published=is_published)
            if plan.reader.resumes and start is not Start.RESUME:
                with plan.diagnostics.at(outlet.part.place):
                    outlet.load.start(Start.RESUME, reconciles=plan.reader.reconciles)
        plan.guards.commit()

    def finish(self) -> Next:
        """Tell the source and the listeners that every output has committed."""
        plan = self.plan
        with plan.diagnostics.at("the output is published, but the job's state was not saved"):
            plan.rules.remember()
        with plan.diagnostics.at(plan.job.source.place):
            following = plan.reader.acknowledge()
        position = next(iter(self._positions.values()), None)
        plan.emit(Committed(plan.job, plan.report(), plan.reader, position))
        return following

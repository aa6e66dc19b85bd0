"""Planning: get the schemas, bind each step, and let the destinations accept the result."""

import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from rowmill.components.context import BadRow, Context
from rowmill.components.source import Demand
from rowmill.data.constraints import after_step
from rowmill.data.schema import Schema
from rowmill.engine.chain import Chain
from rowmill.engine.changes import keys_of
from rowmill.engine.collisions import collisions
from rowmill.engine.diagnostics import Diagnostics
from rowmill.engine.events import Listener, Noted, Outlet, StepApplied, emitter, ignore
from rowmill.engine.exposure import exposures
from rowmill.engine.guards import Guards
from rowmill.engine.images import needs_full_images
from rowmill.engine.rejects import Rejects
from rowmill.engine.report import Activity, JobReport
from rowmill.engine.rules import Rules
from rowmill.engine.stage import Stage
from rowmill.engine.state import LocalState
from rowmill.errors import JobError, did_you_mean
from rowmill.job.builder import Problems
from rowmill.job.model import Job, JobOutput, JobStep, Part, is_called


class Plan:
    """A job bound to its open source. Making one reads no row and writes nothing."""

    def __init__(
        self,
        job: Job,
        stack: ExitStack,
        *,
        show_sensitive: bool,
        on_event: Listener,
        follow: bool = False,
    ) -> None:
        self.job = job
        self.emit = emit = emitter(job, on_event)
        self.diagnostics = Diagnostics(job, show_sensitive=show_sensitive)
        self.rejects = Rejects(job, self.diagnostics, emit)
        self.refused: set[tuple[str, str]] = set()
        """The table and place of each row that an output set aside."""
        self.stuck: Part | None = None
        """An output that was given up in the middle of a write. Closing it would wait too."""
        self._stack = stack
        self._contexts: list[tuple[Part, Context]] = []
        self.workers_context = Context(job=job.name, directory=job.directory)
        self._problems = Problems()
        stack.callback(self.rejects.close)
        self.source_context = self._context(job.source, self._on_unread)
        with self.diagnostics.at(job.source.place):
            self.source_context.is_followed = follow or (
                job.remembers and "followed" in LocalState(job).load()
            )
            self.reader = job.source.component.open(self.source_context)
        stack.callback(self._close, job.source, self.reader.close)

        self.guards = Guards(job, self.reader, self.diagnostics)
        steps, schemas = self._bind_all()
        for post in self.guards.posts:
            self._pass_on_notes(post.part, post.context)
            if not self._problems.placed and self.guards.amend(post):
                steps, schemas = self._bind_all()
        by_table = defaultdict(list)
        for stage in (stage for stages in steps for stage in stages):
            by_table[stage.input.table].append(stage)
        self.chains = {
            schema.table: Chain(
                schema,
                by_table[schema.table],
                self.diagnostics,
                self.rejects,
                self.guards,
                lambda *details: emit(StepApplied(job, *details)),
            )
            for schema in self.reader.schemas
        }
        self.rules = Rules(job, steps, self.diagnostics)
        for stage in self.stages:
            stage.context.may_save = self.rules.allow_saving
        self._stop_for([])  # a step that is not bound may be why a rule seems absent
        self._stop_for(self.rules.absent())
        self.outlets = [outlet for part in job.outputs for outlet in self._accept(part, schemas)]
        self._stop_for([])
        self._stop_for(self._undelivered() + list(self._unkept_promises()))
        self.demand = Demand(
            full_images=self._tables_needing_images(),
            whole_updates=frozenset(self.chains if self.rejects.are_allowed else ()),
            repeats=not all(outlet.load.staged for outlet in self.outlets),
            protects=lambda table, field: self.chains[table].protects(field),
            protects_path=lambda table, path: self.chains[table].protects_path(path),
            merges=lambda table: all(
                outlet.load.merges(self.chains[table].output) for outlet in self.outlets_of(table)
            ),
        )

    @property
    def contexts(self) -> list[Context]:
        """Those of the guards, the source, the steps and the outputs, as in any plan of the job."""
        return [post.context for post in self.guards.posts] + [c for _, c in self._contexts]

    def at_close(self, callback: Callable[[], None]) -> None:
        self._stack.callback(callback)

    def partitions(self, demand: Demand) -> list[Any]:
        with self.diagnostics.at(self.job.source.place):
            return list(self.reader.partitions(demand))

    def _stop_for(self, problems: list[str]) -> None:
        if problems := [problem for _, problem in self._problems.placed] + problems:
            raise self.diagnostics.failure(JobError, *dict.fromkeys(problems))

    def _context(self, part: Part, on_bad_row: Callable[[BadRow], None]) -> Context:
        context = Context(job=self.job.name, directory=self.job.directory, on_bad_row=on_bad_row)
        self._pass_on_notes(part, context)
        self._contexts.append((part, context))
        return context

    def _pass_on_notes(self, part: Part, context: Context) -> None:
        context.on_note = lambda text: self.emit(Noted(self.job, part.label, text))

    def _close(self, part: Part, close: Callable[[], None]) -> None:
        if part is not self.stuck:
            with self.diagnostics.at(part.place, on_rows=True):
                close()

    def _selected(self, part: Part, schemas: dict[str, Schema]) -> list[str]:
        if route := part.route:
            taken = [schema.table for schema in self.reader.schemas if route.takes(schema)]
            if not (taken or route.optional):
                asked = route.selection.get("table", "")
                hint = did_you_mean(asked, schemas) or f" (it has: {', '.join(schemas)})"
                self._problems.add((), f"job {route.name}: it takes no table of the source{hint}")
            return taken
        if part.tables is None:
            return list(schemas)
        selected: dict[str, None] = {}
        for name in part.tables:
            found = [table for table, schema in schemas.items() if is_called(schema, name)]
            if not found:
                hint = did_you_mean(name, schemas) or f" (it has: {', '.join(schemas)})"
                self._problems.add((), f"{part.place}: the source has no table {name!r}{hint}")
            selected |= dict.fromkeys(found)
        return list(selected)

    def _bind_all(self) -> tuple[list[list[Stage]], dict[str, Schema]]:
        del self._contexts[1:]  # those of an earlier binding
        schemas = {schema.table: schema for schema in self.reader.schemas}
        steps = [self._bind(part, schemas) for part in self.guards.steps]
        self.guards.see(steps)
        return steps, schemas

    def _bind(self, part: JobStep, schemas: dict[str, Schema]) -> list[Stage]:
        """Bind a step to each of its tables, whose schemas it then replaces."""
        context = self._context(part, lambda bad: self.chains[bad.table].on_bad_row(part, bad))
        context.resumes = self.reader.resumes
        stages, referring = [], defaultdict(list)
        for name, schema in schemas.items():
            for parent in {key.table for key in schema.foreign_keys}:
                referring[parent].append(name)
        for table in self._selected(part, schemas):
            with self._problems.at(), self.diagnostics.at(part.place):
                step = part.component.bind(schemas[table], context)
                self._stack.callback(self._close, part, step.close)
                stages.append(Stage(part, schemas[table], step, context))
                schemas |= after_step(
                    schemas, step.schema, table, referring[table], step.follow, step.keeps_distinct
                )
        return stages

    def _accept(self, part: JobOutput, schemas: dict[str, Schema]) -> Iterator[Outlet]:
        context = self._context(part, partial(self._on_refused, part))
        context.brings_changes = self.reader.yields_changes
        context.resumes = self.reader.resumes
        context.selection = part.route.name if part.route else ",".join(sorted(part.tables or ()))
        withheld = self.guards.withheld
        tables = [table for table in self._selected(part, schemas) if table not in withheld]
        if not tables and (part.route or withheld):
            return
        with self._problems.at(), self.diagnostics.at(part.place):
            load = part.component.plan([schemas[table] for table in tables], context)
            self._stack.callback(self._close, part, load.close)
            if self.reader.yields_changes and not load.accepts_changes:
                raise JobError("it cannot apply the source's updates and deletes; choose another")
            for table in tables:
                if found := list(collisions(self.chains[table].stages, schemas[table], load)):
                    raise JobError(*found)
            yield Outlet(part, load, context, frozenset(tables))

    def outlets_of(self, table: str) -> list[Outlet]:
        return [outlet for outlet in self.outlets if table in outlet.tables]

    def _undelivered(self) -> list[str]:
        return [
            f"{self.job.source.place}: no output takes the table {table!r}; add an output for it"
            for table in self.chains
            if self.job.outputs and not (self.outlets_of(table) or table in self.guards.withheld)
        ]

    def _unkept_promises(self) -> Iterator[str]:
        immediate = [outlet.part.label for outlet in self.outlets if not outlet.load.staged]
        for chain in self.chains.values():
            yield from exposures(chain.stages)
            for stage in chain.stages:
                if stage.step.veto and immediate:
                    yield (
                        f"{stage.part.place}: {stage.step.veto!r} is judged after the last row, "
                        f"but {immediate[0]} shows rows at once; remove it, or write to a file"
                    )

    @property
    def stages(self) -> list[Stage]:
        return [stage for chain in self.chains.values() for stage in chain.stages]

    def _tables_needing_images(self) -> frozenset[str]:
        needing = set()
        sends_keys = self.reader.yields_changes or self.reader.reconciles
        for table, chain in self.chains.items() if sends_keys else ():
            loads = [outlet.load for outlet in self.outlets_of(table)]
            with self._problems.at():
                if needs_full_images(self.reader, chain, loads):
                    needing.add(table)
        self._stop_for([])
        return frozenset(needing)

    def _on_unread(self, bad: BadRow) -> None:
        self.rejects.admit(self.job.source, bad)
        self.rejects.record(self.job.source, bad, None)
        self.chains[bad.table].counts.read += 1
        self.chains[bad.table].counts.rejected += 1

    def _on_refused(self, part: JobOutput, bad: BadRow) -> None:
        self.rejects.admit(part, bad)
        key = keys_of(bad.row).documents()[0] if bad.row else None
        self.rejects.record(part, bad, key or None)
        self.refused.add((bad.table, bad.place))

    def report(self) -> JobReport:
        activities = [
            Activity(part.label, dict(context.counts), context.notes)
            for part, context in self._contexts
        ] + self.guards.activities()
        if (workers := self.workers_context).counts or workers.notes:
            activities.append(Activity("workers", dict(workers.counts), workers.notes))
        tables = {table: chain.counts for table, chain in self.chains.items()}
        path = self.rejects.path
        return JobReport(self.job.name, tables, activities, str(path) if path else None)


@contextmanager
def planned(
    jobs: Sequence[Job],
    *,
    show_sensitive: bool = False,
    on_event: Listener = ignore,
    follow: bool = False,
) -> Iterator[list[Plan]]:
    """Plan every job, so that none starts if another is wrong."""
    if hasattr(signal, "siginterrupt"):
        # Polars' handler has the system resume any wait, so Ctrl-C would never end one.
        signal.siginterrupt(signal.SIGINT, True)
    with ExitStack() as stack:
        problems, plans = Problems(), []
        for job in jobs:
            with problems.at():
                plan = Plan(
                    job, stack, show_sensitive=show_sensitive, on_event=on_event, follow=follow
                )
                plans.append(plan)
        problems.raise_any()
        refuse_overwrites(plans)
        yield plans


def refuse_overwrites(plans: list[Plan]) -> None:
    users = {at: f"read by {p.job.source.place}" for p in plans for at in p.reader.locations}
    for stage in (stage for plan in plans for stage in plan.stages):
        users |= dict.fromkeys(stage.step.locations_read, f"read by {stage.part.place}")
    for plan in plans:
        writers = [(stage.part.place, stage.step.locations_written) for stage in plan.stages]
        writers += [(outlet.part.place, outlet.load.locations) for outlet in plan.outlets]
        for place, locations in writers:
            for location in locations:
                for source in (p.job.source for p in plans if p.reader.would_read(location)):
                    users.setdefault(location, f"read by {source.place} once it exists")
                if location in users:
                    raise plan.diagnostics.failure(
                        JobError,
                        f"{place}: {location} is also {users[location]}; write somewhere else",
                    )
                users[location] = f"written by {place}"

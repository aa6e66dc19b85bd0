"""A planned job in the form that workers get, and plan again for themselves."""

import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import attrs
import cloudpickle

from rowmill.contracts.context import Context
from rowmill.contracts.destination import Destination, Load
from rowmill.contracts.source import Reader, Source
from rowmill.data.batch import Batch
from rowmill.data.schema import Schema
from rowmill.engine.planning.plan import Plan
from rowmill.engine.planning.planner import Planner
from rowmill.engine.reporting.diagnostics import Diagnostics
from rowmill.errors import JobError
from rowmill.job.model import Job
from rowmill.registry import FILE_MODULE_PREFIX, Registry


class _Contents(NamedTuple):
    job: Job
    shapes: object
    files: Mapping[str, os.stat_result]


@attrs.frozen
class SerializedJob:
    """The pickled job. It contains secrets, so its `repr` leaves it out."""

    pickled: bytes = attrs.field(repr=False)
    show_sensitive: bool

    @classmethod
    def of(cls, plan: Plan, source: Source | None) -> "SerializedJob":
        """Without a source, workers get batches, run the steps and hand the results back."""
        job, loads = plan.job, {id(output.part): output.load for output in plan.outputs}
        outputs = (
            attrs.evolve(o, component=_PlannedDestination(loads.get(id(o)))) for o in job.outputs
        )
        schemas_only = _SchemasOnly(plan.reader.schemas, job.source.component.runs_user_code)
        theirs = attrs.evolve(
            job,
            source=attrs.evolve(job.source, component=source or schemas_only),
            outputs=tuple(outputs) if source else (),
            guards=plan.guards.for_workers(),
            remembers=False,
            registry=None,  # type: ignore[arg-type]
        )
        paths = [at for bound in plan.steps for at in bound.step.locations_read]
        if source:
            paths += plan.reader.locations
            paths += (str(path) for load in loads.values() for path in load.shared_paths)
        files = {at: os.stat(at) for at in paths if at.startswith("/") and os.path.exists(at)}  # noqa: PTH110, PTH116
        for name in [name for name in sys.modules if name.startswith(FILE_MODULE_PREFIX)]:
            cloudpickle.register_pickle_by_value(sys.modules[name])
        try:
            pickled = cloudpickle.dumps(_Contents(theirs, _shapes(plan), files))
        except Exception as error:
            reason = plan.diagnostics.describe(error, on_rows=False).partition("\n")[0]
            raise JobError(f"the job cannot be sent to a worker ({reason})") from None
        return cls(pickled, plan.diagnostics.shows_sensitive)

    @contextmanager
    def planned(self) -> Iterator[Plan]:
        """Plan the job on a worker, and raise JobError if the plan differs from the run's."""
        try:
            job, shapes, files = pickle.loads(self.pickled)
        except Exception as error:
            reason = f": {error}" if isinstance(error, ImportError) else ""
            raise JobError(
                f"a worker cannot load the job ({type(error).__name__}{reason})"
            ) from None
        job = attrs.evolve(job, registry=Registry())  # listeners and guards are the run's choice
        for path, status in files.items():  # for every task, since a worker may join late
            if not _is_same_file(Path(path), status):
                raise JobError(
                    f"{path} is not the same file there; mount one shared folder at the same "
                    "path on every machine"
                )
        with ExitStack() as stack, Diagnostics(job).at("a worker", on_rows=True):
            plan = Planner(job, stack, self.show_sensitive).plan()
            plan.guards.start({})
            if _shapes(plan) != shapes:
                raise JobError("it finds other columns than the run did; run again")
            for output in plan.outputs:
                with plan.diagnostics.at(output.part.place):
                    output.load.check_worker()
            yield plan


def _shapes(plan: Plan) -> object:
    return [
        (
            schema.table,
            schema.open,
            len(table_steps.steps),
            [(field.name, field.type) for field in schema.fields],
        )
        for table_steps in plan.tables.values()
        for schema in (table_steps.input, table_steps.output)
    ]


def _is_same_file(path: Path, theirs: os.stat_result) -> bool:
    """Compare times as well as inodes, which differ between machines on some network mounts."""
    if not path.exists():
        return False
    ours = path.stat()
    return ours.st_ino == theirs.st_ino or ours.st_mtime_ns == theirs.st_mtime_ns


@attrs.frozen
class _PlannedDestination(Destination):
    load: Load | None
    """None for an output that takes no table, and so is not asked."""

    def plan(self, schemas: Sequence[Schema], context: Context) -> Load:
        assert self.load is not None
        return self.load


@attrs.frozen(slots=False)
class _SchemasOnly(Source, Reader):
    schemas: Sequence[Schema]
    runs_user_code: bool

    def open(self, context: Context) -> Reader:
        return self

    def read(self, partition: object) -> Iterator[Batch]:
        return iter(())

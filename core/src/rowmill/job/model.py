"""A job, validated and ready to plan."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from rowmill.contracts.destination import Destination
from rowmill.contracts.guard import Guard
from rowmill.contracts.source import Source
from rowmill.contracts.transform import Transform
from rowmill.data.schema import Schema
from rowmill.data.selector import fold_name
from rowmill.job.names import require_name
from rowmill.job.secrets import Secrets
from rowmill.registry import Registry, installed_once

OnError = Literal["stop", "reject"]


def is_called(schema: Schema, name: str) -> bool:
    """A table may be named with or without its database schema."""
    bare = schema.table.removeprefix(f"{schema.namespace}.")
    return fold_name(name) in map(fold_name, (schema.table, bare, f"{schema.namespace}.{bare}"))


@attrs.frozen(kw_only=True, eq=False)
class Route:
    """A named share of a job's steps and outputs, for formats that have one job for each table."""

    name: str
    takes: Callable[[Schema], bool]
    """Whether a table, as the source describes it, goes this way."""
    selection: Mapping[str, str] = attrs.field(factory=dict)
    """The server, db, schema and table that it asks for, as the user wrote them."""
    optional: bool = False
    """Whether it may take no table."""


@attrs.frozen(kw_only=True)
class Part:
    """What a job says about any of its components."""

    uses: str
    label: str
    """Its name within the job, such as "step 2 (hash)"."""
    origin: str | None = None
    """The file and line that declare it."""
    tables: tuple[str, ...] | None = None
    """The tables that it applies to; None for all, or for those of its route."""
    route: Route | None = None
    written: Mapping[str, Any] | None = attrs.field(default=None, repr=False)
    """Its options in another format's terms, for display. They hold no secret."""
    implied: bool = False
    """Whether another format's loader added it, so that no file declares it."""

    @property
    def place(self) -> str:
        return f"{self.origin}: {self.label}" if self.origin else self.label

    def takes(self, schema: Schema) -> bool:
        """Say whether it applies to a table, as the source describes that."""
        if self.route:
            return self.route.takes(schema)
        return self.tables is None or any(is_called(schema, name) for name in self.tables)


@attrs.frozen(kw_only=True)
class JobSource(Part):
    component: Source


@attrs.frozen(kw_only=True)
class JobStep(Part):
    component: Transform
    optional: bool = False
    """Whether its rules may match nothing."""


@attrs.frozen(kw_only=True)
class JobOutput(Part):
    component: Destination


@attrs.frozen(kw_only=True, eq=False)
class Job:
    name: str = attrs.field(validator=lambda _job, _field, name: require_name(name))
    source: JobSource
    steps: tuple[JobStep, ...] = ()
    outputs: tuple[JobOutput, ...] = ()
    on_error: OnError = "stop"
    saves_rejects: bool = True
    """Whether rejected rows are listed in a file, or only counted."""
    retries: int = 4
    """How often a run is tried again after a lost or refused connection."""
    directory: Path = attrs.field(factory=Path.cwd)
    """What relative paths are relative to, and where `.rowmill/` is kept."""
    remembers: bool = True
    """Whether the name stands for the same job from run to run, so that state applies."""
    guards: Mapping[str, Guard] = attrs.field(factory=dict)
    """The guards that it gives options to, by name. The others have their defaults."""
    made_in: Literal["file", "pipe", "python"] = "file"
    secrets: Secrets = attrs.field(factory=Secrets, repr=False)
    registry: Registry = attrs.field(factory=installed_once, repr=False)

    @property
    def is_sensitive(self) -> bool:
        """Whether the text of an error raised on rows must be hidden."""
        return self.source.component.runs_user_code or any(
            step.component.protects or step.component.runs_user_code for step in self.steps
        )

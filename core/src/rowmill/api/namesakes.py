"""Gives distinct job names to a pipeline's resources that have the same name."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Final

import attrs

from rowmill.engine.state import LocalState
from rowmill.job.model import Job
from rowmill.job.option_types import options_of
from rowmill.shapes.functions import FrameSource, FunctionSource

_FILE: Final = "source"


def named_apart(jobs: Sequence[Job]) -> list[Job]:
    """Number jobs of the same name. Each keeps its number and state if the list is reordered."""
    groups = defaultdict(list)
    for job in jobs:
        groups[job.name].append(job)
    named = {job: new for group in groups.values() for job, new in _numbered(group).items()}
    for job in named.values():
        with suppress(OSError):  # In a read-only folder, rely on the order.
            LocalState(job).create(_FILE).write_text(_digest(job))
    return [named[job] for job in jobs]


def _numbered(group: list[Job]) -> dict[Job, Job]:
    free: dict[str, str | None] = {}
    for number in count(1):
        name = group[0].name + f".{number}" * (number > 1)
        try:
            free[name] = (LocalState(attrs.evolve(group[0], name=name)).folder / _FILE).read_text()
        except OSError:
            if number > len(group):
                break
            free[name] = None
    names = {}
    for job in group:
        if own := next((name for name, digest in free.items() if digest == _digest(job)), None):
            names[job] = own
            del free[own]
    names.update(zip([job for job in group if job not in names], free, strict=False))
    return {job: attrs.evolve(job, name=name) for job, name in names.items()}


def _digest(job: Job) -> str:
    """Identify a source by its options, without the secrets."""
    source = job.source.component
    if isinstance(source, FunctionSource | FrameSource):
        text = source.table
    else:
        fields = (option.field.name for option in options_of(type(source)).values())
        text = job.secrets.scrub(repr([getattr(source, name) for name in fields]))
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]

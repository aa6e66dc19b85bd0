"""Components by name, for Python callers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from rowmill.contracts.destination import Destination
from rowmill.contracts.runner import Runner
from rowmill.errors import JobError
from rowmill.job.builder import Builder
from rowmill.job.loader import build_part
from rowmill.job.model import JobOutput
from rowmill.job.option_types import options_of
from rowmill.job.secrets import Secrets
from rowmill.registry import Kind, installed_once


def builder(secrets: Secrets) -> Builder:
    return Builder(installed_once(), Path.cwd(), os.environ, secrets=secrets, expands=False)


def build(kind: Kind, entry: Mapping[str, Any], number: int, secrets: Secrets) -> Any:
    """Build a part of a job from Python values, in which `${VAR}` is plain text."""
    try:
        return build_part(builder(secrets), kind, entry, number)
    except JobError as error:
        problems = [secrets.scrub(problem) for problem in error.problems]
    raise JobError(*problems)


@attrs.frozen
class NamedDestination:
    """A destination and its options, to which a pipeline may add a dataset and a mode."""

    name: str
    options: Mapping[str, Any] = attrs.field(repr=False)

    def _component(self) -> type[Destination]:
        return installed_once().find(Kind.DESTINATION, self.name)

    def in_dataset(self, dataset: str) -> "NamedDestination":
        return attrs.evolve(self, options=self._component().in_dataset(dataset, self.options))

    def output(self, number: int, mode: str | None, secrets: Secrets) -> JobOutput:
        options = dict(self.options)
        if mode and options.setdefault("mode", mode) != mode:
            raise JobError(
                f"the resource's write_disposition is {mode!r}, but the destination's mode is "
                f"{options['mode']!r}; set only one of them"
            )
        if mode and "mode" not in options_of(self._component()):
            raise JobError(f"{self.name} has no modes; leave out write_disposition")
        output: JobOutput = build(
            Kind.DESTINATION, {"uses": self.name, "with": options}, number, secrets
        )
        return output


def destination(name: str, /, **options: Any) -> NamedDestination:
    """Name an installed destination: `destination("jsonl", path="out/users.jsonl")`."""
    installed_once().find(Kind.DESTINATION, name)
    return NamedDestination(name, options)


def runner(name: str, /, **options: Any) -> Runner:
    """Name an installed runner: `runner("dask", scheduler="tls://scheduler:8786")`."""
    made: Runner = builder(Secrets()).component(Kind.RUNNER, {"uses": name, "with": options})
    return made

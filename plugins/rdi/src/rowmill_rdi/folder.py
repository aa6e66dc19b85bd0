"""An RDI folder as rowmill jobs: one for each source, with a route for each job file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final

import attrs

from rowmill import Expression, Job, JobError, KeyBuilder, Registry, Transform
from rowmill.host import (
    Builder,
    JobOutput,
    JobSource,
    JobStep,
    Problems,
    YamlFile,
    environment,
    read_yaml,
)
from rowmill_jmespath import JmesPath
from rowmill_keys import Template
from rowmill_rdi.blocks import literal
from rowmill_rdi.config import Config, SourceConfig, read_config
from rowmill_rdi.field_check import unknown_fields
from rowmill_rdi.full_format import Unwrap, Wrap
from rowmill_rdi.intake import Intake
from rowmill_rdi.job_file import JobFile, read_job
from rowmill_rdi.output import DefaultKey
from rowmill_rdi.selection import Router, Selection
from rowmill_rdi.source import FolderSource
from rowmill_redis import Computed

NO_JOB: Final = "(no job)"


def load_folder(file: YamlFile, registry: Registry, *, keeps_unset: bool) -> list[Job]:
    """Load the folder of this `config.yaml`, or raise JobError with every problem."""
    folder = _Folder(file, registry)
    folder.builder.keeps_unset = keeps_unset
    with folder.reading(file) as problems:
        config = read_config(file.value, folder.builder, problems)
    jobs = list(folder.jobs(config))
    folder.stop_for_problems()
    folder.problems += _conflicts(jobs, config.sources)
    loaded = [folder.job(source, jobs, config) for source in config.sources]
    folder.stop_for_problems()
    return loaded


def _conflicts(jobs: Sequence[JobFile], sources: Sequence[SourceConfig]) -> Iterator[str]:
    uses = Counter(job.name for job in jobs)
    for job in jobs:
        takers = sum(map(job.selection.takes_source, sources))
        if uses[job.name] > 1:
            yield f"{job.origin}: another job is named {job.name!r} too; give each its own 'name'"
        if not takers or (takers > 1 and not job.selection.is_default):
            names = ", ".join(source.name for source in sources)
            yield f"{job.origin}: 'server_name' must name one active source ({names})"


class _Folder:
    def __init__(self, file: YamlFile, registry: Registry) -> None:
        self._file = file
        self._path = Path(file.name).parent
        directory = self._path.absolute()
        self.builder = Builder(registry, directory, environment(directory))
        self.problems: list[str] = []

    @contextmanager
    def reading(self, file: YamlFile) -> Iterator[Problems]:
        problems = Problems()
        yield problems
        self.problems += (f"{file.origin(where)}: {text}" for where, text in problems.placed)

    def stop_for_problems(self) -> None:
        if self.problems:
            raise JobError(*map(self.builder.secrets.scrub, dict.fromkeys(self.problems)))

    def jobs(self, config: Config) -> Iterator[JobFile]:
        """Read the job files in all subfolders, since a skipped one might protect a field."""
        root = self._path / "jobs"
        for path in sorted(root.rglob("*")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
            if is_hidden or path.suffix.lower() not in (".yaml", ".yml"):
                continue
            try:
                file = read_yaml(path)
            except JobError as error:
                self.problems += error.problems
                continue
            with self.reading(file) as problems:
                job = read_job(file, config, self.builder, problems)
            yield from [job] if job else []

    def job(self, source: SourceConfig, files: Sequence[JobFile], config: Config) -> Job:
        files = [file for file in files if file.selection.takes_source(source)]
        router = Router(source, {file.name: file.selection for file in files})
        if not any(_takes_the_rest(file.selection) for file in files):
            files += self._default_job(config)
        origin = self._file.origin(("sources", source.name))
        key_names: dict[str, tuple[str, ...]] = {}
        check = partial(unknown_fields, {file.name: file for file in files})
        intake = Intake(router, {file.name: file.usage for file in files}, key_names, check)
        steps = [_implied("the source's columns", intake, origin)]
        outputs: list[JobOutput] = []
        for file in files:
            own_steps, own_outputs = _parts(file, source, key_names)
            route = router.route(file.name)
            steps += (attrs.evolve(step, route=route) for step in own_steps)
            outputs += (attrs.evolve(output, route=route) for output in own_outputs)
        builder = self.builder
        reader = FolderSource(source, literal(builder), outputs)
        written = {**source.options, "url": builder.secrets.scrub(source.options["url"])}
        return Job(
            name=source.name,
            source=JobSource(
                uses="sql",
                label=f"source ({source.name})",
                origin=origin,
                component=reader,
                written=written,
            ),
            steps=tuple(steps),
            outputs=tuple(outputs),
            on_error="reject",
            saves_rejects=config.processors.error_handling == "dlq",
            guards=config.guards,
            directory=builder.directory,
            secrets=builder.secrets,
        )

    def _default_job(self, config: Config) -> list[JobFile]:
        """Make the job that RDI implies for tables without one."""
        if "target" not in config.targets:
            return []
        lines: dict[Any, int] = {(): self._file.lines.get(("targets", "target"), 1)}
        file = YamlFile(self._file.name, {"name": NO_JOB, "source": {"table": "*"}}, lines)
        with self.reading(file) as problems:
            job = read_job(file, config, self.builder, problems)
        return [job] if job else []


def _takes_the_rest(selection: Selection) -> bool:
    return selection.is_default and not (selection.db or selection.schema)


def _implied(label: str, transform: Transform, origin: str) -> JobStep:
    return JobStep(uses="rdi", label=label, origin=origin, component=transform, implied=True)


def _parts(
    file: JobFile, source: SourceConfig, key_names: dict[str, tuple[str, ...]]
) -> tuple[list[JobStep], list[JobOutput]]:
    """Return a job's steps and outputs, as they run on one source."""
    computed: dict[str, KeyBuilder | Expression] = {}
    outputs = []
    for number, output in enumerate(file.outputs, 1):
        write: Any = output.component
        if isinstance(write.key, DefaultKey) and not write.nest:
            write = attrs.evolve(write, key=DefaultKey(key_names))
        if file.is_full and not write.nest:
            computed[f"key_{number}"] = write.key
            write = attrs.evolve(write, key=Template(template=f"{{key_{number}}}"))
        if file.is_full and isinstance(write.expire, Computed):
            computed[name := f"expire_{number}"] = write.expire.compiled()
            write = attrs.evolve(write, expire=Computed(expression=name, language=JmesPath()))
        outputs.append(attrs.evolve(output, component=write))
    if not file.is_full:
        return file.steps, outputs
    needs_key = any(isinstance(each, DefaultKey) for each in computed.values())
    wrap = Wrap(source.has_schemas, file.removed_columns, needs_key)
    first = _implied(f"{file.name} row_format: full", wrap, file.origin)
    return [
        first,
        *file.steps,
        _implied(f"{file.name} keys", Unwrap(computed), file.origin),
    ], outputs

"""One file of `jobs/`, as rowmill's steps and outputs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Final

import attrs

from rowmill import JobError, Kind
from rowmill.host import Builder, JobOutput, JobStep, Problems, YamlFile
from rowmill_rdi.blocks import Blocks, entries_of
from rowmill_rdi.config import Config, as_mapping, unsupported
from rowmill_rdi.intake import ValueUsage
from rowmill_rdi.selection import Selection

_KEYS: Final = ("name", "source", "transform", "output", "key")
_RDI_STEPS: Final = ("add_field", "remove_field", "rename_field", "filter", "map", "redis.lookup")


@attrs.frozen(kw_only=True)
class JobFile:
    name: str
    origin: str
    selection: Selection
    steps: list[JobStep]
    outputs: list[JobOutput]

    @property
    def is_full(self) -> bool:
        return self.selection.row_format == "full"

    @property
    def usage(self) -> ValueUsage:
        written = [(step.uses, step.written or {}) for step in self.steps]
        text = " ".join(_texts([part.written for part in (*self.steps, *self.outputs)]))
        return ValueUsage(
            text=text,
            nests=any(_nests(uses, options) for uses, options in written),
            sees_all=self.is_full or "@" in text or any(s.written is None for s in self.steps),
        )

    @property
    def removed_columns(self) -> tuple[str, ...]:
        """The paths within `after` that its steps remove."""
        paths = [
            entry.get("field") if isinstance(entry, Mapping) else entry
            for step in self.steps
            if step.uses == "remove_field"
            for entry in entries_of(step.written or {})
        ]
        return tuple(p.removeprefix("after.") for p in paths if p and p.startswith("after."))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _nests(uses: str, options: Mapping[str, Any]) -> bool:
    if uses == "map":
        text = str(options.get("expression"))
        return text.count("{") > 1
    entries = [entry for entry in entries_of(options) if isinstance(entry, Mapping)]
    targets = (entry.get("to_field") or entry.get("field") for entry in entries)
    return uses in ("add_field", "rename_field") and any("." in str(name) for name in targets)


def read_job(
    file: YamlFile, config: Config, builder: Builder, problems: Problems
) -> JobFile | None:
    """Return the job, or None with its problems noted."""
    given, name = file.value, Path(file.name).stem
    if not isinstance(given, Mapping):
        problems.add((), "a job is a mapping with 'source', 'transform' and 'output'")
        return None
    problems.unknown_keys(given, _KEYS)
    with problems.at("name", prefix="'name': "):
        name = str(builder.convert(given.get("name") or name, str | int))
    selection = Selection(table=("*",))
    with problems.at("source", prefix="source: "):
        if "redis" in (source := as_mapping(given.get("source"))):
            raise JobError(unsupported("source.redis", "write-behind jobs cannot be run"))
        selection = builder.convert(dict(source), Selection)
    written = [block for _, block in _listed(given, "output", problems)] or [
        {"uses": "redis.write"}
    ]
    is_full = selection.row_format == "full"
    blocks = Blocks(config, builder, is_full=is_full, job_key=given.get("key"))
    outputs, steps = [], []
    for index, block in enumerate(written):
        with problems.at("output", index, prefix=f"{_label('output', index, block)}: "):
            options = blocks.options(block)
            outputs.append(
                JobOutput(
                    uses=block["uses"],
                    label=f"{name} {_label('output', index, block)}",
                    origin=file.origin(("output", index)),
                    component=blocks.output(block["uses"], options),
                    written=blocks.with_defaults(options),
                )
            )
    for index, block in _listed(given, "transform", problems):
        with problems.at("transform", index, prefix=f"{_label('step', index, block)}: "):
            options, is_rdi = blocks.options(block), block["uses"] in _RDI_STEPS
            if is_rdi:
                transform = blocks.step(block["uses"], options)
            else:
                transform = builder.component(Kind.TRANSFORM, block)
            if is_full and not is_rdi:
                raise JobError("with row_format: full, only RDI's own steps can be used")
            steps.append(
                JobStep(
                    uses=block["uses"],
                    label=f"{name} {_label('step', index, block)}",
                    origin=file.origin(("transform", index)),
                    component=transform,
                    written=options if is_rdi else None,
                    optional=selection.is_default or (is_rdi and not transform.protects),
                )
            )
    if problems.placed:
        return None
    origin = file.origin(("source",))
    return JobFile(name=name, origin=origin, selection=selection, steps=steps, outputs=outputs)


def _listed(given: Mapping[str, Any], key: str, problems: Problems) -> list[tuple[int, Any]]:
    if not isinstance(blocks := given.get(key) or [], list):
        problems.add((key,), f"{key!r} is a list; start each entry with '- uses:'")
        return []
    return list(enumerate(blocks))


def _label(noun: str, index: int, block: Any) -> str:
    uses = block.get("uses") if isinstance(block, Mapping) else None
    return f"{noun} {index + 1}" + (f" ({uses})" if isinstance(uses, str) else "")

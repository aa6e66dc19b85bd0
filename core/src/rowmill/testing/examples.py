"""Running the `tests:` of job files, with no source or destination."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path, PurePath
from typing import Any, Final, NamedTuple

import attrs

from rowmill.data.json import decode_json, encode_json
from rowmill.data.selector import fold_name
from rowmill.data.values import Row
from rowmill.engine.running.preview import stream
from rowmill.errors import JobError, RunError
from rowmill.job.builder import Builder, Problems
from rowmill.job.examples import Example
from rowmill.job.loader import build_job, job_files
from rowmill.job.model import JobSource
from rowmill.job.yaml_file import YamlFile, read_yaml
from rowmill.registry import Registry, installed_once
from rowmill.shapes.functions import FunctionSource

_ABSENT: Final = object()


class Outcome(NamedTuple):
    """The result of one test in a job file, with its `name` and `origin` (file and line).

    The test has passed if there are no `differences`.
    """

    name: str
    origin: str
    differences: Sequence[str]


def run_job_tests(path: Path, registry: Registry | None = None) -> Iterator[Outcome]:
    """Run the tests of a job file, or of each in a folder. A wrong file raises JobError."""
    registry = registry or installed_once()
    for job_path in job_files(path):
        file = read_yaml(job_path)
        for origin, example in _examples(file, registry):
            try:
                differences = list(_compare(example, _results(file, example, origin, registry)))
            except RunError as error:
                differences = [str(error)]
            yield Outcome(example.name or job_path.stem, origin, differences)


def _examples(file: YamlFile, registry: Registry) -> list[tuple[str, Example]]:
    entries = (file.value.get("tests") if isinstance(file.value, Mapping) else None) or []
    builder = Builder(registry, Path(), {}, expands=False)
    problems, examples = Problems(), []
    for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        with problems.at("tests", index, prefix=f"test {index + 1}: "):
            examples.append((file.origin(("tests", index)), builder.instance(Example, entry)))
    if problems.placed:
        raise JobError(*(f"{file.origin(at)}: {text}" for at, text in problems.placed))
    return examples


def _results(file: YamlFile, example: Example, origin: str, registry: Registry) -> list[Row]:
    path = Path(file.name)
    source = JobSource(uses="tests", label="given", component=FunctionSource(list, ""))
    job = build_job(
        file.value,
        path.stem,
        path.parent.absolute(),
        registry,
        file.origin,
        variables=example.variables,
        stand_in=source,
    )
    named = list(dict.fromkeys(table for step in job.steps for table in step.tables or ()))
    table = example.table or _source_table(file.value) or (None if named else job.name)
    if table is None:
        raise JobError(f"{origin}: steps are for certain tables, so give the test a 'table'")
    # A step's other fields may be in other tables or rows; `expected` shows a misspelt one.
    steps = [
        attrs.evolve(step, tables=None, optional=True)
        for step in job.steps
        if step.tables is None or any(_is_same_table(table, name) for name in step.tables)
    ]
    rows = FunctionSource(lambda: list(example.given), table)
    job = attrs.evolve(
        job,
        source=attrs.evolve(source, component=rows),
        steps=tuple(steps),
        remembers=False,
        saves_rejects=False,
    )
    # The rows are in the file already, so an error that quotes one reveals nothing.
    return [row for batch in stream([job], show_sensitive=True) for row in batch.documents()]


def _is_same_table(*names: str) -> bool:
    """A table may be named with or without its database schema."""
    short, long = sorted(map(fold_name, names), key=len)
    return long == short or long.endswith(f".{short}")


def _source_table(job: Mapping[str, Any]) -> str | None:
    """Return the source's one table, if the file spells it out."""
    match job.get("source"):
        case {"with": {"table": str(table)} | {"tables": [str(table)]}}:
            pass
        case {"with": {"path": str(path)}}:
            table = PurePath(path).name.partition(".")[0]
        case _:
            return None
    return None if {"$", "*"} & set(table) else table


def _compare(example: Example, results: list[Row]) -> Iterator[str]:
    """Compare as JSON, since YAML writes dates as text. Rows are aligned first, as by diff."""
    wanted, found = (decode_json(encode_json(list(rows))) for rows in (example.expected, results))
    matcher = SequenceMatcher(None, list(map(_key, wanted)), list(map(_key, found)), False)
    for tag, start, end, found_start, found_end in matcher.get_opcodes():
        pairs = zip_longest(range(start, end), range(found_start, found_end))
        for index, found_index in pairs if tag != "equal" else ():
            if index is None:
                yield f"a row that was not expected: {_shown(found[found_index])}"
            elif found_index is None:
                yield f"row {index + 1} is missing: {_shown(wanted[index])}"
            else:
                yield from _differences(wanted[index], found[found_index], index + 1, "")


def _differences(wanted: Any, found: Any, row: int, path: str) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(found, dict):
        for name in wanted | found:
            pair = wanted.get(name, _ABSENT), found.get(name, _ABSENT)
            yield from _differences(*pair, row, f"{path}.{name}" if path else name)
    elif _key(wanted) != _key(found):
        yield f"row {row}, {path}: expected {_shown(wanted)}, got {_shown(found)}"


def _key(value: Any) -> Any:
    """Return a hashable form in which 1.50 is 1.5, but 1 is neither true nor "1"."""
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items())
    if isinstance(value, list):
        return list, tuple(map(_key, value))
    return type(value) is bool, Decimal(value) if isinstance(value, Decimal) else value


def _shown(value: Any) -> str:
    return "no such field" if value is _ABSENT else encode_json(value).decode()

"""Checking at planning that each expression names only fields that its table has at that step.

The languages cannot check this, since rows lose their fixed columns at the first result whose type
is uncertain.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, Final

import attrs

from rowmill import Context, JobError, Schema, did_you_mean
from rowmill.host import JobStep
from rowmill.toolkit import FieldPath, fold_name, parse_path
from rowmill_jmespath import JmesPath
from rowmill_rdi.blocks import entries_of
from rowmill_rdi.job_file import JobFile
from rowmill_rdi.references import references
from rowmill_rdi.sqlite.language import Sqlite

_BESIDE_THE_IMAGES: Final = ("opcode", "db", "schema", "table")


def unknown_fields(
    jobs: Mapping[str, JobFile], job_name: str, schema: Schema, context: Context
) -> Iterator[str]:
    if schema.open:
        return
    job = jobs[job_name]
    fields = _Fields(job, schema)
    for step in job.steps:
        if step.written is None:
            fields.after_own_step(step, context)
        else:
            yield from (f"{step.place}: {text}" for text in fields.step(step.uses, step.written))
    if job.is_full and not fields.has(("after",)):  # a `map` made the row itself
        fields.add("after")
    for output in job.outputs:
        for name in ("key", "expire"):
            problems = fields.check((output.written or {}).get(name))
            yield from (f"{output.place}: option {name!r}: {text}" for text in problems)


class _Fields:
    """The field paths that a record may have. Any path below one of them is allowed too."""

    def __init__(self, job: JobFile, schema: Schema) -> None:
        self._table = schema.table
        self._is_default = job.selection.is_default
        self._are_known = True
        self._paths: set[FieldPath] = {(name,) for name in schema.names}
        if job.is_full:
            self._paths = {(image, name) for image in ("before", "after") for name in schema.names}
            self._paths |= {("key", name) for name in schema.key} or {("key",)}
            self._paths |= {(name,) for name in _BESIDE_THE_IMAGES}

    def has(self, path: FieldPath) -> bool:
        if (".".join(path),) in self._paths:  # the dot may be part of a column's name
            return True
        return any(path[: len(known)] == known[: len(path)] for known in self._paths)

    def add(self, field: str) -> None:
        self._paths.add(parse_path(field))

    def _remove(self, field: str) -> None:
        path = parse_path(field)
        self._paths = {known for known in self._paths if known[: len(path)] != path}

    def step(self, uses: str, options: Mapping[str, Any]) -> Iterator[str]:
        language = options.get("language", "jmespath")
        if uses == "redis.lookup":
            yield from self._check(options["args"], language)
            yield from self.check(options.get("when"))
            self.add(options["field"])
            return
        for entry in entries_of(options):
            yield from self.check(entry, language)
            if uses == "add_field":
                self.add(entry["field"])
            elif uses == "remove_field":
                self._remove(entry["field"] if isinstance(entry, Mapping) else entry)
            elif uses == "rename_field" and self.has(parse_path(entry["from_field"])):
                self._remove(entry["from_field"])
                self.add(entry["to_field"])
            elif uses == "map":
                record = _record(entry["expression"], language)
                self._are_known = isinstance(record, Mapping)
                self._paths = {(str(name),) for name in record} if self._are_known else set()

    def after_own_step(self, part: JobStep, context: Context) -> None:
        """Ask one of rowmill's own steps what becomes of the fields."""
        aside = attrs.evolve(context, counts=Counter(), notes=[], on_note=None, dry_run=True)
        try:
            step = part.component.bind(Schema(self._table, open=True), aside)
        except JobError:
            # Either the step needs fixed columns, or planning will report the error itself.
            self._are_known = False
            return
        with closing(step):
            self._are_known &= step.fieldwise or step.writes is not None
            names = {new for path in self._paths for new in step.follow(path[0])}
            self._paths = {(name,) for name in names.union(step.writes or (), step.schema.names)}

    def check(self, options: Any, language: str = "jmespath") -> Iterator[str]:
        if isinstance(options, Mapping) and (given := options.get("expression")):
            language = options.get("language", language)
            is_record = language != "jmespath" and str(given).lstrip().startswith("{")
            yield from self._check(_record(given, language) if is_record else given, language)

    def _check(self, given: Any, language: str) -> Iterator[str]:
        if not isinstance(given, str):
            for each in given.values() if isinstance(given, Mapping) else given:
                yield from self._check(each, language)
            return
        found = list(references(given, language)) if self._are_known else []
        optional = {path for path, expects_null in found if expects_null and self._is_default}
        names = sorted(".".join(path) for path in self._paths)
        for path in dict.fromkeys(path for path, _ in found if not self.has(path)):
            name = ".".join(path)
            if path not in optional or fold_name(name) in map(fold_name, names):
                hint = did_you_mean(name, names) or self._remedy()
                yield f"{self._table} has no field {name!r}{hint}"

    def _remedy(self) -> str:
        if self._is_default:
            return "; give the table a job of its own, or test the field for null"
        return "; text goes in 'single quotes', and in JMESPath true is `true`"


def _record(given: Any, language: str) -> Any:
    """Return a `map`'s entries by name, or an expression if only its results can tell them."""
    if not isinstance(given, str):
        return given
    return (JmesPath() if language == "jmespath" else Sqlite()).compile_record(given)

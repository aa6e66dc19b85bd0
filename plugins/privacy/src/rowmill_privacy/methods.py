"""Choosing, for each column that a scan found, the most useful protection that fits it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path as FilePath
from typing import Any, Final, NamedTuple

from rowmill import Context, Kind, Registry, RowmillError
from rowmill.host import Builder
from rowmill_privacy.cells import Path, PathMarker
from rowmill_privacy.evidence import Finding
from rowmill_privacy.scan import ColumnScan, TableScan

Method = tuple[str, Mapping[str, Any]]
"""A step's `uses`, and its options other than `fields`."""

_FAKES: Final = {
    "email": "email",
    "phone": "phone",
    "name": "name",
    "first_name": "first_name",
    "last_name": "last_name",
    "user_name": "username",
    "address": "address",
    "postal_code": "postcode",
    "city": "city",
}
_IDENTIFIERS: Final = ("email", "user_name", "national_id", "iban", "card", "ip_address")
"""The kinds that tables are often joined on, even without a foreign key."""
_REDACTED: Final = frozenset({"email", "phone", "iban", "card", "ip_address"})
_SHORTEST_DIGEST, _LONGEST_DIGEST = 16, 32
_NULL: Final[Method] = "mask", {"method": "null"}


class Target(NamedTuple):
    """What one rule selects, and the findings in it."""

    table: TableScan
    path: Path
    columns: list[ColumnScan]

    @property
    def rule(self) -> str:
        escaped = (
            re.sub(r"[\\.*\[]", r"\\\g<0>", part) if isinstance(part, str) else "*"
            for part in self.path
        )
        return ".".join(escaped)

    @property
    def kind(self) -> str | None:
        """The kind of personal data that each whole value is, or None if it is only inside them."""
        column = self.columns[0]
        first = column.findings[0]
        return first.kind if column.path == self.path and first.is_whole else None

    @property
    def is_unique(self) -> bool:
        schema = self.table.schema
        groups = [schema.key, *(index.fields for index in schema.indexes if index.unique)]
        return len(self.path) == 1 and any(self.path[0] in group for group in groups)


def choose(tables: Sequence[TableScan], registry: Registry) -> list[tuple[Target, Method]]:
    targets = [target for table in tables for target in _targets(table)]
    joined: dict[object, list[Target]] = defaultdict(list)
    for number, target in enumerate(targets):
        joined[target.kind if target.kind in _IDENTIFIERS else number].append(target)
    builder = Builder(registry, FilePath(), {"ROWMILL_KEY": "a key for this trial alone"})
    chosen = []
    for group in joined.values():
        fitting = (m for m in _candidates(group) if all(_fits(m, t, builder) for t in group))
        method = next(fitting, _digest(group))
        chosen += [(target, method) for target in group]
    order = {id(target): at for at, target in enumerate(targets)}
    return sorted(chosen, key=lambda pair: order[id(pair[0])])


def foreign_key_targets(table: TableScan) -> dict[str, str]:
    """Map each foreign key field to the key that it refers to, whose rule it gets in a run."""
    return {
        ours: f"{key.table}.{theirs}"
        for key in table.schema.foreign_keys
        for ours, theirs in zip(key.fields, key.references, strict=True)
    }


def _targets(table: TableScan) -> Iterator[Target]:
    found: dict[Path, list[ColumnScan]] = defaultdict(list)
    for column in table.columns:
        if column.findings and column.path[0] not in foreign_key_targets(table):
            found[_reachable(column)].append(column)
    for path, columns in found.items():
        if path and not any(path[:end] in found for end in range(1, len(path))):
            yield Target(table, path, columns)


def _reachable(column: ColumnScan) -> Path:
    """Shorten a path to the part that a rule can name without quoting a value."""
    for at, part in enumerate(column.path):
        is_secret = isinstance(part, str) and part not in column.label
        if (
            part in (PathMarker.PARSED, PathMarker.NAMES)
            or is_secret
            or (part is PathMarker.ANY and not at)
        ):
            return column.path[:at]
    return column.path


def _candidates(group: Sequence[Target]) -> Iterator[Method]:
    target, kind = group[0], group[0].kind
    if kind in _FAKES:
        yield "mask", {"method": "fake", "kind": _FAKES[kind]}
    if kind in _IDENTIFIERS or target.is_unique:
        return
    if kind == "birth_date":
        yield "mask", {"method": "range", "unit": "year"}
        if all(column.texts.str.contains("^[0-9]{4}$").all() for column in target.columns):
            yield "mask", {"method": "range", "width": 10}
    findings = [finding for column in target.columns for finding in column.findings]
    are_texts = all(column.path[-1] is not PathMarker.NAMES for column in target.columns)
    if kind is None and are_texts and all(map(_is_redactable, findings)):
        yield "mask", {"method": "redact"}
    field = target.table.schema.by_name.get(str(target.path[0]))
    if field and not field.nullable and len(target.path) == 1:
        is_json = any(PathMarker.PARSED in column.path for column in target.columns)
        yield "mask", {"method": "constant", **({"value": "{}"} if is_json else {})}
        yield "mask", {"method": "constant", "value": 0}
    else:
        yield _NULL


def _is_redactable(finding: Finding) -> bool:
    is_recognised = finding.share > 0.99 or not finding.by_name
    return finding.kind in _REDACTED and is_recognised and not finding.repeats


def _digest(group: Sequence[Target]) -> Method:
    fields = (t.table.schema.by_name.get(str(t.path[0])) for t in group if len(t.path) == 1)
    length = min([_LONGEST_DIGEST, *(field.length for field in fields if field and field.length)])
    return "hash", {"length": max(length, _SHORTEST_DIGEST)}


def _fits(method: Method, target: Target, builder: Builder) -> bool:
    """Say whether a method fits a column, by trying its step on the schema and the sample."""
    uses, options = method
    entry = {"uses": uses, "with": {"fields": [target.rule.replace("${", "$${")], **options}}
    try:
        step = builder.component(Kind.TRANSFORM, entry).bind(target.table.schema, Context())
        for batch in target.table.sample:
            step.apply(batch)
    except RowmillError:
        return False
    return not target.is_unique or bool(step.keeps_distinct(target.path[0]))

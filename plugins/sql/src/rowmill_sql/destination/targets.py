"""Planning: what becomes of each table, and which column takes each field."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Literal

import attrs

from rowmill import Field, JobError, Schema, Start, Type
from rowmill_sql.catalog import OWN_PREFIX, find_name
from rowmill_sql.destination.columns import TargetColumn, is_declared, narrows
from rowmill_sql.destination.database import Database, Existing
from rowmill_sql.destination.state import Written, digest

Mode = Literal["replace", "append", "merge"]


class Action(Enum):
    BUILD = auto()
    """Make a new table, which takes the place of any old one."""
    REFILL = auto()
    """Keep the table with all that hangs on it, and replace its rows."""
    ADD = auto()


@attrs.frozen
class Layout:
    """The columns that a round writes, by the name of each one's field."""

    columns: Mapping[str, TargetColumn]
    fields: Mapping[str, Field]
    key: tuple[str, ...]
    """The names of the columns that tell rows apart, if they are to be told apart."""
    added: Sequence[TargetColumn] = ()


@attrs.define
class Target:
    """One table of the job and its place in the database."""

    schema: Schema
    name: str
    wanted_key: tuple[str, ...]
    existing: Existing | None
    written: Written | None
    action: Action = Action.ADD
    key: tuple[str, ...] = ()
    """The fields that rows are merged by."""
    may_repeat_keys: bool = False
    is_needed: bool = False
    """Whether deleting its rows, even for a moment, could fail or cascade in another table."""
    layout: Layout | None = None
    """For an open schema it is known only at the commit."""

    @property
    def is_copy(self) -> bool:
        """Whether a new table takes the staged rows as they are."""
        return self.action is Action.BUILD and not self.may_repeat_keys

    @property
    def is_own(self) -> bool:
        if not (self.existing and self.written and self.written.made):
            return False
        identity = self.existing.identity
        return self.existing.is_marked or bool(identity and identity == self.written.identity)

    @property
    def is_lost(self) -> bool:
        """Whether the rows that the job wrote went away with their table."""
        if self.written is None:
            return False
        return not self.existing or self.written.lacks_rows or self.written.made > self.is_own

    @property
    def is_as_left(self) -> bool:
        """Whether the job made it, and nobody has attached anything to it."""
        if not (self.is_own and self.existing and self.written):
            return False
        return digest(self.existing.definition) == self.written.definition


def decide(
    db: Database, targets: Sequence[Target], mode: Mode | None, start: Start, *, reconciles: bool
) -> None:
    """Choose each table's action and columns, or raise JobError with every problem."""
    problems = [p for target in targets for p in _choose(target, mode, start, reconciles)]
    _keep_tables_that_others_need(db, targets)
    _find_needed(targets)
    for target in targets:
        if target.is_needed and target.action is Action.REFILL and not target.key:
            target.key = existing_key(target)
            if not target.key:
                problems.append(
                    f"other tables refer to {target.name}, so replacing its rows needs a key; "
                    "name its fields in 'key'"
                )
        target.layout = None
        if not (target.schema.open or problems):
            try:
                target.layout = lay_out(db, target, target.schema.fields)
            except JobError as error:
                problems += error.problems
    if problems:
        raise JobError(*problems)


def _choose(target: Target, mode: Mode | None, start: Start, reconciles: bool) -> Iterator[str]:
    existing, name = target.existing, target.name
    is_first = start is not Start.RESUME
    replaces = is_first and (
        mode == "replace" or (target.is_own and (mode is None or start is Start.RESET))
    )
    target.key = () if mode == "append" else target.wanted_key
    target.may_repeat_keys = mode == "merge" or start is not Start.FULL
    if existing is None or (replaces and target.is_as_left):
        target.action = Action.BUILD
    else:
        target.action = Action.REFILL if replaces else Action.ADD
        if mode == "merge" and not target.key:
            target.key = existing_key(target)
    if existing and not target.is_own:
        if mode is None and (start is Start.FULL or target.is_lost):
            yield (
                f"the table {name} exists and this job did not make it; "
                "set 'mode' to replace, append or merge"
            )
        elif start is Start.RESET and target.written and not (replaces or target.key):
            yield (
                f"loading everything again would double the rows of {name}, which this job did "
                "not make; drop the table, or set 'mode' to replace"
            )
    if not target.key and (mode == "merge" or reconciles):
        need = "'mode: merge'" if mode == "merge" else "removing deleted rows"
        remedy = "leave out 'mode: append'" if mode == "append" else "name its fields in 'key'"
        if target.schema.source_columns is not None:
            remedy += ", or leave the table out with the source's 'exclude'"
        yield f"{need} needs a key for {name}; {remedy}"


def existing_key(target: Target) -> tuple[str, ...]:
    key = target.existing.key if target.existing else ()
    return tuple(find_name(name, target.schema.names) or name for name in key)


def _referrers(target: Target) -> frozenset[str]:
    return target.existing.referrers if target.existing else frozenset()


def _keep_tables_that_others_need(db: Database, targets: Sequence[Target]) -> None:
    """Tables that foreign keys tie together are all swapped, or all changed in place."""
    while db.dialect != "sqlite":  # whose foreign keys go by name
        swapped = {t.name: t for t in targets if t.existing and t.action is Action.BUILD}
        staying = [target for target in targets if target.action is not Action.BUILD]
        children = {name for target in staying for name in _referrers(target)}
        kept = [
            target
            for name, target in swapped.items()
            if (staying and not db.has_transactional_ddl)
            or name in children
            or _referrers(target) - swapped.keys()
        ]
        if not kept:
            return
        for target in kept:
            target.action = Action.REFILL


def _find_needed(targets: Sequence[Target]) -> None:
    free = {target.name for target in targets if target.is_own or target.action is not Action.ADD}
    while bound := {t.name for t in targets if t.name in free and _referrers(t) - free}:
        free -= bound
    for target in targets:
        is_bound = target.name not in free and bool(_referrers(target))
        target.is_needed = is_bound and target.action is not Action.BUILD


def name_problems(db: Database, kind: str, names: Sequence[str], *, folds: bool) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in names:
        folded = name.lower() if folds else name
        if folded in seen:
            yield f"the {kind}s {seen[folded]!r} and {name!r} would be one; rename one of them"
        seen[folded] = name
        if not name or "\0" in name or name.lower().startswith(OWN_PREFIX):
            yield f"a {kind} cannot be named {name!r}; rename it"
        elif db.longest_name and len(name.encode()) > db.longest_name:
            yield f"the {kind} name {name!r} is longer than {db.longest_name} bytes; rename it"


def lay_out(db: Database, target: Target, fields: Sequence[Field]) -> Layout:
    names = [field.name for field in fields]
    problems = list(name_problems(db, "column", names, folds=db.folds_names))
    problems += (
        f"the key field {n!r} is missing; check 'key'" for n in target.key if n not in names
    )
    existing = None if target.action is Action.BUILD else target.existing
    present = {column.name: column for column in existing.columns} if existing else {}
    unclaimed = present.keys() - set(names)
    key_parts = {n: len(k.fields) for k in target.schema.foreign_keys for n in k.fields}
    key_parts |= dict.fromkeys(target.key, len(target.key))
    columns, added = {}, []
    for field in fields:
        wanted = db.column_for(_portable(field, db), key_parts.get(field.name, 0))
        if match := field.name if field.name in present else find_name(field.name, unclaimed):
            unclaimed.discard(match)
            columns[field.name] = present[match]
            problems += _misfits(field, wanted, present[match])
        elif existing:
            columns[field.name] = wanted
            added.append(wanted)
        else:
            nullable = field.nullable and field.name not in target.key
            columns[field.name] = attrs.evolve(wanted, nullable=nullable)
    problems += (
        f"column {c.name!r} is NOT NULL, but the rows have no such field; allow NULL in it"
        for c in present.values()
        if c.name in unclaimed and not (c.nullable or c.has_default or c.is_computed)
    )
    if problems:
        raise JobError(*(f"{target.name}: {problem}" for problem in problems))
    key = tuple(columns[name].name for name in target.key)
    return Layout(columns, dict(zip(names, fields, strict=True)), key, added)


def _portable(field: Field, db: Database) -> Field:
    """Only PostgreSQL has a time of day with a zone."""
    is_zoned = field.type is Type.TIME and "with time zone" in (field.source_type or "")
    return Field(field.name, Type.TEXT) if is_zoned and db.dialect != "postgresql" else field


def _misfits(field: Field, wanted: TargetColumn, present: TargetColumn) -> Iterator[str]:
    if present.is_computed:
        yield f"column {present.name!r} is computed by the database; drop that field in a step"
    elif field.always_null and not present.nullable:
        yield f"column {present.name!r} is NOT NULL, but a step sets it to null; allow NULL in it"
    elif (is_declared(field) and narrows(wanted, present)) or (
        present.may_round and wanted.sql != present.sql
    ):
        yield (
            f"column {present.name!r} is {present.sql}, which is narrower than the rows' "
            f"{wanted.sql}; change the column's type"
        )

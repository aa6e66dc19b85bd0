"""Finding a column for each field, and what an existing table lacks to take the rows."""

from collections.abc import Iterator, Sequence

import attrs

from rowmill import Field, JobError, Type
from rowmill_sql.catalog import OWN_PREFIX, find_name
from rowmill_sql.destination.columns import TargetColumn, is_declared
from rowmill_sql.destination.comparison import Comparison
from rowmill_sql.destination.database import Database, ExistingTable
from rowmill_sql.destination.state import FilledColumn
from rowmill_sql.destination.targets import Action, Layout, Target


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


def lay_out(
    db: Database, target: Target, fields: Sequence[Field], *, is_truncated: bool = False
) -> Layout:
    names = [field.name for field in fields]
    problems = list(name_problems(db, "column", names, folds=db.folds_names))
    problems += (
        f"the key field {n!r} is missing; check 'key'" for n in target.key if n not in names
    )
    _stop_for(target, problems)
    key_parts = {n: len(k.fields) for k in target.schema.foreign_keys for n in k.fields}
    key_parts |= dict.fromkeys(target.key, len(target.key))
    wanted = {
        field.name: attrs.evolve(
            db.column_for(_portable(field, db), key_parts.get(field.name, 0)),
            nullable=field.nullable and field.name not in target.key,
        )
        for field in fields
    }
    by_name = dict(zip(names, fields, strict=True))
    if target.existing is None or target.action is Action.BUILD:
        filled = {f.name: _filled(target, f, wanted[f.name], f.name, is_new=True) for f in fields}
        return Layout(wanted, by_name, target.key, filled)

    comparison = Comparison(db, target, target.existing, is_truncated=is_truncated)
    unclaimed = {column.name: column for column in target.existing.columns}
    present = {name: unclaimed.pop(name) for name in names if name in unclaimed}
    columns, filled = {}, {}
    for name, field in by_name.items():
        if name not in present and (match := find_name(name, unclaimed)):
            present[name] = unclaimed.pop(match)
        if name in present:
            columns[name] = comparison.follow(field, wanted[name], present[name])
        else:
            columns[name] = comparison.add(wanted[name])
        column = columns[name].name
        filled[column] = _filled(target, field, wanted[name], column, is_new=name not in present)
    key = tuple(columns[name].name for name in target.key)
    for left in unclaimed.values():
        comparison.leave(left)
    comparison.follow_key(key)
    _stop_for(target, comparison.conclude())
    return Layout(columns, by_name, key, comparison.still_filled | filled, comparison.drift)


def layout_without_rows(db: Database, target: Target, existing: ExistingTable) -> Layout:
    """Lay out a round of documents that has no rows. It needs only the key, or any one column."""
    wanted = {name.lower() for name in target.key}
    hints = {name.lower() for name in target.schema.names} | wanted
    comparison = Comparison(db, target, existing, is_truncated=False)
    gone = [c for c in existing.columns if target.is_removed(c.name)]
    for column in gone:
        if column.name.lower() not in hints and column.name not in existing.key:
            comparison.leave(column)
    _stop_for(target, comparison.conclude())
    left = [column for column in existing.columns if column.name not in comparison.drift.dropped]
    keyed = [column for column in left if column.name.lower() in wanted]
    columns = {column.name: column for column in keyed or left[:1]}
    fields = {name: Field(name, column.type) for name, column in columns.items()}
    key = tuple(column.name for column in keyed)
    return Layout(columns, fields, key, comparison.still_filled, comparison.drift)


def _stop_for(target: Target, problems: Sequence[str]) -> None:
    if problems:
        raise JobError(*(f"{target.name}: {problem}" for problem in problems))


def _filled(
    target: Target, field: Field, wanted: TargetColumn, column: str, *, is_new: bool
) -> FilledColumn:
    if not is_new and field.details.get("is_empty") and column in target.filled:
        return target.filled[column]
    return FilledColumn(
        target.schema.origin(field.name),
        made=is_new or target.is_made(column),
        type=wanted.signature,
        required=is_declared(field) and not field.nullable,
    )


def _portable(field: Field, db: Database) -> Field:
    """Store a time of day with a zone as text, where the database has no such type."""
    is_zoned = field.type is Type.TIME and "with time zone" in (field.source_type or "")
    return Field(field.name, Type.TEXT) if is_zoned and not db.has_zoned_times else field

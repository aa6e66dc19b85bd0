"""Deciding whether each table is built anew, refilled or added to."""

from collections.abc import Iterator, Sequence

from rowmill import JobError, Start
from rowmill_sql.catalog import find_name
from rowmill_sql.destination.database import Database
from rowmill_sql.destination.layout import lay_out
from rowmill_sql.destination.targets import Action, Mode, Target


def decide(
    db: Database,
    targets: Sequence[Target],
    mode: Mode | None,
    start: Start,
    *,
    reconciles: bool,
    resumes: bool,
) -> None:
    """Choose each table's action and columns, or raise JobError with every problem."""
    is_full = start is Start.FULL or (start is Start.RESET and not resumes)
    problems = [
        p for target in targets for p in _choose(db, target, mode, start, reconciles, is_full)
    ]
    _keep_tables_that_others_need(db, targets)
    _find_referenced(targets)
    for target in targets:
        if target.is_referenced and target.action is Action.REFILL and not target.key:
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


def _choose(
    db: Database, target: Target, mode: Mode | None, start: Start, reconciles: bool, is_full: bool
) -> Iterator[str]:
    existing, name = target.existing, target.name
    is_first = start is not Start.RESUME
    replaces = is_first and (
        mode == "replace" or (target.is_own and (mode is None or start is Start.RESET))
    )
    target.key = () if mode == "append" else target.wanted_key
    target.may_repeat_keys = mode == "merge" or not is_full
    target.is_reset = start is Start.RESET
    has_kept = target.keeps_removed and any(map(target.is_removed, target.filled))
    if existing is None or (replaces and target.is_untouched and (target.is_reset or not has_kept)):
        target.action = Action.BUILD
    else:
        target.action = Action.REFILL if replaces else Action.ADD
        if mode == "merge" and not target.key:
            target.key = existing_key(target)
    if existing and not target.is_own:
        if mode is None and (is_full or target.is_lost):
            yield (
                f"the table {name} exists and this job did not make it; "
                "set 'mode' to replace, append or merge"
            )
        elif (
            target.is_reset
            and target.written
            and not (replaces or is_full or target.key)
            and db.has_rows(name)
        ):
            yield (
                f"loading everything again would double the rows of {name}, which this job did "
                "not make; empty the table, or set 'mode' to replace"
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
    while not db.references_by_name:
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


def _find_referenced(targets: Sequence[Target]) -> None:
    free = {target.name for target in targets if target.is_own or target.action is not Action.ADD}
    while bound := {t.name for t in targets if t.name in free and _referrers(t) - free}:
        free -= bound
    for target in targets:
        is_bound = target.name not in free and bool(_referrers(target))
        target.is_referenced = is_bound and target.action is not Action.BUILD

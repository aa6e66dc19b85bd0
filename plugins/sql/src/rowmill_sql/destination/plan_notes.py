"""What planning tells the user about a table: how it will be altered, and which rows will stay."""

from rowmill_sql.destination.database import Database
from rowmill_sql.destination.layout import layout_without_rows
from rowmill_sql.destination.state import STATE_TABLE
from rowmill_sql.destination.targets import Action, Target


def coming_alteration(db: Database, target: Target) -> tuple[list[str], bool]:
    """Return the statements that will alter a table, and whether they can run before any row
    arrives."""
    if target.existing is None or target.action is Action.BUILD:
        return [], False
    drift = (target.layout or layout_without_rows(db, target, target.existing)).drift
    replaces = drift.expects_new_rows(target.action is Action.REFILL or target.is_replaced)
    alteration = drift.alteration(replaces=replaces, can_empty=target.can_empty(db))
    statements = list(drift.new_labels)
    if alteration:
        statements += db.statements(target.name, target.existing, alteration)
    lacks_references = bool(target.written and target.written.lacks_references)
    return statements, bool(statements or lacks_references) and not drift.obstacles


def leftovers(db: Database, target: Target, state_row: str) -> str | None:
    """Name the job's earlier values that the commit would not replace, and how to remove them."""
    if not (target.existing and target.filled) or target.action is Action.BUILD:
        return None
    what = f"the rows that earlier runs wrote to {target.name}"
    if target.action is Action.REFILL:
        kept = [name for name in target.filled if target.is_removed(name)]
        if target.is_reset or not (kept and target.keeps_removed and target.is_own):
            return None
        what = f"the values of {', '.join(kept)} in {target.name}"
    if not db.has_rows(target.name):
        return None
    if target.is_own:
        return f"{what}; after 'rowmill reset', the next run replaces them"
    return (
        f"{what}, which the job did not make; empty that table, or set 'mode' to replace. If it "
        f"has others' rows too, delete the job's rows from it, and the row {state_row!r} from "
        f"{STATE_TABLE}"
    )

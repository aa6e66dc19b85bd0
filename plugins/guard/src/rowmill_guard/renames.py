"""A protected column that vanishes as another appears may have been renamed."""

from collections.abc import Sequence

from rowmill import BoundStep, Schema
from rowmill_guard.accepted import Node, Seen
from rowmill_guard.coverage import is_covered, is_protected
from rowmill_guard.names import escaped, literal


def as_seen(schema: Schema, steps: Sequence[BoundStep], accepted: Node) -> Seen:
    protected = (escaped(name) for name in schema.names if is_protected(steps, name))
    absent = accepted.children.keys() - map(escaped, schema.names)
    return Seen(sorted(protected), sorted(absent))


def possible_renames(
    schema: Schema, steps: Sequence[BoundStep], accepted: Node, seen: Seen
) -> tuple[list[str], list[str]]:
    """Name the protected columns that went, and those that came and would pass as they are."""
    present = set(map(escaped, schema.names))
    vanished = [literal((name,))[0] for name in seen.protected if name not in present]
    appeared = [
        name
        for name in (schema.names if vanished else ())
        if (accepted.find(escaped(name)) is None or escaped(name) in seen.absent)
        and not (is_protected(steps, name) or is_covered(steps, [name]))
    ]
    return vanished, appeared

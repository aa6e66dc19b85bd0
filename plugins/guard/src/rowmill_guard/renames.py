"""A protected column that vanishes as another appears may have been renamed."""

from collections.abc import Sequence

import attrs

from rowmill import Batch, Schema
from rowmill.guards import BoundStep, lineage
from rowmill_guard.accepted import Node, Seen
from rowmill_guard.names import escape_name, literal


def as_seen(schema: Schema, steps: Sequence[BoundStep], accepted: Node) -> Seen:
    protected = (escape_name(name) for name in schema.names if _has_rule(steps, name))
    absent = accepted.children.keys() - map(escape_name, schema.names)
    return Seen(sorted(protected), sorted(absent))


@attrs.frozen
class Suspects:
    """The columns that were protected last time, and those that came and would pass as they are."""

    protected: list[str]
    appeared: list[str]

    def lacking(self, batch: Batch) -> list[str]:
        """A table of several files keeps a column that one of them lacks, as nulls."""
        filled = {
            name
            for name in (*self.protected, *self.appeared)
            if name in batch.schema.by_name and batch.column(name).values.null_count() < len(batch)
        }
        if filled.isdisjoint(self.appeared):
            return []
        return [name for name in self.protected if name not in filled]


def suspects(schema: Schema, steps: Sequence[BoundStep], accepted: Node, seen: Seen) -> Suspects:
    appeared = [
        name
        for name in (schema.names if seen.protected else ())
        if (accepted.find(escape_name(name)) is None or escape_name(name) in seen.absent)
        and not (_has_rule(steps, name) or lineage.is_covered(steps, [name]))
    ]
    return Suspects([literal((name,))[0] for name in seen.protected], appeared)


def _has_rule(steps: Sequence[BoundStep], column: str) -> bool:
    """Say whether a rule applies to a column, or to some of what it holds."""
    return any(bound.step.rules for bound in lineage.protectors(steps, column))

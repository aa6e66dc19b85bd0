"""Whether a source field is sure not to reach the output as it is."""

from collections.abc import Sequence

from rowmill import BoundStep


def is_covered(steps: Sequence[BoundStep], path: Sequence[str]) -> bool:
    """Say whether a rule protects all at a path, or it is left behind, before any step reads it."""
    names, inner = {path[0]}, path[1:]
    for bound in steps:
        step = bound.step
        if not step.fieldwise and (step.reads is None or not step.reads.isdisjoint(names)):
            return False
        if bound.transform.protects:
            names = {name for name in names if not step.covers((name, *inner))}
        names = {new for name in names for new in step.follow(name)}
        if not step.schema.open:
            names &= step.schema.by_name.keys()
        if not names:
            return True
    return False


def is_protected(steps: Sequence[BoundStep], column: str) -> bool:
    """Say whether a rule applies to a column, or to some of what it holds."""
    names = {column}
    for bound in steps:
        if bound.transform.protects and bound.step.rules and any(map(bound.step.touches, names)):
            return True
        names = {new for name in names for new in bound.step.follow(name)}
    return False

"""Decide which values a trace of a sensitive job may show: those that reach the output unchanged.

A value is tracked by its path, never by its content. Showing that two fields are equal would give
away the hidden one.
"""

from collections.abc import Sequence
from typing import Any, Final

from rowmill import Row
from rowmill.toolkit import encode_json

HIDDEN: Final = "<hidden>"
_ABSENT: Final = object()


def same(first: Any, second: Any) -> bool:
    """Compare strictly: 1, 1.0 and true differ, as do 1.1 and 1.10."""
    return type(first) is type(second) and encode_json(first) == encode_json(second)


class Visible:
    """The paths whose values reach the output, as a tree of names. None means the whole value."""

    def __init__(self, tree: dict[str, Any] | None = None) -> None:
        self._tree = tree

    def before(self, old: Sequence[Row], new: Sequence[Row]) -> "Visible":
        """Return what is visible before a step that turned the `old` rows into the `new` ones."""
        tree = self._tree if old and new else {}
        pairs = zip(old, new, strict=True) if len(old) == len(new) else None
        for first, second in pairs or ((first, second) for first in old for second in new):
            tree = _kept(first, second, tree)
        return Visible(tree)

    def row(self, row: Row) -> Row:
        return {name: self.value((name,), value) for name, value in row.items()}

    def value(self, path: Sequence[str], value: Any) -> Any:
        tree = self._tree
        for name in path:
            if tree is None:
                break
            if name not in tree:
                return HIDDEN
            tree = tree[name]
        return _pruned(value, tree)


def _kept(old: Row, new: Row, tree: dict[str, Any] | None) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for name in old if tree is None else tree:
        first, second = old.get(name, _ABSENT), new.get(name, _ABSENT)
        inner = None if tree is None else tree[name]
        if first is not _ABSENT and same(first, second):
            kept[name] = inner
        elif type(first) is dict and type(second) is dict:
            kept[name] = _kept(first, second, inner)
    return kept


def _pruned(value: Any, tree: dict[str, Any] | None) -> Any:
    """Remove the hidden members of an object, names included, since a name may be data too."""
    if tree is None:
        return value
    if type(value) is not dict:
        return HIDDEN
    shown = {name: _pruned(item, tree[name]) for name, item in value.items() if name in tree}
    return shown if len(shown) == len(value) else {**shown, "...": HIDDEN}

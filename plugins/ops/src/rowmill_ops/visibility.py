"""What a trace may show of a sensitive job: only values that arrive at the output as they are.

A value is followed by its place, never by its content: that two fields are equal would give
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
    """The places that reach the output, as a tree of names. None stands for all below."""

    def __init__(self, tree: dict[str, Any] | None = None) -> None:
        self._tree = tree

    def before(self, old: Sequence[Row], new: Sequence[Row]) -> "Visible":
        """Go back over a step that made the `new` rows of the `old`."""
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
    """Inside a value the names may be data too, so the hidden ones are left out."""
    if tree is None:
        return value
    if type(value) is not dict:
        return HIDDEN
    shown = {name: _pruned(item, tree[name]) for name, item in value.items() if name in tree}
    return shown if len(shown) == len(value) else {**shown, "...": HIDDEN}

"""The fields of documents: finding the new ones, learning them, and leaving them out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Final

from rowmill import Row
from rowmill_guard.accepted import Node
from rowmill_guard.names import ANY_NAME, ANYTHING, VEIL, Path, is_pattern, numbered, safe_name

_SERIES: Final = 3
"""This many names that differ only in their numbers stand for all such names."""
_MOST_NAMES: Final = 1000
_MOST_RARE_NAMES: Final = 20
_JUDGED: Final = 200
"""How many objects tell which names are usual."""
_NESTING: Final = frozenset({dict, list})


class Documents:
    """Compares one table's rows with its accepted names, a level at a time."""

    def __init__(self, accepted: Node, is_covered: Callable[[Path], bool]) -> None:
        self.accepted = accepted
        self._is_covered = lru_cache(maxsize=10_000)(is_covered)

    def unknown(self, rows: Sequence[Row]) -> list[Path]:
        """Return the paths that are neither accepted nor protected."""
        return sorted(set(self._visit(rows, self.accepted, (), (), peers=())))

    def learn(self, rows: Sequence[Row]) -> list[Path]:
        """Accept the unknown paths, and return the outermost of them."""
        return sorted(set(self._visit(rows, self.accepted, (), (), peers=rows)))

    def _visit(
        self, objects: Sequence[Row], node: Node, raw: Path, shown: Path, peers: Sequence[Row]
    ) -> Iterator[Path]:
        """It learns if given `peers`: these objects, and the others under the same pattern."""
        if ANYTHING in node.children:
            return
        names = [name for name in set().union(*objects) if not self._is_covered((*raw, name))]
        if new := {safe_name(name) for name in names if node.find(safe_name(name)) is None}:
            if peers:
                _take(node, new, objects, peers[:_JUDGED], is_top=not raw)
            yield from ((*shown, node.find(name) or name) for name in new)
        inner = _inner_objects(objects)
        entries = {name: e for name in inner.keys() & names if (e := node.find(safe_name(name)))}
        alike: dict[str, list[Row]] = defaultdict(list)
        for name, entry in entries.items() if peers else ():
            alike[entry] += inner[name]
        for name, entry in entries.items():
            paths = (*raw, name), (*shown, safe_name(name) if entry.startswith(VEIL) else entry)
            yield from self._visit(inner[name], node.children[entry], *paths, alike[entry])

    def without_unknown(self, value: Any, node: Node, raw: Path = ()) -> Any:
        if type(value) not in _NESTING or ANYTHING in node.children:
            return value
        if type(value) is list:
            return [self.without_unknown(item, node, raw) for item in value]
        kept = {}
        for name, item in value.items():
            if self._is_covered((*raw, name)):
                kept[name] = item
            elif entry := node.find(safe_name(name)):
                kept[name] = self.without_unknown(item, node.children[entry], (*raw, name))
        return kept


def _take(
    node: Node, new: set[str], objects: Sequence[Row], peers: Sequence[Row], *, is_top: bool
) -> None:
    """Accept names, as a pattern where they turn out to be data."""
    series = defaultdict(list)
    for name in new:
        node.add((name,))
    for name in _doubtful(new, peers, is_top=is_top):
        node.children[name].may_be_data = True
    for name in node.children:
        series[numbered(name)].append(name)
    for pattern, names in series.items():
        if len(names) >= _SERIES:
            node.merge(names, pattern)
    count = len(node.children)
    are_rare = count > _MOST_RARE_NAMES and 10 * max(map(len, objects)) <= count
    if count > _MOST_NAMES or (are_rare and not is_top):
        node.merge(node.children, ANY_NAME)


def _doubtful(new: set[str], objects: Sequence[Row], *, is_top: bool) -> set[str]:
    """Return the plain names that may be data, such as user names: most objects lack them."""
    counts = Counter(chain.from_iterable(objects))
    usual = {safe_name(name) for name, count in counts.items() if count > max(1, len(objects) / 2)}
    if is_top and (usual or len(objects) == 1):  # records, of which some fields are optional
        return set()
    return {name for name in new - usual if not is_pattern(name)}


def _inner_objects(objects: Sequence[Row]) -> dict[str, list[Row]]:
    """Gather the objects under each name. Lists are transparent."""
    inner: dict[str, list[Row]] = defaultdict(list)
    if _NESTING.isdisjoint(map(type, chain.from_iterable(map(dict.values, objects)))):
        return inner
    for name, value in chain.from_iterable(map(dict.items, objects)):
        if type(value) is dict:
            inner[name].append(value)
        elif type(value) is list and (found := _objects_in(value)):
            inner[name] += found
    return inner


def _objects_in(items: list[Any]) -> list[Row]:
    lists = (_objects_in(item) for item in items if type(item) is list)
    return [*(item for item in items if type(item) is dict), *chain.from_iterable(lists)]

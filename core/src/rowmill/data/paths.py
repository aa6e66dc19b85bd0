"""Field paths such as `site.address.town`, each of which names one value in a row.

No function here changes its argument. For rules with wildcards, see `selector.py`.
"""

import re
from typing import Any, Final

from rowmill.data.values import JSON_NULL, Row
from rowmill.errors import BadRowError, JobError

FieldPath = tuple[str, ...]
"""The field names that lead to a value, outermost first."""

ABSENT: Final = object()
"""What `get_path` returns for a missing field, as distinct from a null one."""

_MAX_DEPTH: Final = 100


def parse_path(text: str) -> FieldPath:
    r"""Split a path at its dots. `\.` is a dot within a name."""
    path = tuple(name.replace("\\.", ".") for name in re.split(r"(?<!\\)\.", text))
    if not all(path):
        raise JobError(rf"the path {text!r} has an empty name; write a dot within a name as \.")
    if len(path) > _MAX_DEPTH:
        raise JobError(f"a path has more than {_MAX_DEPTH} levels")
    return path


def format_path(path: FieldPath) -> str:
    """Return a path as the text that `parse_path` reads."""
    return ".".join(name.replace(".", "\\.") for name in path)


def get_path(row: Row, path: FieldPath) -> Any:
    """Return the value at a path, or `ABSENT`."""
    value: Any = row
    for name in path:
        if type(value) is not dict or name not in value:
            return ABSENT
        value = value[name]
    return value


def resolve_path(value: Any, path: str) -> Any:
    """Return the value at a path in someone else's document, such as an API's response.

    Unlike `get_path`, this takes the path as text with no escapes. A number is an index in a list,
    as in `data.-1.id`, and a name may hold dots, as `@odata.nextLink` does. The result is None if
    the path leads through a null, and `ABSENT` if it leads nowhere.
    """
    if value is None:
        return None
    if isinstance(value, list):
        head, _, rest = path.partition(".")
        if not (re.fullmatch(r"-?[0-9]+", head) and -len(value) <= int(head) < len(value)):
            return ABSENT
        return resolve_path(value[int(head)], rest) if rest else value[int(head)]
    if not isinstance(value, dict):
        return ABSENT
    if path in value:
        return value[path]
    for dot in re.finditer(r"\.", path):
        if (name := path[: dot.start()]) in value:
            return resolve_path(value[name], path[dot.end() :])
    return ABSENT


def set_path(row: Row, path: FieldPath, value: Any) -> Row:
    """Return a copy of a row with a value set. A missing or null parent becomes an object."""
    name = path[0]
    if len(path) > 1:
        parent = row.get(name)
        if parent is None or parent is JSON_NULL:
            parent = {}
        if type(parent) is not dict:
            raise BadRowError(
                f"{name!r} is not an object, so it cannot hold {format_path(path[1:])!r}"
            )
        value = set_path(parent, path[1:], value)
    return {**row, name: value}


def remove_path(value: Any, path: FieldPath) -> Any:
    """Return a copy without the field at a path, which is removed from each item of a list.

    If there is no such field, return `value` itself.
    """
    if type(value) is list:
        items = [remove_path(item, path) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    name = path[0]
    if type(value) is not dict or name not in value:
        return value
    if len(path) > 1:
        inner = remove_path(value[name], path[1:])
        return value if inner is value[name] else {**value, name: inner}
    rest = value.copy()
    del rest[name]
    return rest

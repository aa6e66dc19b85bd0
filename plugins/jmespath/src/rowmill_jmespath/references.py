"""The fields that an expression refers to, found in its syntax tree."""

from collections.abc import Iterator
from typing import NamedTuple

from rowmill.toolkit import FieldPath
from rowmill_jmespath.functions import Functions
from rowmill_jmespath.syntax import CHAINS, Node, parse


class Reference(NamedTuple):
    """One place where an expression reads a field."""

    path: FieldPath
    expects_null: bool
    """Whether the expression tests the field for null there, or gives it a default."""


def field_references(text: str) -> Iterator[Reference]:
    """Yield each reference that a JMESPath expression makes to a field of the row."""
    return _references(parse(text, Functions.FUNCTION_TABLE), expects_null=False)


def _references(node: Node, *, expects_null: bool) -> Iterator[Reference]:
    kind, children = node["type"], node["children"]
    if _is_null(node):
        return
    if kind in ("field", "subexpression") and (path := _leading_fields(node)):
        yield Reference(path, expects_null)
    elif kind not in ("expref", "slice"):
        for at, child in enumerate(children[: 1 if kind in CHAINS else None]):
            yield from _references(child, expects_null=_tests_for_null(node, at))


def _leading_fields(node: Node) -> FieldPath:
    if node["type"] == "field":
        return (node["value"],)
    path: FieldPath = ()
    for child in node["children"] if node["type"] == "subexpression" else ():
        path += _leading_fields(child)
        if child["type"] != "field":
            break
    return path


def _tests_for_null(node: Node, at: int) -> bool:
    if node["type"] == "comparator":
        return any(map(_is_null, node["children"]))
    has_fallback = node["type"] == "or_expression" or (
        node["type"] == "function_expression" and node["value"] == "not_null"
    )
    return has_fallback and at < len(node["children"]) - 1


def _is_null(node: Node) -> bool:
    """JMESPath reads a bare `null` as a field name. No row has it, so it does give null."""
    return (node["type"], node.get("value")) in (("literal", None), ("field", "null"))

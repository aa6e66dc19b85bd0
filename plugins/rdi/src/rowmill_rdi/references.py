"""The fields that one of a job's expressions names."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from rowmill_fields.paths import Path
from rowmill_jmespath.functions import Functions
from rowmill_jmespath.syntax import CHAINS, Node, parse
from rowmill_rdi.sqlite.statement import prepare

_SQL_NULL_TEST: Final = (
    r"(?i)\b(coalesce|ifnull)\s*\(([^()]*,)?\s*:{0}\s*,|:{0}\s+(is|isnull|notnull|not\s+null)\b"
)


class Reference(NamedTuple):
    path: Path
    expects_null: bool
    """Whether the expression says there what a null means."""


def references(text: str, language: str) -> Iterator[Reference]:
    if language == "jmespath":
        yield from _in_jmespath(parse(text, Functions.FUNCTION_TABLE), expects_null=False)
        return
    statement = prepare(text)
    for parameter, name in statement.references.items():
        test = re.search(_SQL_NULL_TEST.format(parameter), statement.sql)
        yield Reference(tuple(name.split(".")), bool(test))


def _in_jmespath(node: Node, *, expects_null: bool) -> Iterator[Reference]:
    kind, children = node["type"], node["children"]
    if _is_null(node):
        return
    if kind in ("field", "subexpression") and (path := _leading_fields(node)):
        yield Reference(path, expects_null)
    elif kind not in ("expref", "slice"):
        for at, child in enumerate(children[: 1 if kind in CHAINS else None]):
            yield from _in_jmespath(child, expects_null=_tests_for_null(node, at))


def _leading_fields(node: Node) -> Path:
    if node["type"] == "field":
        return (node["value"],)
    path: Path = ()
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
    """To JMESPath a bare `null` is a field, but one that gives what its author means."""
    return (node["type"], node.get("value")) in (("literal", None), ("field", "null"))

"""Finding where an expression compares or returns a field, so a decimal must act as a number."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final

import sqlglot
from sqlglot import exp

from rowmill import JobError

_COMPARISONS: Final = (
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.Is, exp.Between, exp.In, exp.Nullif, exp.Greatest, exp.Least),
)
_JSON_WRITERS: Final = re.compile(r"(?i)jsonb?_(array|object|insert|replace|set|quote)\(")


def compared_with_numbers(sql: str, is_text: Callable[[str], bool]) -> set[str]:
    """Return the parameters that are compared with something that is not known to be text."""
    found = set()
    for operands in _compared(_parsed(sql)):
        values = [value for operand in operands for value in _values(operand)]
        parameters = {value.name for value in values if isinstance(value, exp.Placeholder)}
        if not (any(value.is_string for value in values) or any(map(is_text, parameters))):
            found |= parameters
    return found


def returned(sql: str) -> set[str]:
    """Return the parameters whose value may be the result."""
    return _parameters([_parsed(sql)])


def put_into_json(sql: str) -> set[str]:
    """Return the parameters whose value a function may write into JSON text."""
    calls = _parsed(sql).find_all(exp.Func)
    writers = (call for call in calls if _JSON_WRITERS.match(call.sql("sqlite")))
    return _parameters(argument for call in writers for argument in call.iter_expressions())


def _parameters(nodes: Iterable[Any]) -> set[str]:
    values = (value for node in nodes for value in _values(node))
    return {value.name for value in values if isinstance(value, exp.Placeholder)}


def _parsed(sql: str) -> Any:
    try:
        return sqlglot.parse_one(sql, read="sqlite")
    except sqlglot.errors.SqlglotError:
        raise JobError("cannot tell what the SQL does with its decimals; simplify it") from None


def _compared(tree: Any) -> Iterator[list[Any]]:
    for node in tree.walk():
        if isinstance(node, _COMPARISONS):
            yield list(node.iter_expressions())
        elif isinstance(node, exp.Case) and node.this:
            yield [node.this, *(branch.this for branch in node.args["ifs"])]


def _values(node: Any) -> Iterator[Any]:
    """Yield what a node may evaluate to, looking through whatever only passes a value on."""
    inner: list[Any]
    match node:
        case exp.Paren() | exp.Coalesce() | exp.Tuple() | exp.Greatest() | exp.Least():
            inner = list(node.iter_expressions())
        case exp.Max() | exp.Min():
            inner = list(node.iter_expressions())
        case exp.Nullif() | exp.Collate() | exp.Subquery() | exp.Alias():
            inner = [node.this]
        case _ if node.key == "pos":  # a unary plus, which older parsers drop
            inner = [node.this]
        case exp.Select():
            inner = node.expressions
        case exp.JSONKeyValue():
            inner = [node.expression]
        case exp.If():
            inner = [node.args.get("true"), node.args.get("false")]
        case exp.Case():
            inner = [*node.args["ifs"], node.args.get("default")]
        case _:
            yield node
            return
    for each in filter(None, inner):
        yield from _values(each)

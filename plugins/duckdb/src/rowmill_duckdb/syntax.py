"""Analysing an expression with DuckDB's parser, before any row is read."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, Final

import attrs

from rowmill import JobError, did_you_mean
from rowmill_duckdb.connection import Connection, connect
from rowmill_duckdb.errors import NULL_IN_KEY

Node = dict[str, Any]

_CLOCK_WORDS: Final = frozenset(
    {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
)
_ONE_ROW: Final = "an expression sees one row at a time, so it cannot have"
_REFUSED: Final = {
    "SUBQUERY": f"{_ONE_ROW} a subquery",
    "WINDOW": f"{_ONE_ROW} a window function",
    "STAR": "name each field; an expression cannot have * or COLUMNS",
    "PARAMETER": "an expression cannot have parameters",
    "POSITIONAL_REFERENCE": "name each field; an expression cannot count columns",
}


@attrs.frozen
class Syntax:
    sql: str
    key_sql: str
    """The expression for use in a key, where concat fails on a null."""
    names: frozenset[str]
    """The fields that it reads, as it spells them."""
    is_bare_name: bool
    volatile: bool


def analyse(text: str) -> Syntax:
    """Check that a text is one expression over one row, or raise JobError."""
    with connect() as connection:
        statement = _parse(connection, text)
        query = statement["statements"][0]["node"]
        [tree] = query["select_list"]
        names = _names(tree, frozenset())
        clocks = {name for name in names if name.lower() in _CLOCK_WORDS}
        volatile = [_check(node) for node in _walk(tree)]
        sql = key_sql = f"({text}\n)"
        if joins := [n for n in _walk(tree) if n.get("function_name") in ("concat", "concat_ws")]:
            for argument in (argument for join in joins for argument in join["arguments"]):
                argument["expression"] = _never_null(connection, argument["expression"])
            rewritten = _scalar(connection, "json_deserialize_sql(?)", json.dumps(statement))
            key_sql = f"({rewritten.removeprefix('SELECT ')})"
    is_bare_name = tree["class"] == "COLUMN_REF" and len(tree["column_names"]) == 1 and not clocks
    return Syntax(sql, key_sql, frozenset(names - clocks), is_bare_name, any([*volatile, *clocks]))


def _scalar(connection: Connection, call: str, argument: str) -> str:
    return str(connection.execute(f"SELECT {call}", [argument]).fetchall()[0][0])


def _parse(connection: Connection, text: str) -> Any:
    """Parse the text as exactly one expression.

    Parsing it as written proves that its brackets pair up. Parsing it in brackets proves that no
    clause, such as FROM, follows it.
    """
    for query in (f"SELECT {text}\n", f"SELECT ({text}\n)"):
        try:
            statement = json.loads(_scalar(connection, "json_serialize_sql(?)", query))
        except RecursionError:
            raise JobError("the expression is nested too deeply; split it") from None
        if statement["error"]:
            hint = '; quote a name as in "order"' if "`" in text else ""
            raise JobError(f"this is not one SQL expression: {statement['error_message']}{hint}")
        if any(len(each["node"].get("select_list", ())) > 1 for each in statement["statements"]):
            raise JobError("these are several SQL expressions; give one for each field")
    return statement


def all_nodes(value: Any) -> Iterator[Node]:
    """Yield every object in a statement or plan that DuckDB has serialised as JSON."""
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from all_nodes(item)


def _children(node: Any) -> Iterator[Node]:
    for value in node.values() if isinstance(node, dict) else node:
        if isinstance(value, dict) and "class" in value:
            yield value
        elif isinstance(value, dict | list):
            yield from _children(value)


def _walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += _children(node)


def _names(node: Node, parameters: frozenset[str]) -> set[str]:
    if node["class"] == "COLUMN_REF":
        return {name for name in node["column_names"][:1] if name.lower() not in parameters}
    if node["class"] == "LAMBDA" and node["syntax_type"] == "LAMBDA_KEYWORD":
        parameters |= {name.lower() for name in _names(node["lhs"], frozenset())}
    return {name for child in _children(node) for name in _names(child, parameters)}


def _check(node: Node) -> bool:
    """Refuse unknown functions and reads of other rows. Return whether the node is volatile."""
    if node["class"] in _REFUSED:
        raise JobError(_REFUSED[node["class"]])
    if node["class"] != "FUNCTION" or node["is_operator"]:
        return False
    name, (kinds, volatile) = node["function_name"].lower(), _functions()
    if name not in kinds:
        raise JobError(f"SQL has no function {name!r}{did_you_mean(name, kinds)}")
    if kinds[name].isdisjoint({"scalar", "macro"}):
        raise JobError(f"{_ONE_ROW} {name.removesuffix('_star')}()")
    return name in volatile or (name == "age" and len(node["arguments"]) == 1)


@cache
def _functions() -> tuple[dict[str, set[str]], set[str]]:
    """Return each function's kinds, and the functions that may give another result later."""
    with connect() as connection:
        rows = connection.execute(
            "SELECT DISTINCT lower(function_name), function_type, stability, macro_definition "
            "FROM duckdb_functions()"
        ).fetchall()
    kinds: dict[str, set[str]] = {}
    for name, kind, _, _ in rows:
        kinds.setdefault(name, set()).add(kind)
    volatile = {name for name, _, stability, _ in rows if stability not in (None, "CONSISTENT")}
    steady = {name for name, _, stability, _ in rows if stability == "CONSISTENT"}
    volatile = (volatile - steady - {"error"}) | _CLOCK_WORDS
    macros = {name for name, _, _, body in rows if volatile & set(re.findall(r"\w+", body or ""))}
    return kinds, volatile | macros


def _never_null(connection: Connection, node: Node) -> Node:
    template = _parse(connection, f"coalesce(CAST(NULL AS VARCHAR), error('{NULL_IN_KEY}'))")
    wrapper: Node = template["statements"][0]["node"]["select_list"][0]
    wrapper["children"][0]["child"] = node
    return wrapper


def catchable(sql: str) -> str:
    """Make a key's concat fail on a null without error(), which TRY refuses."""
    call = rf"""["]?error["]?\('{re.escape(NULL_IN_KEY)}'\)"""
    return re.sub(call, "CAST(CAST('' AS INTEGER) AS VARCHAR)", sql)


def rounds_implicitly(connection: Connection, query: str) -> bool:
    """Say whether DuckDB would drop decimal places to give two wide decimals one type."""

    def scale(node: Node) -> float:
        kind = node.get("return_type") or node["value"]["type"]
        return float(kind["type_info"].get("scale", 0) if kind["id"] == "DECIMAL" else "nan")

    written = all_nodes(json.loads(_scalar(connection, "json_serialize_sql(?)", query)))
    asked = {node["query_location"] for node in written if node.get("class") == "CAST"}
    for node in all_nodes(json.loads(_scalar(connection, "json_serialize_plan(?)", query))):
        if node.get("type") == "OPERATOR_CAST" and scale(node) < scale(node["children"][0]):
            place = node["query_location"]
            if place not in asked or place == node["children"][0].get("query_location"):
                return True
    return False

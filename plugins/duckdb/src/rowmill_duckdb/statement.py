"""Analysing a query with DuckDB's parser, before any row is read."""

import json
from collections.abc import Iterator
from typing import Any, Final

import attrs
import duckdb

from rowmill import JobError
from rowmill_duckdb.connection import Connection, connect, quoted
from rowmill_duckdb.errors import summary
from rowmill_duckdb.syntax import Node, all_nodes

_ONE_SELECT: Final = "'sql' must be one SELECT or PIVOT, such as SELECT * FROM rows"
_READING: Final = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE")
_MULTIPLIERS: Final = ("unnest", "unlist", "regexp_split_to_table", "generate_subscripts")


@attrs.frozen
class Statement:
    sql: str
    is_pivot: bool = False
    """Whether the data decides its columns, so that even binding it reads rows."""
    ordered_sql: str | None = None
    """The query with input order as its last sort key. DuckDB may refuse to bind it."""
    names: frozenset[str] = frozenset()
    """Every name in the query that may refer to a field, in lower case."""
    reads_all: bool = True
    """Whether it may use fields without naming them."""

    aliases: dict[str, str | None] = attrs.field(factory=dict)
    """The field that each name after AS stands for, or None if it is computed; in lower case."""

    def origin(self, column: str) -> str | None:
        """Name the field, in lower case, that a column of the result may pass on."""
        return self.aliases.get(column.lower(), column.lower())

    def reads(self, field: str) -> bool:
        return self.reads_all or field.lower() in self.names


def analyse(text: str) -> Statement:
    """Check that a text is one query, or raise JobError."""
    with connect() as connection:
        try:
            kinds = [statement.type.name for statement in connection.extract_statements(text)]
        except duckdb.Error as error:
            raise JobError(f"'sql' is not valid SQL: {summary(error)}") from None
        if kinds == ["MULTI"] and _fits_in_from(connection, text):
            return Statement(text, is_pivot=True)
        if kinds != ["SELECT"]:
            raise JobError(_ONE_SELECT)
        try:
            return _analyse_select(connection, text)
        except RecursionError:
            raise JobError("'sql' is nested too deeply; split it into two steps") from None


def _fits_in_from(connection: Connection, text: str) -> bool:
    """Tell a PIVOT from the other statements that DuckDB expands into several."""
    encoded = text.encode()
    ends = [at for at, _ in duckdb.tokenize(text) if encoded[at : at + 1] == b";"]
    try:
        connection.extract_statements(f"FROM ({encoded[: min(ends, default=None)].decode()}\n)")
    except duckdb.Error:
        return False
    return True


def _analyse_select(connection: Connection, text: str) -> Statement:
    tree = _parse(connection, text)
    if tree["error"]:
        raise JobError(f"'sql' is not valid SQL: {tree['error_message']}")
    nodes = list(all_nodes(tree))
    if any("cte_map" in node and node["type"] not in _READING for node in nodes):
        raise JobError(_ONE_SELECT)
    paths = [node["column_names"] for node in nodes if node.get("class") == "COLUMN_REF"]
    names = {name.lower() for path in paths for name in path}
    names |= {name.lower() for node in nodes for name in node.get("using_columns", ())}
    # In `name.upper()`, the part before the dot is a field.
    for node in nodes:
        if node.get("class") == "FUNCTION":
            names |= {name.lower() for name in node["qualified_name"]["path"][:-1]}
    tables = {(n["alias"] or n["table_name"]).lower() for n in nodes if "table_name" in n}
    reads_all = any(map(_takes_any_field, nodes)) or any(p[-1].lower() in tables for p in paths)
    ordered = _in_input_order(connection, tree)
    return Statement(text, False, ordered, frozenset(names), reads_all, dict(_aliases(nodes)))


def _aliases(nodes: list[Node]) -> Iterator[tuple[str, str | None]]:
    for node in nodes:
        if node.get("class") == "COLUMN_REF" and node["alias"]:
            yield node["alias"].lower(), node["column_names"][-1].lower()
        for each in node.get("rename_list", ()):
            yield each["value"].lower(), each["key"]["column"].lower()
    for node in nodes:
        if node.get("class") not in (None, "COLUMN_REF") and node["alias"]:
            yield node["alias"].lower(), None
        yield from ((each["key"].lower(), None) for each in node.get("replace_list", ()))


def _takes_any_field(node: Node) -> bool:
    return bool(
        node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or node.get("type") in ("PIVOT", "TABLE_FUNCTION", "SHOW_REF")
        or node.get("ref_type") == "NATURAL"
        or node.get("column_name_alias")
    )


def _in_input_order(connection: Connection, tree: Node) -> str | None:
    """Append the row's number, or the lowest in its group, to the outermost ORDER BY."""
    query = tree["statements"][0]["node"]
    source = query.get("from_table", {})
    if source.get("table_name", "").lower() != "rows":
        return None
    # The rows made from one row share its number, and a sort would shuffle them.
    if any(node.get("function_name") in _MULTIPLIERS for node in all_nodes(query["select_list"])):
        return None
    is_grouped = query["group_expressions"] or query["aggregate_handling"] != "STANDARD_HANDLING"
    number = f"{quoted(source['alias'] or 'rows')}.rowid"
    model = _parse(connection, f"FROM rows ORDER BY {f'min({number})' if is_grouped else number}")
    [order] = model["statements"][0]["node"]["modifiers"]
    modifiers = query["modifiers"]
    if own := [each for each in modifiers if each["type"] == "ORDER_MODIFIER"]:
        own[0]["orders"] += order["orders"]
    else:
        modifiers.insert(sum(each["type"] == "DISTINCT_MODIFIER" for each in modifiers), order)
    [(sql,)] = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()
    # Use the generated SQL only if it parses back to the same tree.
    return (
        str(sql)
        if _without_locations(_parse(connection, sql)) == _without_locations(tree)
        else None
    )


def _parse(connection: Connection, sql: str) -> Any:
    return json.loads(connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])


def _without_locations(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            k: _without_locations(v) for k, v in value.items() if not k.startswith("query_location")
        }
    return list(map(_without_locations, value)) if isinstance(value, list) else value

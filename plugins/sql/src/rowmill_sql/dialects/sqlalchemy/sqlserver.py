"""SQL Server through SQLAlchemy, where its SQL and its defaults differ from other databases'."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Final, NamedTuple

import attrs
import sqlalchemy

from rowmill import Context, Field, Type
from rowmill_sql.catalog import SqlColumn
from rowmill_sql.dialects.sqlalchemy.session import AlchemySession
from rowmill_sql.selection import Selection, without_ending

_ALLOWS_SNAPSHOT: Final = (
    "SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()"
)
_TOKENS: Final = re.compile(
    r"""'[^']*+'|"[^"]*+"|\[(?:[^\]]|\]\])*+\]|--[^\n\r]*+|/\*.*?\*/|[\w@#$]++|[()]""", re.DOTALL
)


class _Parts(NamedTuple):
    """A query, split into what a derived table may hold and what must stay outside it."""

    with_clause: str
    body: str
    """The SELECT. It keeps its ORDER BY only if TOP or OFFSET needs that to choose the rows."""
    hints: str
    is_ordered: bool

    @classmethod
    def of(cls, query: str) -> "_Parts":
        query, depth = without_ending(query), 0
        first: dict[str, int] = {}
        for token in _TOKENS.finditer(query):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                first.setdefault(token[0].upper(), token.start())
        start = first.get("SELECT", 0) if "WITH" in first else 0
        end = first.get("OPTION", len(query))
        order = first.get("ORDER", end)
        is_limited = "TOP" in first and first.keys().isdisjoint(("UNION", "EXCEPT", "INTERSECT"))
        is_limited |= "OFFSET" in first and not first.keys().isdisjoint(("ROW", "ROWS"))
        body = query[start : end if is_limited else order]
        return cls(query[:start], body, query[end:], "ORDER" in first)


class SqlServerSession(AlchemySession):
    def __init__(self, engine: sqlalchemy.Engine, context: Context) -> None:
        super().__init__(engine, context)
        self._results: dict[str, Sequence[SqlColumn]] = {}

    def _take_snapshot(self) -> None:
        """Use SNAPSHOT isolation or none.

        Other levels would lock the rows against the application.
        """
        state = self.connection.exec_driver_sql(_ALLOWS_SNAPSHOT).scalar()
        self.connection.rollback()  # the level cannot change within a transaction
        if state == 1:
            self.connection.execution_options(isolation_level="SNAPSHOT")
        else:
            self._context.note(
                "the tables are read one by one; for one snapshot of them all, run ALTER DATABASE "
                "CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON"
            )

    def describe_query(self, query: str) -> list[SqlColumn]:
        self._results[query] = columns = super().describe_query(query)
        return columns

    def prepare(self, selection: Selection) -> Selection:
        query = selection.query
        if query and _Parts.of(query).is_ordered and not self._is_whole(selection):
            self._context.note(
                f"SQL Server keeps no order of {selection.name} under 'where' or 'columns'; if it "
                "matters, move those into the query"
            )
        return super().prepare(selection)

    def statement(self, selection: Selection) -> str:
        if not selection.query:
            return super().statement(selection)
        if self._is_whole(selection):
            return selection.query
        parts = _Parts.of(selection.query)
        select = super().statement(attrs.evolve(selection, query=parts.body))
        return f"{parts.with_clause}{select} {parts.hints}".rstrip()

    def _is_whole(self, selection: Selection) -> bool:
        """Say whether a selection is its query's result as it stands."""
        result = self._results.get(selection.query or "", ())
        names = [column.field.name for column in result]
        return not selection.where and list(selection.schema.names) == names

    def ordering(self, selection: Selection, field: Field) -> tuple[str, Type]:
        sql, logical = super().ordering(selection, field)
        # A literal takes the column's type, and the bounds lie past the end of this one.
        return f"CAST({sql} AS datetime)" if field.source_type == "SMALLDATETIME" else sql, logical

    def time_literal(self, moment: date) -> str:
        """The type `datetime` takes only milliseconds.

        The T makes the literal independent of the language.
        """
        if isinstance(moment, datetime):
            return f"'{moment.isoformat(timespec='milliseconds')}'"
        return f"'{moment}'"

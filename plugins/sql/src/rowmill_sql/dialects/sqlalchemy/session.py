"""Any other database, through SQLAlchemy. Rows are documents of the driver's own values."""

import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any, Final
from urllib.parse import quote, quote_plus

import sqlalchemy
from sqlalchemy import exc

from rowmill import Context, Field, RunError, Type
from rowmill_sql.catalog import SqlColumn, SqlTable, TableDescription
from rowmill_sql.dbapi.documents import FETCH_ROWS, PYTHON_TYPES, DocumentSession
from rowmill_sql.selection import Request
from rowmill_sql.session import Failure

_SNAPSHOT_LEVELS: Final = ("SNAPSHOT", "REPEATABLE READ", "SERIALIZABLE")
_SECRET_NAME: Final = re.compile(r"pass|pwd|secret|token|key|cred|odbc_connect", re.IGNORECASE)
_ODBC_PAIR: Final = re.compile(r"(\w+)=(\{.*?\}|[^;]*)")
_SPELLINGS: Final = (str, partial(quote, safe=""), quote_plus, lambda text: repr(text)[1:-1])


class AlchemySession(DocumentSession):
    driver_error = exc.SQLAlchemyError

    def __init__(self, engine: sqlalchemy.Engine, context: Context) -> None:
        self._context = context
        try:
            self.connection = engine.connect().execution_options(no_parameters=True)
        except (exc.SQLAlchemyError, TypeError, ValueError) as error:  # as for an unknown parameter
            cause = without_secrets(self.failure(error).text, engine.url)
            raise RunError(f"cannot connect: {cause}; check 'url' and the server") from None
        self._inspector = sqlalchemy.inspect(self.connection)
        self.database = engine.url.database
        self.address = f"{engine.name}://{engine.url.host}:{engine.url.port}/{self.database}"

    def begin(self, request: Request) -> None:
        if len(request.names) < 2 and not request.has_wildcard:
            return
        self._take_snapshot()

    def _take_snapshot(self) -> None:
        for level in _SNAPSHOT_LEVELS:
            with suppress(exc.ArgumentError, NotImplementedError):
                self.connection.execution_options(isolation_level=level)
                return
        self._context.note("this database offers no snapshot, so its tables are read one by one")

    def quote(self, name: str) -> str:
        dialect = self.connection.dialect
        quoted = dialect.identifier_preparer.quote(name)
        is_doubled = dialect.paramstyle in ("format", "pyformat")
        return quoted.replace("%%", "%") if is_doubled else quoted

    def list_tables(self, namespace: str | None) -> list[SqlTable]:
        if namespace and not self._inspector.has_schema(namespace):
            return []
        tables = [SqlTable(name, namespace) for name in self._inspector.get_table_names(namespace)]
        with suppress(NotImplementedError):
            tables += [
                SqlTable(n, namespace, True) for n in self._inspector.get_view_names(namespace)
            ]
        return tables

    def describe_table(self, table: SqlTable) -> TableDescription:
        columns = self._inspector.get_columns(table.name, table.namespace)
        key = self._inspector.get_pk_constraint(table.name, table.namespace)["constrained_columns"]
        return TableDescription([SqlColumn(self._field(column)) for column in columns], tuple(key))

    def _field(self, column: Any) -> Field:
        kind, logical, source_type = column["type"], Type.TEXT, None
        with suppress(NotImplementedError, exc.CompileError):
            source_type = kind.compile(self.connection.dialect)
            logical = PYTHON_TYPES.get(kind.python_type, Type.TEXT)
        if logical is Type.TIMESTAMP and getattr(kind, "timezone", False):
            logical = Type.TIMESTAMPTZ
        return Field(column["name"], logical, nullable=column["nullable"], source_type=source_type)

    def column_names(self, sql: str) -> list[str]:
        with self.connection.exec_driver_sql(sql) as result:
            return list(result.keys())

    def rows(self, sql: str) -> Generator[Sequence[Any]]:
        # Plain SQL bypasses SQLAlchemy's result types, some of which round.
        options = {"stream_results": True, "max_row_buffer": FETCH_ROWS}
        with self.connection.exec_driver_sql(sql, execution_options=options) as result:
            yield from result

    def time_literal(self, moment: date) -> str:
        dialect, options = self.connection.dialect, {"literal_binds": True}
        return str(sqlalchemy.literal(moment).compile(dialect=dialect, compile_kwargs=options))

    def failure(self, error: Exception) -> Failure:
        cause = getattr(error, "orig", None) or error
        is_outage = getattr(error, "connection_invalidated", False)
        text = "the connection was lost" if is_outage else str(cause).strip().partition("\n")[0]
        return Failure(text, type(cause).__name__, is_outage, is_transient=is_outage)

    def close(self) -> None:
        with suppress(exc.SQLAlchemyError):
            self.connection.close()  # rolls back


def without_secrets(text: str, url: sqlalchemy.URL) -> str:
    """Hide the URL's secrets, including those in odbc_connect or before a stray @ in the host."""
    given = [(name, value) for name, values in url.normalized_query.items() for value in values]
    given += [pair for _, value in given for pair in _ODBC_PAIR.findall(value)]
    secrets = {str(url.password or ""), (url.host or "").rpartition("@")[0]}
    secrets.update(value for name, value in given if _SECRET_NAME.search(name))
    spellings = {spell(each) for each in secrets if each for spell in _SPELLINGS}
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text

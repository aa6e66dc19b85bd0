"""Reading any database that has a DB-API driver and `information_schema`."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, ClassVar

from rowmill import Context, Field, Type
from rowmill_sql.catalog import SqlColumn, SqlTable, TableDescription
from rowmill_sql.dbapi.documents import FETCH_ROWS, DocumentSession
from rowmill_sql.dbapi.driver import CatalogColumn, DbapiDriver
from rowmill_sql.selection import Request


class DbapiSession(DbapiDriver, DocumentSession):
    """Reads tables, queries and cursors. A subclass needs only `connect` and `driver_error`."""

    snapshot_sql: ClassVar[str] = "START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    """The statement that begins the transaction in which all of a job's tables are read."""

    def __init__(self, url: str, context: Context) -> None:
        self._open(url, context.directory)

    def begin(self, request: Request) -> None:
        self.fetch(self.snapshot_sql)

    def list_tables(self, namespace: str | None) -> list[SqlTable]:
        namespace = namespace or self.default_schema()
        tables = self.catalog_tables(namespace).items()
        return [SqlTable(name, namespace, is_derived=not is_table) for name, is_table in tables]

    def describe_table(self, table: SqlTable) -> TableDescription:
        place = (table.namespace or "", table.name)
        columns = [SqlColumn(self._field(column)) for column in self.catalog_columns(*place)]
        return TableDescription(columns, self.primary_key(*place))

    def _field(self, column: CatalogColumn) -> Field:
        logical = self.logical_type(column) or Type.TEXT
        is_decimal = logical is Type.DECIMAL
        return Field(
            column.name,
            logical,
            nullable=column.nullable,
            source_type=column.data_type,
            precision=column.precision if is_decimal else None,
            scale=column.scale if is_decimal else None,
        )

    def streaming_cursor(self) -> Any:
        """Return a cursor for a large result. Override it if the driver's own buffers all rows."""
        return self.connection.cursor()

    def column_names(self, sql: str) -> list[str]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            return [column[0] for column in cursor.description]

    def rows(self, sql: str) -> Generator[Sequence[Any]]:
        with closing(self.streaming_cursor()) as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(FETCH_ROWS):
                yield from rows

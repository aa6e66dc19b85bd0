"""Reading rows as documents of the driver's own Python values."""

from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

from rowmill import Batch, Field, Type
from rowmill.toolkit import own_row
from rowmill_sql.batching import grouped
from rowmill_sql.catalog import SqlColumn
from rowmill_sql.selection import Request, Selection
from rowmill_sql.session import Session

FETCH_ROWS: Final = 200
PYTHON_TYPES: Final = {
    bool: Type.BOOLEAN,
    int: Type.INTEGER,
    float: Type.FLOAT,
    Decimal: Type.DECIMAL,
    bytes: Type.BYTES,
    date: Type.DATE,
    time: Type.TIME,
    datetime: Type.TIMESTAMP,
    timedelta: Type.INTERVAL,
    UUID: Type.UUID,
    dict: Type.JSON,
    list: Type.JSON,
}


class DocumentSession(Session):
    """A session whose driver decides each value's type. All its calls run in one thread."""

    has_exact_types = False

    @abstractmethod
    def column_names(self, sql: str) -> list[str]:
        """Run a statement that gives no rows, and name its columns."""

    @abstractmethod
    def rows(self, sql: str) -> Generator[Sequence[Any]]:
        """Stream a statement's rows."""

    def describe_query(self, query: str) -> list[SqlColumn]:
        everything = Selection("query", [SqlColumn(Field("*", Type.TEXT), "*")], query=query)
        return [SqlColumn(Field(name, Type.TEXT)) for name in self._names(everything)]

    def prepare(self, selection: Selection) -> Selection:
        self._names(selection)
        return selection

    def _names(self, selection: Selection) -> list[str]:
        return self.column_names(self.statement(selection.within("1 = 0")))

    def batches(self, selection: Selection, first_rows: int | None) -> Iterator[Batch]:
        names = selection.schema.names
        with closing(self.rows(self.statement(selection))) as result:
            documents = (own_row(dict(zip(names, row, strict=True))) for row in result)
            for rows in grouped(documents, first_rows, repr):
                yield Batch.from_documents(selection.schema, rows)

    def ordering(self, selection: Selection, field: Field) -> tuple[str, Type]:
        name = self.quote(field.name)
        if selection.table:
            return super().ordering(selection, field)
        top = self.aggregate(selection, f"max({name})")  # A query's types show only in its values.
        if isinstance(top, datetime) and top.tzinfo:
            return name, Type.TIMESTAMPTZ
        return name, Type.INTEGER if top is None else PYTHON_TYPES.get(type(top), Type.TEXT)

    def plan(self, request: Request) -> list[Selection]:
        return list(self.select(request))  # Some drivers work in one thread only.

    def cancel(self) -> None:
        """Do nothing, since no statement runs in another thread."""

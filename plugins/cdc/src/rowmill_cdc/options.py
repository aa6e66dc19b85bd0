"""The options of every source that follows a database's log."""

from rowmill import JobError, Source, component, option
from rowmill_sql import Request, check_entries


@component
class LogSource(Source):
    """A snapshot of some tables, and then their changes."""

    url: str = option("The database, written as for the 'sql' source.", secret="url")
    table: str | None = option("One table.", default=None)
    tables: tuple[str, ...] = option('Several tables; "*" is every table.', default=())
    exclude: tuple[str, ...] = option(
        'Tables that are not read: names, or patterns such as "audit_*".', default=()
    )
    schema: str | None = option(
        "The schema that holds the tables, if not the default one.", default=None
    )
    columns: tuple[str, ...] = option("Read only these columns, in this order.", default=())

    def __attrs_post_init__(self) -> None:
        if not (self.table or self.tables):
            raise JobError("say what to follow with 'table' or 'tables' (\"*\" for all)")
        if self.table and self.tables:
            raise JobError("give either 'tables' or 'table'")
        check_entries(self.exclude, self.tables)

    @property
    def address(self) -> str:
        """The URL without the line break that a secret from a file may end in."""
        return self.url.strip()

    @property
    def request(self) -> Request:
        names = (self.table,) if self.table else self.tables
        return Request(names, namespace=self.schema, columns=self.columns, exclude=self.exclude)

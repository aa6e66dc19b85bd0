"""Tables as they stood at one position of the log."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Final

from rowmill import Batch, TransientError
from rowmill_cdc_postgres.catalog import FollowedTable
from rowmill_cdc_postgres.replication import Replication
from rowmill_cdc_postgres.server import Server
from rowmill_sql import Request

_BOUNDS: Final = "SELECT pg_get_partition_constraintdef(%s)"


class Snapshot:
    """A snapshot at a position in the log. In a dry run it has no position, and needs no slot."""

    def __init__(
        self,
        server: Server,
        request: Request,
        tables: Mapping[str, FollowedTable],
        *,
        dry_run: bool,
    ) -> None:
        self.lsn, exported = 0, None
        with ExitStack() as exporting, ExitStack() as stack:
            if not dry_run:
                connection = exporting.enter_context(closing(Replication(server)))
                self.lsn, exported = connection.export_snapshot()
            self._session = stack.enter_context(closing(server.snapshot_session(exported)))
            found = {selection.name: selection.schema for selection in self._session.plan(request)}
            if any(found.get(name) != table.schema for name, table in tables.items()):
                raise TransientError("a table was altered just as its snapshot began; run again")
            stack.enter_context(server.beside_snapshot())
            self._stack = stack.pop_all()
        self._server = server

    def read(
        self, table: FollowedTable, parts: Collection[int] | None, first_rows: int | None
    ) -> Iterator[Batch]:
        """Read a table, or only some of its partitions."""
        if parts is None:
            yield from self._session.read(table.selection, first_rows)
        for oid in sorted(parts or ()):
            # The bounds spare the server a scan of the other partitions.
            with self._server.translating():
                [(bounds,)] = self._session.catalog.fetch(_BOUNDS, [oid])
            part = table.selection.within(f"tableoid = {oid} AND {bounds or 'true'}")
            yield from self._session.read(part)

    def close(self) -> None:
        self._stack.close()

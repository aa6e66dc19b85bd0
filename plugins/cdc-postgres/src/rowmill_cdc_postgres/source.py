"""The `postgres_cdc` source."""

import re
from contextlib import ExitStack, closing
from typing import Literal

import attrs

from rowmill import Context, JobError, Reader, component, option
from rowmill_cdc import LogSource
from rowmill_sql import POSTGRES


@component
class PostgresCdc(LogSource):
    """Take a snapshot of PostgreSQL tables, then follow their changes by logical replication."""

    slot: str | None = option(
        "The name of the replication slot and the publication. Default: one of this job's own.",
        default=None,
    )
    row_security: Literal["stop", "allow"] = option(
        "What to do if row-level security applies to the user. With allow, a snapshot has only the "
        "rows that it shows, while the log brings the changes of all rows.",
        default="stop",
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.slot is not None and not re.fullmatch(r"[a-z_][a-z\d_]{0,62}", self.slot):
            raise JobError(
                "'slot' takes up to 63 lower-case letters, digits and _, with no digit first"
            )

    def open(self, context: Context) -> Reader:
        from rowmill_cdc_postgres.reader import LogReader  # imports the driver
        from rowmill_cdc_postgres.server import Server

        if not POSTGRES.accepts("postgresql", self.address):
            raise JobError("'url' must start with postgresql://; for MySQL, use 'mysql_cdc'")
        request = attrs.evolve(self.request, allows_row_security=self.row_security == "allow")
        with ExitStack() as stack:
            server = stack.enter_context(closing(Server(self.address, context)))
            reader = LogReader(server, request, self.slot, context)
            stack.pop_all()
        return reader

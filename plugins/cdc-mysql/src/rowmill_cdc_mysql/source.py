"""The `mysql_cdc` source."""

from contextlib import ExitStack, closing

from rowmill import Context, JobError, Reader, component, option
from rowmill_cdc import LogSource
from rowmill_sql import MYSQL


@component
class MysqlCdc(LogSource):
    """Take a snapshot of MariaDB or MySQL tables, and then follow the binary log.

    'rowmill check' names each setting and grant that the server lacks.
    """

    ignore_cascades: bool = option(
        "Follow tables whose foreign keys cascade, although the log does not show such changes.",
        default=False,
    )

    def open(self, context: Context) -> Reader:
        from rowmill_cdc_mysql.reader import BinlogReader
        from rowmill_cdc_mysql.server import Server

        if not MYSQL.accepts("mysql", self.address):
            raise JobError("'url' must start with mysql:// or mariadb://")
        with ExitStack() as stack:
            server = stack.enter_context(closing(Server(self.address, context)))
            reader = BinlogReader(server, self.address, self.request, context, self.ignore_cascades)
            stack.pop_all()
        return reader

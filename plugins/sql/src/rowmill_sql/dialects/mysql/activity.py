"""InnoDB's open transactions, which only a user with the PROCESS privilege sees."""

from typing import Final

import pymysql

from rowmill_sql.activity import Activity, Transaction
from rowmill_sql.dialects.mysql.catalog import MysqlCatalog

# InnoDB gives its times in the zone of the server's machine.
_OPEN: Final = """
SELECT CONCAT(trx_mysql_thread_id, '/', trx_started),
    TIMESTAMPDIFF(SECOND, trx_started, CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', 'SYSTEM')),
    trx_rows_modified > 0 OR trx_tables_locked > 0
FROM information_schema.innodb_trx WHERE trx_mysql_thread_id <> CONNECTION_ID()"""
_CLOCKS: Final = """
SELECT TIMESTAMPDIFF(SECOND, '1970-01-01', NOW()) + 1,
    TIMESTAMPDIFF(SECOND, '1970-01-01', UTC_TIMESTAMP()) + 1"""
_ACCESS_DENIED: Final = 1227


def activity(catalog: MysqlCatalog) -> Activity:
    [(local, utc)] = catalog.fetch(_CLOCKS)
    transactions, blind_spot = [], None
    try:
        for name, age, writes in catalog.fetch(_OPEN):
            transactions.append(Transaction(name, max(int(age), 0) + 1, writes == "1"))
    except pymysql.OperationalError as error:
        if error.args[0] != _ACCESS_DENIED:
            raise
        blind_spot = "this user lacks the PROCESS privilege and cannot see open transactions"
    return Activity.at(int(local), int(utc), transactions, blind_spot=blind_spot)

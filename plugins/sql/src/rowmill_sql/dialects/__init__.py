"""The built-in databases. In each folder, `session` reads and `database` writes."""

from rowmill_sql.dialects.duckdb import DUCKDB
from rowmill_sql.dialects.mysql import MYSQL
from rowmill_sql.dialects.postgres import POSTGRES
from rowmill_sql.dialects.sqlalchemy import SQLALCHEMY
from rowmill_sql.dialects.sqlite import SQLITE

BUILT_IN = {
    "postgresql": POSTGRES,
    "mysql": MYSQL,
    "sqlite": SQLITE,
    "duckdb": DUCKDB,
    "*": SQLALCHEMY,
}

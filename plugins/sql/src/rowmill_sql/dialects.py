"""From a URL to the session of its dialect. Only that dialect's driver is imported."""

from rowmill import Context
from rowmill_sql.session import Session
from rowmill_sql.url import dialect_of


def open_session(url: str, context: Context) -> Session:
    url = url.strip()
    match dialect_of(url):
        case "postgresql":
            from rowmill_sql.postgres.session import PostgresSession

            return PostgresSession(url, context)
        case "mysql":
            from rowmill_sql.mysql.session import MysqlSession

            return MysqlSession(url, context)
        case "sqlite":
            from rowmill_sql.sqlite.session import SqliteSession

            return SqliteSession(url, context)
        case "duckdb":
            from rowmill_sql.duck.session import DuckSession

            return DuckSession(url, context)
        case _:
            from rowmill_sql.alchemy import AlchemySession, engine_of
            from rowmill_sql.sqlserver import SqlServerSession

            engine = engine_of(url)
            return (SqlServerSession if engine.name == "mssql" else AlchemySession)(engine, context)

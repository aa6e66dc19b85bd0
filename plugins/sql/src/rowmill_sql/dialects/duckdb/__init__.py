"""DuckDB, which is an optional dependency."""

from rowmill_sql.dialect import Dialect

DUCKDB = Dialect(
    reader="rowmill_sql.dialects.duckdb.session:DuckdbSession",
    writer="rowmill_sql.dialects.duckdb.database:DuckdbDatabase",
    recognizes=lambda url: url.lower().endswith(".duckdb") and "@" not in url,
)
"""The dialect of DuckDB."""

"""Opening a DuckDB file."""

from pathlib import Path
from typing import Final

from rowmill import JobError, TransientError
from rowmill_sql.session import Failure

try:
    import duckdb
except ImportError:
    raise JobError("DuckDB is not installed; install 'rowmill-sql[duckdb]'") from None

DriverError: Final = duckdb.Error
ConstraintError: Final = duckdb.ConstraintException
DependencyError: Final = duckdb.DependencyException
Connection = duckdb.DuckDBPyConnection


def connect(path: Path | None) -> Connection:
    """Open a file, or with None an empty database in memory."""
    try:
        connection = duckdb.connect(path or ":memory:")
    except duckdb.Error as error:
        text = failure(error).text
        if "lock" in text:
            raise TransientError(f"{path} is open in another program; close it there") from None
        raise JobError(f"cannot open {path}: {text}; check the file") from None
    connection.execute("SET autoinstall_known_extensions = false; SET SESSION TimeZone = 'UTC'")
    return connection


def failure(error: Exception) -> Failure:
    is_outage = isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException)
    return Failure(str(error).partition("\n")[0].rstrip("."), type(error).__name__, is_outage)


def is_about_names(error: Exception) -> bool:
    return isinstance(error, duckdb.CatalogException | duckdb.BinderException)


def is_about_values(error: Exception) -> bool:
    return isinstance(error, duckdb.DataError | duckdb.InvalidInputException)

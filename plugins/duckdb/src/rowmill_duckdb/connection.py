"""A DuckDB in memory that can reach no file, network or extension."""

from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection


def connect(
    *, threads: int = 1, spill_folder: Path | None = None, memory_megabytes: int | None = None
) -> Connection:
    """Open a locked database. SQL can read the spill folder, so make it fresh and private."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(spill_folder or ""),
            "threads": threads,
            **({"memory_limit": f"{memory_megabytes}MB"} if memory_megabytes else {}),
        }
    )
    connection.execute(
        "SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET ieee_floating_point_ops = false; "
        "SET enable_progress_bar = false; SET enable_external_access = false; "
        "SET lock_configuration = true"
    )
    return connection


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

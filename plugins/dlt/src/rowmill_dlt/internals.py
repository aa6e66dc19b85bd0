"""Every use of dlt's private members. Check these before raising the pinned version of dlt."""

from collections.abc import Sequence
from typing import Any

import dlt
from dlt.common.destination.client import JobClientBase
from dlt.extract import DltResource


def primary_key(resource: DltResource) -> tuple[str, ...]:
    """Return a resource's key. The public way, through its table schema, may need a first row."""
    key = (resource._hints or {}).get("primary_key") or ()
    return (key,) if isinstance(key, str) else () if callable(key) else tuple(key)


def destination_client(pipeline: dlt.Pipeline, schema: dlt.Schema) -> JobClientBase:
    """Return the destination's client for a schema that the pipeline may not have stored yet."""
    return pipeline._get_destination_clients(schema)[0]


def existing_tables(client: Any, names: Sequence[str]) -> dict[str, Any]:
    """Return the columns of those tables that exist.

    A 32-bit float gets the type "real". dlt would report a double, and values would be rounded.
    """
    usual, is_duckdb = client._from_db_type, client.capabilities.sqlglot_dialect == "duckdb"

    def from_db_type(name: str, *sizes: Any) -> Any:
        is_narrow = name.lower() == "real" or (is_duckdb and name == "FLOAT")
        return {"data_type": "real"} if is_narrow else usual(name, *sizes)

    client._from_db_type = from_db_type
    return {name: columns for name, columns in client.get_storage_tables(names) if columns}

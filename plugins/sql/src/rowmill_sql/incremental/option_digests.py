"""Digests of the options that decide which rows are read, so that a change to one is noticed."""

import hmac
from collections.abc import Mapping
from typing import Any

from rowmill.toolkit import encode_json
from rowmill_sql.incremental.position import TablePosition


def cursor_option(table: str) -> str:
    return f"the cursor of {table}"


def checks(options: Mapping[str, Any], secret: bytes) -> dict[str, str]:
    return {name: _digest(value, secret) for name, value in options.items()}


def hints(options: Mapping[str, Any]) -> dict[str, str]:
    """Return one-byte digests that need no secret.

    They are too short to confirm a guessed value.
    """
    return {name: _digest(value, b"")[:2] for name, value in options.items()}


def secret_of(saved: TablePosition, table: str, present: bytes) -> bytes | None:
    """Return the secret that a position was made with, or None if the job's keys have changed."""
    check = saved.options.get(cursor_option(table))
    return next((each for each in (present, b"") if _digest(saved.cursor, each) == check), None)


def changed(saved: TablePosition, options: Mapping[str, Any], secret: bytes | None) -> list[str]:
    if secret is None:
        now = hints(options)
        return [name for name in now if saved.hints.get(name, now[name]) != now[name]]
    now = checks(options, secret)
    return [name for name in now if saved.options.get(name) != now[name]]


def _digest(value: Any, secret: bytes) -> str:
    return hmac.digest(secret, encode_json(value), "sha256")[:8].hex()

"""DuckDB's errors as rowmill's messages. No other module depends on their wording.

An error that DuckDB raises while it reads rows may quote a value, so its text is never shown.
"""

import re
from collections.abc import Collection
from typing import Final

import duckdb

from rowmill import did_you_mean

NULL_IN_KEY: Final = "concat() was given a null in a key; filter such rows out, or fill it in"
WOULD_ROUND: Final = (
    "a decimal would be rounded to match a wider one; give both one type, "
    "as in CAST(price * count AS DECIMAL(38, 6))"
)
_DIVISION_BY_ZERO: Final = "division by zero; divide by nullif(x, 0) to get null"
_UNKNOWN_COLUMN: Final = re.compile(r'Referenced column "(.*)" (?:was )?not found')
_EXPRESSION_CAUSES: Final[dict[type, str]] = {
    duckdb.ConversionException: "a value does not fit the type that it is cast to",
    duckdb.OutOfRangeException: "a number is out of range",
}
_QUERY_CAUSES: Final[dict[type, str]] = {
    duckdb.ConversionException: "a value does not fit the type that it is cast to; TRY_CAST "
    "gives null for such values",
    duckdb.OutOfRangeException: "a number is out of range; cast it to a wider type",
    duckdb.OutOfMemoryException: "the query ran out of memory or temporary space; raise "
    "'memory_megabytes', or set TMPDIR to a folder with more room",
    duckdb.IOException: "a temporary file could not be written; free some space, or set TMPDIR",
    duckdb.PermissionException: "a query can reach no file or network; read from rows",
}


def summary(error: duckdb.Error) -> str:
    """Return an error's first line. Show it only if no rows were being read."""
    return str(error).partition("\n")[0].partition(" Error: ")[2]


def rounding_error() -> duckdb.Error:
    """Make an error that is reported like one of DuckDB's own type errors."""
    return duckdb.BinderException(f"Binder Error: {WOULD_ROUND}")


def is_interrupt(error: RuntimeError) -> bool:
    """Say whether this is how DuckDB reports Ctrl-C."""
    return str(error) == "Query interrupted"


def expression_failure(error: duckdb.Error) -> str:
    """Say why an expression failed on a row, without quoting a value."""
    if summary(error) == NULL_IN_KEY:
        return NULL_IN_KEY
    if _is_division_by_zero(error):
        return _DIVISION_BY_ZERO
    return _EXPRESSION_CAUSES.get(type(error), "the expression cannot take this row's values")


def query_failure(error: duckdb.Error) -> str:
    """Say why a query failed on the rows, without quoting a value."""
    if _is_division_by_zero(error):
        return _DIVISION_BY_ZERO
    return _QUERY_CAUSES.get(type(error)) or (
        f"the query failed with DuckDB's {type(error).__name__}, whose text may quote a value; "
        "TRY(...) around an expression gives null where it fails"
    )


def binding_failure(
    error: duckdb.Error, fields: Collection[str], json_field: str | None, *, is_pivot: bool
) -> str:
    """Say why a query does not fit the input's fields. `json_field` names one of type JSON."""
    text = summary(error)
    if unknown := _UNKNOWN_COLUMN.match(text):
        hint = did_you_mean(unknown[1], fields) or "; text goes in 'single quotes'"
        return f"there is no field {unknown[1]!r}{hint}"
    if isinstance(error, duckdb.CatalogException):
        return text + (" The input is named rows." if text.startswith("Table") else "")
    if is_pivot:  # A pivot's column names are values from the rows.
        is_about_types = re.match(r"No function matches[^\"]*$", text) and "STRUCT" not in text
        text = text if is_about_types else query_failure(error)
    if json_field is not None and "JSON" in text:
        text += f" ({json_field!r} is JSON, since its values are nested or of mixed types)"
    return text


def _is_division_by_zero(error: duckdb.Error) -> bool:
    return summary(error).lower().startswith("division by zero")

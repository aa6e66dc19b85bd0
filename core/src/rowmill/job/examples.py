"""The `tests:` of a job file: given rows, and the rows that the steps must make of them."""

from collections.abc import Mapping
from typing import Any

from rowmill.contracts.options import component, option


@component
class Example:
    """Rows to send through the steps, and what must come out."""

    name: str | None = option("What the test shows.", default=None)
    table: str | None = option("The table that the rows belong to.", default=None)
    variables: Mapping[str, str] = option(
        "Variables for the steps, such as a made-up ROWMILL_KEY.", default={}
    )
    given: tuple[Mapping[str, Any], ...] = option("The rows that the source would give.")
    expected: tuple[Mapping[str, Any], ...] = option("The rows that outputs must get, in order.")

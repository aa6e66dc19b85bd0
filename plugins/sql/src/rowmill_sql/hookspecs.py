"""The hook that this plugin adds."""

from collections.abc import Mapping

import rowmill
from rowmill_sql.dialect import Dialect


@rowmill.hookspec
def rowmill_sql_dialects() -> Mapping[str, Dialect]:
    """Return databases for the `sql` source and destination, by the scheme of their URLs."""
    raise NotImplementedError

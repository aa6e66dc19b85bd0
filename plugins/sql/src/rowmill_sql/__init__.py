"""Read from and write to SQL databases.

To add a database, return a `Dialect` from the hook `rowmill_sql_dialects`.

The public names are those in `__init__.pyi`. Each is imported when first used, so that
`rowmill --help` waits for neither Polars nor a driver.
"""

import lazy_loader

import rowmill
import rowmill_sql.hookspecs as hookspecs
from rowmill_sql.dialects import BUILT_IN

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_hookspecs() -> object:
    return hookspecs


@rowmill.hookimpl
def rowmill_sql_dialects() -> object:
    return BUILT_IN


@rowmill.hookimpl
def rowmill_sources() -> dict[str, str]:
    return {"sql": "rowmill_sql.source:Sql"}


@rowmill.hookimpl
def rowmill_destinations() -> dict[str, str]:
    return {"sql": "rowmill_sql.output:SqlOutput"}

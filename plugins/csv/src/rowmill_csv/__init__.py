"""Read and write CSV. A similar format, such as Excel, subclasses `GridSource`.

The public names are those in `__init__.pyi`. Each is imported when first used, so that
`rowmill --help` does not wait for Polars.
"""

import lazy_loader

import rowmill

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_sources() -> dict[str, str]:
    return {"csv": "rowmill_csv.source:CsvSource"}


@rowmill.hookimpl
def rowmill_destinations() -> dict[str, str]:
    return {"csv": "rowmill_csv.destination:CsvDestination"}

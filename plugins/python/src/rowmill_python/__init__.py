"""Use your own Python functions as sources and steps.

The public names are those in `__init__.pyi`. Each is imported when first used, so that
`rowmill --help` does not wait for Polars.
"""

import lazy_loader

import rowmill

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_sources() -> dict[str, str]:
    return {"python": "rowmill_python.components:PythonSource"}


@rowmill.hookimpl
def rowmill_transforms() -> dict[str, str]:
    return {"python": "rowmill_python.components:PythonStep"}

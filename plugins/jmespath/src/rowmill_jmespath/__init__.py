"""JMESPath expressions, with the functions of Redis Data Integration.

The public names are those in `__init__.pyi`. Each is imported when first used, so that
`rowmill --help` does not wait for Polars.
"""

import lazy_loader

import rowmill

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_languages() -> dict[str, str]:
    return {"jmespath": "rowmill_jmespath.language:JmesPath"}

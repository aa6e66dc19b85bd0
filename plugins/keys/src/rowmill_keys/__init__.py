"""Build destination keys from a row's key, a template or an expression.

The public names are those in `__init__.pyi`. Each is imported when first used, so that
`rowmill --help` does not wait for Polars.
"""

import lazy_loader

import rowmill

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_key_builders() -> dict[str, str]:
    return {
        "primary_key": "rowmill_keys.builders:PrimaryKey",
        "template": "rowmill_keys.builders:Template",
        "expression": "rowmill_keys.builders:ExpressionKey",
    }

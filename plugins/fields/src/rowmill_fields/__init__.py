"""Rename, add, remove, filter, map, explode and cast fields.

The public names are those in `__init__.pyi`. Each is imported when first used, so that
`rowmill --help` does not wait for Polars.
"""

import lazy_loader

import rowmill

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_transforms() -> dict[str, str]:
    return {
        "rename_field": "rowmill_fields.rename:RenameField",
        "add_field": "rowmill_fields.add:AddField",
        "remove_field": "rowmill_fields.remove:RemoveField",
        "filter": "rowmill_fields.filter:Filter",
        "map": "rowmill_fields.map:Map",
        "explode": "rowmill_fields.explode:Explode",
        "cast": "rowmill_fields.cast:Cast",
    }

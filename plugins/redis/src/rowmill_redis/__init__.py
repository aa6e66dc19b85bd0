"""Write rows to Redis, and look values up in it.

The public names are those in `__init__.pyi`. Each is imported when first used, so that
`rowmill --help` does not wait for Polars.
"""

import lazy_loader

import rowmill

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_destinations() -> dict[str, str]:
    return {
        "redis": "rowmill_redis.destination:RedisDestination",
        "redis.write": "rowmill_redis.destination:RedisDestination",
    }


@rowmill.hookimpl
def rowmill_transforms() -> dict[str, str]:
    return {"redis.lookup": "rowmill_redis.lookup:RedisLookup"}

"""The options for Redis streams, which can be read only if rowmill-redis is installed."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Final

import attrs

from rowmill import component, option

HAS_REDIS: Final = find_spec("rowmill_redis") is not None

if TYPE_CHECKING or HAS_REDIS:
    from rowmill_redis import Server

    @component
    class RedisStreams(Server):
        """A Redis server, and the streams in it that Debezium writes."""

        streams: tuple[str, ...] = option(
            'Their names, or patterns such as "shop.*".', validator=attrs.validators.min_len(1)
        )

else:
    # Any options are accepted here, so that the source can say which package is missing.
    RedisStreams = Mapping[str, Any]

"""The option group that names Redis streams."""

import attrs

from rowmill import component, option
from rowmill_redis import Server


@component
class RedisStreams(Server):
    """A Redis server, and the streams in it that Debezium writes."""

    streams: tuple[str, ...] = option(
        'Their names, or patterns such as "shop.*".', validator=attrs.validators.min_len(1)
    )

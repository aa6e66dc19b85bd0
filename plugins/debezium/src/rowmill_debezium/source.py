"""The `debezium` source."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import cached_property

import attrs

from rowmill import Context, JobError, Reader, Source, component, option
from rowmill_debezium.discovery import TableDiscovery
from rowmill_debezium.files import Files
from rowmill_debezium.inputs import Input
from rowmill_debezium.options import HAS_REDIS, RedisStreams
from rowmill_debezium.placeholder import Placeholder
from rowmill_debezium.reader import EventReader
from rowmill_files import Access, Finder, credentials_option, endpoint_option, region_option
from rowmill_jsonl import SUFFIXES


@component
class Debezium(Source):
    """Read Debezium's change events, in JSON, from files or Redis streams.

    Each run reads only the events that are new.
    """

    path: str | None = option("A file, a folder or a glob of events, one to a line.", default=None)
    redis: RedisStreams | None = option(
        "Redis streams instead, as in {url: redis://localhost, streams: [shop.*]}.", default=None
    )
    tables: tuple[str, ...] = option(
        "Read only these tables, each as name or schema.name.", default=()
    )
    key: tuple[str, ...] = option(
        "The key fields of every table, for events that come without their keys.", default=()
    )
    keys: Mapping[str, tuple[str, ...]] = option(
        "The key fields of single tables, as in {orders: [id]}.", default=attrs.Factory(dict)
    )
    replica_identity_full: bool = option(
        "The PostgreSQL tables have REPLICA IDENTITY FULL, so their old rows are whole.",
        default=False,
    )
    placeholder: str = option(
        "The connector's unavailable.value.placeholder.", default="__debezium_unavailable_value"
    )
    endpoint: str | None = endpoint_option()
    region: str | None = region_option()
    credentials: Mapping[str, str] = credentials_option()

    def __attrs_post_init__(self) -> None:
        if (self.path is None) == (self.redis is None):
            raise JobError("say where the events are with either 'path' or 'redis'")
        if self.redis is not None and not HAS_REDIS:
            raise JobError(
                "reading Redis streams needs the plugin rowmill-redis; install it, or read files "
                "with 'path'"
            )

    @cached_property
    def _discovery(self) -> TableDiscovery:
        return TableDiscovery([name for name in self.tables if name != "*"], self.key, self.keys)

    def _input(self, context: Context) -> Input:
        if self.redis:
            from rowmill_debezium.streams import Streams

            return Streams(self.redis)
        access = Access(context.directory, self.endpoint, self.region, self.credentials)
        return Files(Finder(SUFFIXES, access, context), self.path or "")

    def open(self, context: Context) -> Reader:
        with ExitStack() as stack:
            events = stack.enter_context(closing(self._input(context)))
            reader = EventReader(
                events,
                self._discovery,
                context,
                Placeholder(self.placeholder),
                trusts_postgres=self.replica_identity_full,
            )
            stack.pop_all()
        return reader

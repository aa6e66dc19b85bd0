"""An output's connections and bindings, kept from one round to the next."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from rowmill import Schema
from rowmill_redis.bound_table import BoundTable
from rowmill_redis.client import Client
from rowmill_redis.replication import Offsets
from rowmill_redis.write_options import WriteOptions


class Pool:
    """Lends each client or table to one user at a time, and closes it if that user fails."""

    def __init__(self, options: WriteOptions) -> None:
        self._options = options
        self._ended = threading.Event()
        self.offsets = Offsets()
        self._clients: list[Client] = []
        self._tables: dict[str, list[BoundTable]] = defaultdict(list)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, (self._options,)

    @contextmanager
    def client(self) -> Iterator[Client]:
        try:
            client = self._clients.pop()
            client.drop_closed()
        except IndexError:
            client = Client(self._options, self._ended, self.offsets)
            client.learn_slots()
        with _returned(client, self._clients):
            yield client

    @contextmanager
    def table(self, schema: Schema) -> Iterator[BoundTable]:
        idle = self._tables[schema.table]
        table = idle.pop() if idle else BoundTable(self._options, schema)
        with _returned(table, idle):
            yield table

    def losses(self, lent: Client) -> int:
        """Count the connections that have broken so far. No other client may be in use."""
        for client in self._clients:
            client.drop_closed()
        return sum(client.losses for client in (lent, *self._clients))

    def abandon(self) -> None:
        self._ended.set()

    def close(self) -> None:
        for client in self._clients:
            client.close()
        for table in chain.from_iterable(self._tables.values()):
            table.close()
        self._tables.clear()


@contextmanager
def _returned(lent: Client | BoundTable, idle: list[Any]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        lent.close()
        raise
    idle.append(lent)

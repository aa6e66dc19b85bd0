"""Reading an output's keys again, each as one row, so that they can be audited."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Final

import attrs

from rowmill import Batch, Context, Reader, Row, Schema, Source
from rowmill.toolkit import decode_json
from rowmill_redis.bound_table import BoundTable
from rowmill_redis.client import Client
from rowmill_redis.connection import Command
from rowmill_redis.key_patterns import glob
from rowmill_redis.write_options import WriteOptions

_KEY: Final = "(key)"
_READS: Final[dict[bytes, Command]] = {
    b"hash": ("HGETALL",),
    b"string": ("GET",),
    b"set": ("SMEMBERS",),
    b"zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    b"stream": ("XRANGE", "-", "+"),
    b"ReJSON-RL": ("JSON.GET",),
}


@attrs.frozen
class StoredKeys(Source):
    """Reads the keys with a table's prefix or, without one, all keys of the output's type."""

    options: WriteOptions = attrs.field(repr=False)
    schemas: Sequence[Schema]

    def open(self, context: Context) -> Reader:
        return _Reader(self.options, self.schemas)


class _Reader(Reader):
    def __init__(self, options: WriteOptions, schemas: Sequence[Schema]) -> None:
        self._prefixes = {}
        for schema in schemas:
            with closing(BoundTable(options, schema)) as table:
                is_own = table.has_default_key and not options.nest
                self._prefixes[schema.table] = table.shape().prefix if is_own else ""
                self._type = table.layout.redis_type
        if len(schemas) > 1 and not all(self._prefixes.values()):
            self._prefixes = {"all keys": ""}
        self.schemas = [Schema(name, open=True) for name in self._prefixes]
        self._client = Client(options)
        self._client.connect()

    def read(self, partition: Schema) -> Iterator[Batch]:
        command, *more = _READS[self._type]
        for found in self._client.scan(glob(self._prefixes[partition.table])):
            types = self._client.each("TYPE", found)
            keys = [key for key, kind in zip(found, types, strict=True) if kind == self._type]
            pairs = zip(keys, self._client.each(str(command), keys, *more), strict=True)
            rows = [{**row, _KEY: _text(key)} for key, reply in pairs for row in self._rows(reply)]
            yield Batch.from_documents(partition, rows)

    def _rows(self, reply: Any) -> list[Row]:
        if reply is None:  # it expired meanwhile
            return []
        match self._type:
            case b"hash":
                return [_fields(reply)]
            case b"stream":
                return [_fields(entry) for _, entry in reply]
            case b"ReJSON-RL":
                value = decode_json(reply)
                return [value if type(value) is dict else {"(value)": value}]
            case _:
                return [{"(value)": [*map(_text, reply if type(reply) is list else [reply])]}]

    def close(self) -> None:
        self._client.close()


def _fields(flat: Sequence[bytes]) -> Row:
    return dict(zip(map(_text, flat[::2]), map(_text, flat[1::2]), strict=True))


def _text(value: bytes) -> str:
    return value.decode(errors="replace")

"""The commands that put one row into each Redis data type, and take it out again."""

from abc import ABC, abstractmethod
from collections.abc import Set as AbstractSet
from typing import Any, Final, NamedTuple

from rowmill import BadRowError, Op, Row, Schema, Type
from rowmill.toolkit import FieldPath, Mark, encode_json
from rowmill_redis.connection import Argument, Command, pack
from rowmill_redis.values import SPELLINGS, as_bytes, score, text
from rowmill_redis.write_options import WriteOptions

_OP_CODES: Final = {Op.SNAPSHOT: "r", Op.INSERT: "c", Op.UPDATE: "u", Op.DELETE: "d"}


class Place(NamedTuple):
    """Where one row is kept: a key, and its name within a key that rows share."""

    key: bytes
    member: bytes = b""


class Layout(ABC):
    """How rows are stored in one data type. Commands are idempotent, except a stream's."""

    redis_type: bytes
    """What TYPE says of its keys."""

    shares_keys = False
    """Whether a key holds many rows."""

    overwrites = True
    """Whether a second row at the same place would overwrite values of the first."""

    def __init__(self, options: WriteOptions, schema: Schema) -> None:
        self.merges = options.on_update == "merge"
        self.targets = options.targets
        self._arguments = options.arguments
        self._named = options.named_fields
        fields = () if schema.open else schema.fields
        self._json_fields = [field.name for field in fields if field.type is Type.JSON]

    @property
    def member_field(self) -> str | None:
        return self._arguments.get("member")

    def place(self, key: bytes, row: Row) -> Place:
        if (name := self.member_field) is None:
            return Place(key)
        if (member := self._texts(row).get(name)) is None:
            raise BadRowError(f"the set's member {name!r} is null; filter such rows out")
        return Place(key, as_bytes(member))

    def omitted(self, mark: Mark) -> frozenset[str]:
        """Return the stored fields that this change left out."""
        return mark.unchanged.intersection(self._named) if self._named else mark.unchanged

    @abstractmethod
    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        """Write a row, leaving alone the fields that its mark calls unchanged."""

    def remove(self, place: Place) -> list[Command]:
        return [("DEL", place.key)]

    def fetch(self, place: Place) -> Command:
        """Return the command that reads a row, so that omitted values can move to its new key."""
        raise BadRowError("the source sent only part of a row whose key changed")

    def is_found(self, fetched: Any) -> bool:
        return fetched not in (None, [], 0)

    def probe(self, place: Place) -> Command:
        """Return the command that tests for a row. `is_found` reads its reply."""
        return "EXISTS", place.key

    def name_of(self, place: Place) -> bytes:
        return pack(place) if self.shares_keys else place.key

    def listing(self, key: bytes) -> Command | None:
        """Return the command that lists a shared key's members, or the fields of a row's key."""
        return None

    def members(self, listed: Any) -> list[bytes]:
        return list(listed or ())

    def paths(self, listed: Any, known: AbstractSet[FieldPath]) -> set[FieldPath]:
        """Name the fields in the reply to `listing`, as deep as the known paths go."""
        return set()

    def unset(
        self, key: bytes, paths: AbstractSet[FieldPath], kept: AbstractSet[FieldPath]
    ) -> list[Command]:
        """Remove some of a key's fields."""
        return []

    def restore(self, place: Place, fetched: Any, omitted: frozenset[str]) -> list[Command]:
        """Write the reply to `fetch` at the row's new place, without other tables' fields."""
        return []

    def _texts(self, row: Row) -> Row:
        """In a JSON column even a string is JSON, with its quotes."""
        if not self._json_fields:
            return row
        present = [name for name in self._json_fields if row.get(name) is not None]
        return row | {name: encode_json(row[name]) for name in present}

    def _fields(self, row: Row, mark: Mark) -> tuple[list[Argument], list[str]]:
        """Return alternating names and values, and separately the names of the null fields."""
        row = self._texts(row)
        if mark.unchanged:
            row = {name: value for name, value in row.items() if name not in mark.unchanged}
        if self.targets:
            row = {alias: row[name] for name, (alias,) in self.targets if name in row}
        pairs: list[Argument] = []
        nulls = []
        for name, value in row.items():
            if (kind := type(value)) is str:
                pairs += name, value
            elif value is None:
                nulls.append(name)
            else:
                pairs += name, SPELLINGS.get(kind, text)(value)
        return pairs, nulls


class Hash(Layout):
    redis_type = b"hash"

    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        pairs, nulls = self._fields(row, mark)
        commands: list[Command] = [("HSET", place.key, *pairs)] if pairs else []
        if not (self.merges or (mark.unchanged and self.omitted(mark))):
            return [("DEL", place.key), *commands]
        return [*commands, ("HDEL", place.key, *nulls)] if nulls else commands

    def listing(self, key: bytes) -> Command:
        return "HKEYS", key

    def paths(self, listed: Any, known: AbstractSet[FieldPath]) -> set[FieldPath]:
        return {(name.decode(errors="replace"),) for name in listed}

    def unset(
        self, key: bytes, paths: AbstractSet[FieldPath], kept: AbstractSet[FieldPath]
    ) -> list[Command]:
        return [("HDEL", key, *(name for (name,) in paths))] if paths else []

    def fetch(self, place: Place) -> Command:
        return "HGETALL", place.key

    def restore(self, place: Place, fetched: Any, omitted: frozenset[str]) -> list[Command]:
        if not self.merges:
            return [*self.remove(place), ("HSET", place.key, *fetched)]
        names = {alias for name, (alias,) in self.targets if name in omitted} or omitted
        pairs = zip(fetched[::2], fetched[1::2], strict=True)
        own = [part for pair in pairs if pair[0].decode(errors="replace") in names for part in pair]
        return [("HSET", place.key, *own)] if own else []


class String(Layout):
    redis_type = b"string"

    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        if self.omitted(mark):
            return []
        value = self._texts(row).get(self._arguments["value"])
        return self.remove(place) if value is None else [("SET", place.key, text(value))]

    def fetch(self, place: Place) -> Command:
        return "GET", place.key

    def restore(self, place: Place, fetched: Any, omitted: frozenset[str]) -> list[Command]:
        return [("SET", place.key, fetched)]


class Set(Layout):
    redis_type = b"set"
    shares_keys = True
    overwrites = False

    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        return [("SADD", *place)]

    def remove(self, place: Place) -> list[Command]:
        return [("SREM", *place)]

    def probe(self, place: Place) -> Command:
        return "SISMEMBER", *place

    def listing(self, key: bytes) -> Command:
        return "SMEMBERS", key


class SortedSet(Layout):
    redis_type = b"zset"
    shares_keys = True

    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        if self.omitted(mark):
            return []
        return [("ZADD", place.key, score(row.get(self._arguments["score"])), place.member)]

    def remove(self, place: Place) -> list[Command]:
        return [("ZREM", *place)]

    def probe(self, place: Place) -> Command:
        return self.fetch(place)

    def listing(self, key: bytes) -> Command:
        return "ZRANGE", key, 0, -1

    def fetch(self, place: Place) -> Command:
        return "ZSCORE", *place

    def restore(self, place: Place, fetched: Any, omitted: frozenset[str]) -> list[Command]:
        return [("ZADD", place.key, fetched, place.member)]


class Stream(Layout):
    """A log of the changes, in which a delete is one more entry."""

    redis_type = b"stream"
    shares_keys = True
    overwrites = False

    def omitted(self, mark: Mark) -> frozenset[str]:
        return frozenset()

    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        pairs, _ = self._fields(row, mark)
        if "op_code" in pairs[::2]:
            raise BadRowError(
                "a stream entry has a field 'op_code' of its own; rename the row's field"
            )
        return [("XADD", place.key, "*", *pairs, "op_code", _OP_CODES[mark.op])]

"""Rows as JSON documents, alone or nested in their parents'."""

import json
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, Final

from rowmill import BadRowError, Row, Schema
from rowmill.toolkit import FieldPath, Mark, decode_json, encode_json
from rowmill_redis.client import Client
from rowmill_redis.connection import Command, ErrorReply
from rowmill_redis.layouts import Layout, Place
from rowmill_redis.options import Nest
from rowmill_redis.values import as_bytes, document, json_path
from rowmill_redis.write_options import WriteOptions

NESTS_KEY: Final = b"rowmill:nests"
"""The set that records where rows are nested, so that any job's parent output keeps them."""

_VERSION: Final = 1
_REPLACE_AROUND: Final = """local kept = {}
for i = 2, #ARGV do kept[i] = redis.call('JSON.GET', KEYS[1], ARGV[i]) end
redis.call('JSON.SET', KEYS[1], '$', ARGV[1])
for i = 2, #ARGV do
  if kept[i] and #kept[i] > 2 then redis.call('JSON.SET', KEYS[1], ARGV[i], kept[i]:sub(2, -2)) end
end"""
_REMOVE_CHILD: Final = """redis.call('JSON.DEL', KEYS[1], ARGV[1])
if redis.call('JSON.GET', KEYS[1], ARGV[2]) == '[{}]' then
  redis.call('JSON.DEL', KEYS[1], ARGV[2])
  if redis.call('JSON.GET', KEYS[1]) == '{}' then redis.call('DEL', KEYS[1]) end
end"""

Leaves = list[tuple[tuple[str, ...], Any]]


def nest_record(nest: Nest) -> bytes:
    return encode_json([_VERSION, nest.parent.table, nest.member])


def nested_members(client: Client, table: str) -> list[str]:
    records = client.ask(NESTS_KEY, ("SMEMBERS", NESTS_KEY))
    if type(records) is ErrorReply:
        if records.code not in ("NOPERM", "WRONGTYPE"):
            # After these two errors, no job can have nested anything.
            raise client.error(records)
        return []
    return sorted(
        record[2] for record in map(decode_json, records) if record[:2] == [_VERSION, table]
    )


class Json(Layout):
    redis_type = b"ReJSON-RL"

    children: Sequence[str] = ()
    """The members that hold other tables' rows."""

    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        if self.merges or self.omitted(mark):
            return self._patch(place.key, (), self._leaves(row, mark))
        whole = self._whole(row, mark)
        if not self.children:
            return [("JSON.SET", place.key, "$", document(whole))]
        if taken := whole.keys() & self.children:
            raise BadRowError(
                f"{min(taken)!r} is where child rows are nested; rename the field, or change "
                f"their path and remove the old one from the set {NESTS_KEY.decode()}"
            )
        paths = map(json_path, self.children)
        return [("EVAL", _REPLACE_AROUND, 1, place.key, document(whole), *paths)]

    def listing(self, key: bytes) -> Command:
        return "JSON.GET", key

    def paths(self, listed: Any, known: Set[FieldPath]) -> set[FieldPath]:
        branches = {path[:end] for path in known for end in range(1, len(path))}

        def walk(value: Row, under: FieldPath) -> Iterator[FieldPath]:
            for name, item in value.items():
                path = (*under, name)
                if path in branches and type(item) is dict:
                    yield from walk(item, path)
                elif under or item or name not in self.children:  # an empty nest holds no row
                    yield path

        whole = json.loads(listed or "{}")
        return set(walk(whole, ())) if type(whole) is dict else set()

    def unset(self, key: bytes, paths: Set[FieldPath], kept: Set[FieldPath]) -> list[Command]:
        if not kept:
            return [("DEL", key)] if paths else []
        needed = {path[:end] for path in kept for end in range(len(path))}
        highest = {
            next((path[:end] for end in range(len(path)) if path[:end] not in needed), path)
            for path in paths
        }
        return [("JSON.DEL", key, json_path(*path)) for path in sorted(highest)]

    def fetch(self, place: Place) -> Command:
        return "JSON.GET", place.key

    def restore(self, place: Place, fetched: Any, omitted: frozenset[str]) -> list[Command]:
        if not self.merges:
            return [("JSON.SET", place.key, "$", fetched)]
        leaves: Leaves = []
        whole = decode_json(fetched)
        for name, path in self.targets or [(name, (name,)) for name in omitted]:
            if name in omitted:
                with suppress(KeyError, TypeError):
                    leaves.append((path, reduce(getitem, path, whole)))
        return self._patch(place.key, (), leaves)

    def _whole(self, row: Row, mark: Mark) -> Row:
        return _tree(self._leaves(row, mark)) if self.targets else row

    def _leaves(self, row: Row, mark: Mark) -> Leaves:
        targets = self.targets or [(name, (name,)) for name in row]
        sent = row.keys() - mark.unchanged
        return [(path, row[name]) for name, path in targets if name in sent]

    def _patch(self, key: bytes, under: tuple[str, ...], leaves: Leaves) -> list[Command]:
        """Set some fields and keep the others.

        JSON.MERGE would leave an object's old members in it and drop its nulls, so objects are set.
        """
        merged: Leaves = []
        sets: list[Command] = []
        for path, value in leaves:
            is_set = type(value) is dict or (value is None and not self.merges)
            merged.append(((*under, *path), {} if is_set else value))
            if is_set:
                sets.append(("JSON.SET", key, json_path(*under, *path), document(value)))
        patch = document(_tree(merged))
        return [("JSON.MERGE", key, "$", "{}"), ("JSON.MERGE", key, "$", patch), *sets]


class Nested(Json):
    """A child row at `<path>.<nesting key>` of a document that need not exist yet."""

    shares_keys = True

    def __init__(self, options: WriteOptions, schema: Schema, nest: Nest) -> None:
        super().__init__(options, schema)
        self.merges = False
        self._nest = nest

    @property
    def member_field(self) -> str:
        return self._nest.nesting_key

    def place(self, key: bytes, row: Row) -> Place:
        if (value := row.get(self.member_field)) is None:
            raise BadRowError(f"the nesting key {self.member_field!r} is null")
        return Place(key, as_bytes(value.hex() if type(value) is bytes else value))

    def put(self, place: Place, row: Row, mark: Mark) -> list[Command]:
        if self.omitted(mark):
            return self._patch(place.key, self._names(place), self._leaves(row, mark))
        return self._set(place, document(self._whole(row, mark)))

    def remove(self, place: Place) -> list[Command]:
        paths = json_path(*self._names(place)), json_path(self._nest.member)
        return [("EVAL", _REMOVE_CHILD, 1, place.key, *paths)]

    def fetch(self, place: Place) -> Command:
        return "JSON.GET", place.key, json_path(*self._names(place))

    def probe(self, place: Place) -> Command:
        return self.fetch(place)

    def listing(self, key: bytes) -> Command:
        return "JSON.OBJKEYS", key, json_path(self._nest.member)

    def members(self, listed: Any) -> list[bytes]:
        return list(listed[0] or ()) if listed else []

    def is_found(self, fetched: Any) -> bool:
        return fetched not in (None, b"[]")

    def restore(self, place: Place, fetched: Any, omitted: frozenset[str]) -> list[Command]:
        return self._set(place, fetched[1:-1])

    def _set(self, place: Place, child: bytes) -> list[Command]:
        return [
            ("JSON.MERGE", place.key, "$", encode_json({self._nest.member: {}})),
            ("JSON.SET", place.key, json_path(*self._names(place)), child),
        ]

    def _names(self, place: Place) -> tuple[str, str]:
        return self._nest.member, place.member.decode()


def _tree(leaves: Leaves) -> Row:
    tree: Row = {}
    for (*parents, name), value in leaves:
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree

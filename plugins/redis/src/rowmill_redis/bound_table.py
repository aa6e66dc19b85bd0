"""One table bound to an output, which turns its rows and changes into Redis commands."""

import math
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Final, NamedTuple

import polars as pl

from rowmill import BadRowError, Batch, Field, Formula, Op, Schema, Type
from rowmill.toolkit import FieldPath, Mark
from rowmill_redis import layouts
from rowmill_redis.connection import Command
from rowmill_redis.documents import Json, Nested
from rowmill_redis.key_patterns import KeyPattern
from rowmill_redis.layouts import Layout, Place
from rowmill_redis.options import Computed
from rowmill_redis.values import number
from rowmill_redis.write_options import LONGEST_EXPIRY_SECONDS, WriteOptions

_SNAPSHOT: Final = Mark(Op.SNAPSHOT)
_STORE_NOTHING: Final = ("DEL", "HDEL", "PEXPIRE", "PERSIST")
_LAYOUTS: Final[dict[str, type[Layout]]] = {
    "hash": layouts.Hash,
    "json": Json,
    "string": layouts.String,
    "set": layouts.Set,
    "sorted_set": layouts.SortedSet,
    "stream": layouts.Stream,
}


class Action(NamedTuple):
    """The commands that write or remove one row of a batch."""

    batch: Batch
    row: int
    position: int
    place: Place
    commands: list[Command]
    removes: bool = False
    omitted: frozenset[str] = frozenset()
    """The stored fields that the change lacks, so that Redis must hold them already."""
    origin: Place | None = None
    """The row's former place, which holds the omitted fields, if its key has changed."""

    @property
    def is_update(self) -> bool:
        return self.batch.marks is not None and self.batch.marks[self.row].op is Op.UPDATE

    @property
    def stores(self) -> bool:
        """Whether the row is in Redis afterwards. A row with only nulls is not stored."""
        if self.removes or not self.commands:
            return False
        return self.commands[-1][0] not in _STORE_NOTHING or any(
            command[0] not in _STORE_NOTHING for command in self.commands
        )


class BoundTable:
    def __init__(self, options: WriteOptions, schema: Schema) -> None:
        self.options, self.schema = options, schema
        stored, nest = options.stored_schema(schema), options.nest
        self.layout = (
            Nested(options, stored, nest) if nest else _LAYOUTS[options.kind](options, stored)
        )
        self.unseen_fields = set(options.named_fields if stored.open else ())
        """The chosen fields that no row has had so far."""
        self.seen_fields: set[FieldPath] | None = None
        """The set to which `record_fields` adds. None if nobody needs the fields."""
        self._keyed, self._stored = schema, stored
        if nest:  # the parent's key is built as its own output builds it
            field = stored.by_name.get(nest.foreign_key, Field("", Type.TEXT))
            fields, key = [field.named(nest.parent_key)], (nest.parent_key,)
            self._keyed = Schema(nest.parent.table, fields, key=key, open=stored.open)
        self._expire: Formula | None = None
        with ExitStack() as stack:
            self._keys = options.key.bind(self._keyed)
            stack.callback(self._keys.close)
            if isinstance(options.expire, Computed):
                self._expire = options.expire.compiled().bind(schema)
                stack.callback(self._expire.close)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    @property
    def has_volatile_keys(self) -> bool:
        return self._keys.volatile and self.options.kind != "stream"

    @property
    def has_default_key(self) -> bool:
        return self._keys.shape is not None

    def shape(self) -> KeyPattern:
        prefix, rest = self._keys.shape or self._keys.outline or ("", ".*")
        example, names = prefix, self._keys.reads or ()
        if prefix:
            row = Batch.from_documents(Schema("", open=True), [dict.fromkeys(names, "1")])
            with suppress(Exception):  # a plugin's builder may need values of other types
                example = self._keys.build(row).item()
        return KeyPattern(prefix, rest, example, self.stored_names(sorted(names)))

    def declared_paths(self) -> frozenset[FieldPath]:
        """Name the fields that every row of a hash or document has, if only as nulls."""
        if self._stored.open or not self.options.has_fields:
            return frozenset()
        return self._paths(self._stored.names)

    def record_fields(self, stored: Batch) -> None:
        """Record the fields of rows whose schema has no fixed columns."""
        if self.seen_fields is not None:
            rows = [stored.schema.names] if stored.is_columnar else stored.documents()
            self.seen_fields.update(self._paths(set().union(*rows)))

    def _paths(self, names: Collection[str]) -> frozenset[FieldPath]:
        if targets := self.options.targets:
            return frozenset(path for name, path in targets if name in names)
        return frozenset((name,) for name in names)

    def stored_names(self, reads: Sequence[str]) -> tuple[str, ...] | None:
        """Name the top-level fields in which a hash or document holds all of these fields."""
        stored, targets = self._stored, self.options.targets
        if not (self.options.has_fields and reads):
            return None
        if any(name in self._keyed.by_name and name not in stored.by_name for name in reads):
            return None
        aliases = {name: path[0] for name, path in targets if name in reads and len(path) == 1}
        if not targets:
            return tuple(reads)
        return tuple(map(aliases.__getitem__, reads)) if aliases.keys() == {*reads} else None

    def key_fields(self) -> frozenset[str] | None:
        nest, member = self.options.nest, self.layout.member_field
        fields = frozenset({nest.foreign_key}) if nest else self._keys.reads
        return fields if fields is None or member is None else fields | {member}

    @property
    def needs_more_than_key(self) -> bool:
        """Whether a row's place cannot be built from its primary key."""
        fields = self.key_fields()
        return fields is None or not fields.issubset(self.schema.key)

    def keys(self, batch: Batch, stored: Batch) -> pl.Series:
        if nest := self.options.nest:
            values = stored.column(nest.foreign_key).to_python()
            batch = batch.with_documents(self._keyed, [{nest.parent_key: v} for v in values])
        return self._keys.build(batch).alias("key")

    def lifetimes(self, batch: Batch) -> list[int | None] | None:
        """Return each row's milliseconds to live, None for ever; or None if keys do not expire."""
        if self._expire is None:
            seconds = self.options.expire
            return [1000 * seconds] * len(batch) if seconds and isinstance(seconds, int) else None
        return list(map(_milliseconds, self._expire.values(batch))) if len(batch) else []

    def actions(self, batch: Batch) -> list[Action]:
        """Return each row's action, or raise BadRowError."""
        layout, marks, stored = self.layout, _marks(batch), self.options.stored(batch)
        keys = self.keys(batch, stored).cast(pl.Binary).to_list()
        lifetimes: dict[int, int | None] = {}
        if self.options.expire:
            new = [index for index, mark in enumerate(marks) if not mark.op.is_old]
            lifetimes = dict(zip(new, self.lifetimes(batch.take(new)) or (), strict=True))
        logs = isinstance(layout, layouts.Stream)
        removing = () if logs else (Op.BEFORE, Op.DELETE)
        documents = stored.documents()
        self.record_fields(stored)
        self.unseen_fields = {
            name for name in self.unseen_fields if not any(name in row for row in documents)
        }
        rows = zip(keys, documents, _marks(stored), batch.positions.to_list(), strict=True)
        actions = []
        for index, (key, row, mark, position) in enumerate(rows):
            place = layout.place(key, row)
            if mark.op in removing:
                actions.append(Action(batch, index, position, place, layout.remove(place), True))
                continue
            commands = layout.put(place, row, mark)
            if index in lifetimes:
                lifetime = lifetimes[index]
                commands.append(("PEXPIRE", key, lifetime) if lifetime else ("PERSIST", key))
            omitted = mark.unchanged and layout.omitted(mark)
            actions.append(Action(batch, index, position, place, commands, False, omitted))
        return actions


def _marks(batch: Batch) -> Sequence[Mark]:
    return batch.marks or [_SNAPSHOT] * len(batch)


def _milliseconds(seconds: Any) -> int | None:
    if seconds is None or not (exact := number(seconds, "the result of 'expire'")):
        return None
    if exact > LONGEST_EXPIRY_SECONDS:
        raise BadRowError("the result of 'expire' is too large; it must be in seconds")
    return math.ceil(exact * 1000) if exact > 0 else -1

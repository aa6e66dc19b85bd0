"""Checkpoints, in one reserved hash with a field for each job and output."""

import hashlib
import json
from contextlib import closing
from typing import Any, Final

from rowmill import CheckpointStore, Context, TransientError
from rowmill_redis.client import Client
from rowmill_redis.connection import Command, ErrorReply
from rowmill_redis.pool import Pool
from rowmill_redis.write_options import WriteOptions

CHECKPOINTS_KEY: Final = b"rowmill:checkpoints"
_SHARD_KEY: Final = "rowmill:shard:"


class LostDataError(TransientError):
    def __init__(self, message: str = "Redis lost data during the run; run again") -> None:
        super().__init__(message)


class Checkpoints(CheckpointStore):
    """A checkpoint is written after its rows, so a crash between the two only repeats them.

    On one server it is lost with them. In a cluster each shard counts the commits in a key of its
    own, and a checkpoint is void if a shard has fewer than it had then.
    """

    def __init__(self, options: WriteOptions, context: Context, pool: Pool) -> None:
        self._pool, self._context = pool, context
        # An output whose keys or fields change gets a new checkpoint, and so loads every row.
        shape = (context.selection, options.kind, options.key, options.named_fields, options.nest)
        stable = options.describe(*shape, options.targets)
        self._field = f"{context.job}:{hashlib.sha256(stable.encode()).hexdigest()[:16]}"
        self._fields = self._field, f"{self._field}:shards"
        self._staged: str | None = None
        self._known: bytes | None = None
        self._counts: dict[str, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_context": None}

    def read(self) -> str | None:
        with self._pool.client() as client:
            text, counts = self._ask(client, "read", ("HMGET", CHECKPOINTS_KEY, *self._fields))
            self._counts = json.loads(counts or "{}")
            if text is None or not self._has_every_shard(client):
                text, self._counts = None, {}
        self._known = text
        return None if text is None else text.decode(errors="replace")

    def is_intact(self, client: Client) -> bool:
        """Say whether Redis has what was committed. If not, have the next run load everything."""
        if self._known is None:
            return True
        found = self._ask(client, "read", ("HGET", CHECKPOINTS_KEY, self._field))
        if found == self._known and self._has_every_shard(client):
            return True
        self.remove(client)
        return False

    def write(self, text: str) -> None:
        with self._pool.client() as client:
            if not self.is_intact(client):
                raise LostDataError
            self._save(client, text.encode())

    def stage(self, text: str | None) -> None:
        self._staged = text

    def publish(self, client: Client) -> None:
        """Save the staged checkpoint. Call `is_intact` first."""
        if self._staged is None:
            self.remove(client)
        else:
            self._save(client, self._staged.encode())

    def remove(self, client: Client) -> None:
        reply = client.ask(CHECKPOINTS_KEY, ("HDEL", CHECKPOINTS_KEY, *self._fields))
        # A user who may not touch the key has no checkpoint in it.
        if type(reply) is ErrorReply and reply.code not in ("NOPERM", "WRONGTYPE"):
            raise client.error(
                reply, f"cannot remove the checkpoint in {CHECKPOINTS_KEY.decode()}: "
            )
        self._known, self._counts = None, {}

    def _save(self, client: Client, text: bytes) -> None:
        save: Command = ("HSET", CHECKPOINTS_KEY, self._field, text)
        if client.is_cluster:
            if self._known is None:
                # Otherwise the new counts could make an invalid checkpoint look valid.
                self.remove(client)
            self._count_commit(client)
            save = (*save, self._fields[1], json.dumps(self._counts))
        found, _ = self._ask(client, "save", ("HGET", CHECKPOINTS_KEY, self._field), save)
        if self._known and found not in (self._known, text):
            raise self._lost(client)
        self._known = text

    def _count_commit(self, client: Client) -> None:
        counted = {client.node_of(key.encode()) for key in self._counts}
        new = [_SHARD_KEY + t.decode() for t in client.tags() if client.node_of(t) not in counted]
        for key in [*self._counts, *new]:
            count = client.ask(key.encode(), ("HINCRBY", key, self._field, 1))
            if type(count) is not ErrorReply:
                if count <= self._counts.get(key, 0):
                    raise self._lost(client)
                self._counts[key] = count
            elif count.code == "NOPERM" and key in new:
                self._context.note(
                    f"let the user write the keys {_SHARD_KEY}*, or a shard that loses its data "
                    "between two runs goes unnoticed"
                )
            else:
                raise client.error(count, f"cannot count the commit in {key}: ")

    def _has_every_shard(self, client: Client) -> bool:
        found = client.each("HGET", [key.encode() for key in self._counts], self._field)
        return all(int(a or 0) >= b for a, b in zip(found, self._counts.values(), strict=True))

    def _lost(self, client: Client) -> LostDataError:
        self.remove(client)
        return LostDataError()

    def _ask(self, client: Client, verb: str, *commands: Command) -> Any:
        reply = client.ask(CHECKPOINTS_KEY, *commands)
        if type(reply) is ErrorReply:
            raise client.error(
                reply, f"cannot {verb} the checkpoint in {CHECKPOINTS_KEY.decode()}: "
            )
        return reply


def has_checkpoint(options: WriteOptions, context: Context) -> bool:
    """Say whether Redis holds a checkpoint for this output of the job."""
    with closing(Pool(options)) as pool:
        return Checkpoints(options, context, pool).read() is not None

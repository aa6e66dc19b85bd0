"""One run's load into Redis. Readers see each row as soon as it is written."""

import re
import time
from collections.abc import Collection, Sequence
from contextlib import closing
from typing import Any, Final

from rowmill import Batch, Context, JobError, Load, RunError, Schema, Start, TransientError, Writer
from rowmill.toolkit import encode_json
from rowmill_redis.bound_table import BoundTable
from rowmill_redis.changes import actions_of
from rowmill_redis.checkpoints import Checkpoints, LostDataError
from rowmill_redis.client import Client
from rowmill_redis.connection import Argument, ErrorReply
from rowmill_redis.data_loss import (
    MEMORY_REMEDY,
    RestartDetector,
    evicting_policy,
    evictions,
    found_shares,
    info,
)
from rowmill_redis.documents import NESTS_KEY, nest_record
from rowmill_redis.duplicates import DuplicateDetector
from rowmill_redis.keyspace import Keyspace
from rowmill_redis.mirror import Mirror
from rowmill_redis.options import Computed
from rowmill_redis.pool import Pool
from rowmill_redis.progress import Receipt, WriteProgress
from rowmill_redis.write_options import WriteOptions
from rowmill_redis.writer import RedisWriter

_MOST_LOST_LOADS: Final = 5


class RedisLoad(Load):
    staged = False
    accepts_changes = True

    def __init__(self, options: WriteOptions, schemas: Sequence[Schema], context: Context) -> None:
        self._options = options
        self._pool = Pool(options)
        self._checkpoints = Checkpoints(options, context, self._pool)
        self.checkpoints = self._checkpoints if context.resumes else None
        self.repeatable = options.kind != "stream"
        joins_tables = options.nest or (options.on_update == "merge" and len(schemas) > 1)
        needs_order = joins_tables or options.on_duplicate == "overwrite"
        self.writes_elsewhere = self.repeatable and not needs_order
        self.rows_expire = self.repeatable and bool(options.expire)
        self._progress = WriteProgress()
        self._start = Start.FULL
        self._restarts: RestartDetector | None = None
        self._evicted, self._began = 0, 0.0
        # Another output's deletes could take a sample of shared keys away.
        is_shared = options.nest or options.on_update == "merge"
        may_go = isinstance(options.expire, Computed) or (is_shared and context.brings_changes)
        self._takes_samples = not may_go
        mirrors = []
        self._volatile: set[str] = set()
        for schema in schemas:
            with closing(BoundTable(options, schema)) as table:
                mirrors.append(Mirror(table, schema, context))
                if table.has_volatile_keys:
                    self._volatile.add(schema.table)
        with closing(Client(options)) as client:
            client.connect()
            self._check_commands(client)
            self._servers = _servers(client)
            self._policy = evicting_policy(client, expires=bool(options.expire))
        if self._policy:
            context.note(
                f"Redis has maxmemory-policy {self._policy}, so it drops rows when it reaches "
                "maxmemory; for a complete copy, set noeviction"
            )
        self._keyspace = Keyspace(options, self._pool, mirrors, context)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_progress": self._progress.for_worker(), "_restarts": None}

    def check_worker(self) -> None:
        with self._pool.client() as client:
            if self._servers and self._servers.isdisjoint(_servers(client)):
                raise JobError(
                    "'url' leads to a different Redis on this worker; "
                    "name one that every worker can reach"
                )

    def collect(self, receipt: Receipt) -> None:
        table, scope, digests, marks, seen_fields, samples = receipt
        mirror = self._keyspace.mirrors[table]
        self._pool.offsets.is_complete = False
        mirror.seen_fields |= seen_fields
        if mirror.marks is not None:
            mirror.marks += marks
        for sample in samples:
            self._progress.sample(*sample)
        if (
            repeats := self._progress.seen.setdefault(scope, DuplicateDetector())
            .repeated_digests(digests)
            .sum()
        ):
            raise RunError(
                f"{repeats:,} row(s) have the same place in Redis as rows of another worker, and "
                "either may be stored; make 'key' unique, or run with --workers 1"
            )

    def _check_commands(self, client: Client) -> None:
        options = self._options
        for reply in client.ask_primaries(("MULTI",), ("EXEC",)):
            if type(reply) is ErrorReply and reply.code == "NOPERM":
                raise JobError("the Redis user may not use transactions; grant it +@transaction")
        needed = "JSON.MERGE" if options.nest or options.on_update == "merge" else "JSON.SET"
        # Without arguments, a command that the server has fails in another way.
        for reply in client.ask_primaries((needed,)) if options.kind == "json" else ():
            if type(reply) is ErrorReply and reply.code == "UNKNOWN":
                raise JobError(
                    f"Redis at {client.address} has no {needed} command; use Redis 8 or a server "
                    "with RedisJSON 2.6, or choose another data_type"
                )

    def key_fields(self, schema: Schema) -> Collection[str] | None:
        if schema.table in self._volatile:
            raise JobError(
                f"the Redis key of {schema.table} differs each time that it is built, so a changed "
                "row's old key could not be found; make it from the row's fields"
            )
        fields = self._keyspace.mirrors[schema.table].key_fields
        return schema.key if fields is not None and not fields else fields

    def start(self, start: Start, *, reconciles: bool) -> None:
        if reconciles:
            raise JobError(
                "'deletes: reconcile' is not supported, since Redis cannot tell which keys were "
                "this job's; follow the source's log"
            )
        self._start = start
        self._keyspace.start(start)

    def leftovers(self, schema: Schema) -> str | None:
        return self._keyspace.leftovers(schema.table)

    def recover(self) -> None:
        with self._pool.client() as client:
            self._keyspace.claim(client)

    def explain(self, batch: Batch, context: Context) -> Sequence[tuple[str, str]]:
        if batch.is_truncation:
            return [("command", "at the commit, remove the keys whose rows did not come again")]
        lines = []
        with closing(BoundTable(self._options, batch.schema)) as table:
            for action in actions_of(table, batch, context, None):
                lines.append(("key", action.place.key.decode()))
                lines += [("command", " ".join(map(_shown, each))) for each in action.commands]
        return lines

    def begin(self) -> None:
        self._progress.begin(takes_samples=self._takes_samples and self._start is not Start.RESUME)
        self._began = time.monotonic()
        with self._pool.client() as client:
            self._restarts = RestartDetector(self._pool, client)
            if self._policy and self._start is not Start.RESUME:
                self._evicted = evictions(client)
            self._keyspace.begin(client)
        if nest := self._options.nest:
            with self._pool.client() as client:
                reply = client.ask(NESTS_KEY, ("SADD", NESTS_KEY, nest_record(nest)))
                if type(reply) is ErrorReply:
                    raise client.error(reply, f"cannot record the nest in {NESTS_KEY.decode()}: ")

    def writer(self, schema: Schema, part: int, context: Context) -> Writer:
        resumes = self._start is Start.RESUME
        mirror = self._keyspace.mirrors[schema.table]
        return RedisWriter(self._pool, mirror, self._progress, context, resumes=resumes)

    def commit(self, receipts: Sequence[Any], context: Context) -> None:
        assert self._restarts is not None
        # Later rounds are small and frequent, so they skip the costlier checks.
        is_load = self._start is not Start.RESUME
        with self._pool.client() as client:
            try:
                has_checkpoint = self._checkpoints.is_intact(client)
                self._restarts.require_same_servers(client)
                if is_load:
                    self._require_load(client, has_checkpoint, context)
                elif not has_checkpoint:
                    raise LostDataError
                self._keyspace.commit(client, context)
                self._checkpoints.publish(client)
                if is_load:
                    self._withdraw_after_restart(client, self._restarts)
            except TransientError:  # the next plan must know that rows were written
                self._keyspace.claim(client, again=True)
                raise
        self._options.retry_state.lost_loads = 0

    def _withdraw_after_restart(self, client: Client, restarts: RestartDetector) -> None:
        """Remove a first checkpoint if Redis restarted just before it was saved.

        A later checkpoint needs no such check, since the loss of the one before shows a restart.
        """
        try:
            restarts.require_same_servers(client)
        except TransientError:
            self._checkpoints.remove(client)
            raise

    def _require_load(self, client: Client, has_checkpoint: bool, context: Context) -> None:
        """Raise if a server that kept running has lost the load's rows."""
        evicted = evictions(client) - self._evicted if self._policy else 0
        shares = found_shares(client, self._progress.samples)
        expire = self._options.expire
        if isinstance(expire, int) and 0 < expire < time.monotonic() - self._began + 1:
            shares = []
        if evicted > 0:
            if self.checkpoints and not (has_checkpoint and min(shares, default=1) == 1):
                raise RunError(
                    f"Redis evicted {evicted:,} keys during the load ({self._policy}), some of "
                    f"the job's among them, and no later round would bring them; {MEMORY_REMEDY}"
                )
            context.note(
                f"Redis evicted {evicted:,} keys during the run to stay within maxmemory, so "
                "some rows may be gone"
            )
        elif not has_checkpoint or 0 in shares:
            self._options.retry_state.lost_loads += 1
            if self._options.retry_state.lost_loads >= _MOST_LOST_LOADS:
                raise RunError(
                    f"Redis lost keys during {_MOST_LOST_LOADS} loads in a row; find what deletes "
                    f"them or, if it evicts them, {MEMORY_REMEDY}"
                )
            raise LostDataError

    def abandon(self) -> None:
        self._pool.abandon()

    def close(self) -> None:
        self._keyspace.close()
        self._pool.close()


def _servers(client: Client) -> set[str]:
    return {report["run_id"] for report in info(client, "server") if "run_id" in report}


def _shown(argument: Argument) -> str:
    """Format an argument on one line, in quotes if it needs them."""
    text = argument.decode(errors="backslashreplace") if type(argument) is bytes else str(argument)
    return text if re.fullmatch(r"[\w.:@$*+-]+", text) else encode_json(text).decode()

"""Writing one table's batches: look at the keys, send the commands, check every reply."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from typing import Final

import attrs
import polars as pl

from rowmill import BadRowError, Batch, Context, Op, RunError, Writer
from rowmill.toolkit import FieldPath
from rowmill_redis.bound_table import Action
from rowmill_redis.changes import Identity, actions_of
from rowmill_redis.client import UNANSWERED, Outcome, Requests
from rowmill_redis.connection import Command, ErrorReply
from rowmill_redis.documents import Json, nested_members
from rowmill_redis.duplicates import DuplicateDetector
from rowmill_redis.hashes import Hashes, encode_hashes
from rowmill_redis.layouts import Hash, Place, Stream
from rowmill_redis.mirror import Mirror, Stale
from rowmill_redis.pool import Pool
from rowmill_redis.progress import Receipt, WriteProgress
from rowmill_redis.search import search
from rowmill_redis.sweep import fields_of, start_marking
from rowmill_redis.values import column_text

_PIECE_ROWS: Final = 5000
_PATIENCE_SECONDS: Final = 1
_REMOVING: Final = (Op.BEFORE, Op.DELETE)
_ABSENT: Final = b"none"
_WRONG_TYPE: Final = "its key holds another data type; delete that key, or choose another 'key'"
_NOT_UTF8: Final = "a text holds half a surrogate pair, which UTF-8 cannot store"
_REPEATED: Final = (
    "an earlier row has the same place in Redis; make 'key' unique, or set "
    "'on_duplicate: overwrite' to keep the last"
)


class RedisWriter(Writer):
    def __init__(
        self,
        pool: Pool,
        mirror: Mirror,
        progress: WriteProgress,
        context: Context,
        *,
        resumes: bool,
    ):
        schema = mirror.schema
        with ExitStack() as stack:
            self._table = stack.enter_context(pool.table(schema))
            self._client = stack.enter_context(pool.client())
            self._lent = stack.pop_all()
        self._layout, self._name = self._table.layout, schema.table
        self._progress, self._context, self._resumes = progress, context, resumes
        self._mirror = mirror
        self._table.seen_fields = (
            mirror.seen_fields if mirror.is_open and mirror.is_recorded else None
        )
        self._children: Sequence[str] = ()
        self._met_keys = False
        self._encoder = ThreadPoolExecutor(1, "rowmill-redis")
        self._sender = ThreadPoolExecutor(1, "rowmill-redis-send")
        self._sent: tuple[Batch, pl.Series, Future[Outcome], pl.Series] | None = None
        """Hashes that the server works on while the next batch is prepared."""
        self._abandon = pool.abandon
        # Tables may merge into one key, but not replace each other.
        self._scope = self._name if self._layout.merges else ""
        self._seen = (
            DuplicateDetector()
            if progress.in_worker
            else progress.seen.setdefault(self._scope, DuplicateDetector())
        )

    def write(self, batch: Batch) -> None:
        if type(self._layout) is Json:
            self._children = self._layout.children = nested_members(self._client, self._name)
        if batch.is_truncation:
            self._truncate(batch)
        elif type(self._layout) is Hash and batch.marks is None:
            for part, hashes in self._context.on_good_rows(batch, self._hashes):
                if not (hashes and self._write_hashes(part, hashes)):
                    self._write_rows(part)
        elif not (type(self._layout) is Hash and self._write_changed_hashes(batch)):
            self._write_rows(batch)

    def _truncate(self, batch: Batch) -> None:
        """Start a reload.

        The commit will remove or report the keys that are not written after this.
        """
        self._settle()
        mirror, [mark] = self._mirror, batch.marks or ()
        mirror.is_replaced = True
        if self._name in self._progress.seen_tables:
            # The table's rows will come again, and are not duplicates.
            self._progress.seen[self._scope].clear()
        keeps_keys = mirror.key_fields is not None and mirror.key_fields <= mark.unchanged
        is_safe = mirror.skips_stale_check or (
            keeps_keys and mark.unchanged and mirror.marks is None
        )
        if mirror.stale is Stale.KEPT:
            self._context.note(f"{self._name} was emptied or read again; its streams are kept")
        elif mirror.stale is Stale.SWEPT or not is_safe:
            start_marking(self._client, [mirror])

    def _wrote_hashes(self, keys: pl.Series) -> None:
        self._mirror.mark(keys)
        self._progress.sample(self._layout, map(Place, keys))

    def finish(self) -> Receipt | None:
        self._settle()
        for name in sorted(self._table.unseen_fields):
            self._context.note(f"no row of {self._name} has the field {name!r}; check its spelling")
        self._encoder.shutdown()
        self._sender.shutdown()
        self._lent.close()
        if not self._progress.in_worker:
            return None
        mirror, seen = self._mirror, self._seen.digests().unique()
        marks, mirror.marks = mirror.marks or [], None if mirror.marks is None else []
        samples, self._progress.samples = self._progress.samples, []
        return Receipt(self._name, self._scope, seen, marks, mirror.seen_fields, samples)

    def abort(self) -> None:
        self._encoder.shutdown(cancel_futures=True)
        if self._sent and wait([self._sent[2]], _PATIENCE_SECONDS).not_done:
            self._abandon()
        self._client.close()  # replies may be outstanding; it connects again if it is needed
        self._sender.shutdown()
        self._lent.close()

    def _hashes(self, batch: Batch) -> Hashes | None:
        """Return a batch as columns of text, unless a row needs other commands than the rest."""
        stored = self._table.options.stored(batch)
        if not stored.is_columnar:
            return None
        self._table.unseen_fields.difference_update(stored.schema.names)
        self._table.record_fields(stored)
        targets = self._layout.targets or [(name, (name,)) for name in stored.schema.names]
        fields = [(alias, column_text(stored.column(name))) for name, (alias,) in targets]
        if all(values.null_count() for _, values in fields):
            filled = pl.repeat(False, len(batch), eager=True)
            for _, values in fields:
                filled |= values.is_not_null()
            if not filled.all():
                return None
        lifetimes = self._table.lifetimes(batch)
        if lifetimes and None in lifetimes:
            return None
        milliseconds = pl.Series(values=lifetimes, dtype=pl.Int64) if lifetimes else None
        return Hashes(self._table.keys(batch, stored), fields, milliseconds)

    def _write_hashes(self, batch: Batch, hashes: Hashes) -> bool:
        """Write the hashes in bulk. Return False if they must be written row by row."""
        keys, merges = hashes.keys.cast(pl.Binary), self._layout.merges
        if keys.n_unique() < len(keys):
            return False
        # Encoding starts at once, on the guess that these keys exist if the last batch's did.
        guess, rows = self._met_keys, pl.int_range(len(batch), dtype=pl.UInt32, eager=True)
        pieces = self._encoded(hashes, rows, clears=guess and not merges)
        held = self._held(keys.to_list())
        if set(held.values()) - {self._layout.redis_type}:
            return False
        has_nulls = any(values.null_count() for _, values in hashes.fields)
        if held and merges and (has_nulls or self._mirror.has_obsolete_fields):
            return False
        repeated = self._repeated(keys, partial(self._context.reject, batch), may_exist=bool(held))
        if repeated or (held and not guess):
            rows = rows.filter(~rows.is_in(list(repeated))) if repeated else rows
            pieces = self._encoded(hashes, rows, clears=bool(held) and not merges)
        for piece, encoding in pieces:
            requests = encoding.result()
            self._settle()
            self._sent = batch, piece, self._sender.submit(self._client.run, requests), keys
        return True

    def _settle(self) -> None:
        """Wait for the outstanding replies and check them, so that the client can be used again."""
        if self._sent:
            (batch, piece, sending, keys), self._sent = self._sent, None
            outcome = sending.result()
            self._progress.written += len(piece) - len(outcome.refused)
            for index, error in self._bad_rows(outcome):
                self._context.reject(batch, piece[index], error)
            if outcome.refused:
                piece = piece.filter(~piece.is_in(piece.gather(outcome.refused).to_list()))
            self._wrote_hashes(keys.gather(piece))

    def _write_changed_hashes(self, batch: Batch) -> bool:
        """Write each key's last state in bulk. Return False if the changes must go one by one."""
        marks = batch.marks or ()
        if self._layout.merges or not batch.is_columnar or any(mark.unchanged for mark in marks):
            return False
        if self._table.needs_more_than_key and any(mark.key_only for mark in marks):
            return False
        is_old = pl.Series(values=[mark.op in _REMOVING for mark in marks])
        unmarked = attrs.evolve(batch, marks=None)
        try:
            keys = self._table.keys(unmarked, self._table.options.stored(unmarked)).cast(pl.Binary)
            is_last = keys.is_last_distinct()
            kept = unmarked.filter(is_last & ~is_old)
            hashes = self._hashes(kept) if len(kept) else None
        except BadRowError:
            return False
        held = self._held(keys.filter(is_last).to_list())
        if (len(kept) and not hashes) or set(held.values()) - {self._layout.redis_type}:
            return False
        requests = Requests.none()
        if hashes:
            exists = pl.Series(values=[key in held for key in hashes.keys.cast(pl.Binary)])
            for rows, clears in ((exists.arg_true(), True), ((~exists).arg_true(), False)):
                if len(rows):
                    requests.extend(encode_hashes(hashes.take(rows), clears=clears))
        removed = list(filter(held.__contains__, keys.filter(is_last & is_old)))
        for key in removed:
            requests.add(key, [("DEL", key)])
        if next(self._bad_rows(self._client.run(requests)), None):
            return False
        self._progress.written += batch.positions.n_unique()
        self._progress.forget(map(Place, removed))
        self._wrote_hashes(keys.filter(is_last & ~is_old))
        return True

    def _encoded(
        self, hashes: Hashes, rows: pl.Series, *, clears: bool
    ) -> list[tuple[pl.Series, Future[Requests]]]:
        """Encode in another thread, so that the server need not wait between pieces."""

        def encode(piece: pl.Series) -> Requests:
            return encode_hashes(hashes.take(piece), clears=clears)

        pieces = [rows[at : at + _PIECE_ROWS] for at in range(0, len(rows), _PIECE_ROWS)]
        return [(piece, self._encoder.submit(encode, piece)) for piece in pieces]

    def _write_rows(self, batch: Batch) -> None:
        layout, actions = self._layout, actions_of(self._table, batch, self._context, self._search)
        held = self._held(list({action.place.key for action in actions}))
        if set(held.values()) - {layout.redis_type}:
            actions = self._without_wrong_types(actions, held)
        if batch.marks is None and layout.overwrites:
            places = pl.Series(values=[layout.name_of(a.place) for a in actions], dtype=pl.Binary)
            repeated = self._repeated(
                places, lambda i, error: self._reject(actions[i], error), may_exist=bool(held)
            )
            actions = [action for i, action in enumerate(actions) if i not in repeated]
        present, sheds = set(held), self._mirror.has_obsolete_fields
        joins = self._is_joined
        asked = {a.place.key for a in actions if joins and self._needs_fields(a, sheds)}
        fields = self._fields(asked & present)
        requests, queued = Requests.none(), list[Action]()
        for action in actions:
            key, commands = action.place.key, action.commands
            if joins:
                if self._needs_fields(action, sheds) and key in present:
                    if key not in fields:  # this batch has changed the key
                        self._send(requests, queued)
                        requests, queued = Requests.none(), []
                        fields |= self._fields([key])
                    commands = self._shared_key_commands(action, fields[key])
                elif action.removes:
                    commands = []
                fields.pop(key, None)
            if action.omitted:
                if action.origin or key not in present or layout.shares_keys:
                    self._send(requests, queued)  # what is read next must include these
                    requests, queued = Requests.none(), []
                    if (carried := self._copy_omitted(action)) is None:
                        continue
                    commands = carried + commands
            elif commands and commands[0][0] == "DEL" and not joins:
                if len(commands) == 1 or commands[1][0] != "HSET":
                    if not action.removes:
                        self._context.count("rows with only nulls, which have no key")
                elif key not in present:
                    commands = commands[1:]  # nothing to clear, so no transaction is needed
            try:
                requests.add(key, commands or [("EXISTS", key)])  # so that it counts as written
            except UnicodeEncodeError:
                self._reject(action, BadRowError(_NOT_UTF8))
                self._send(requests, queued)
                requests, queued = Requests.none(), []
                self._withdraw(action)
                if not (joins or layout.shares_keys) and action.is_update:
                    present.discard(key)
                continue
            queued.append(action)
            if action.removes and not (layout.shares_keys or joins):
                present.discard(key)
            else:
                present.add(key)
        self._send(requests, queued)

    @property
    def _is_joined(self) -> bool:
        """Whether a deleted row's key must stay, since it may hold other fields or nested rows."""
        return self._mirror.claim.merges or bool(self._children)

    def _search(self, sought: Collection[Identity]) -> dict[Identity, list[Place] | None]:
        self._settle()
        return search(self._client, self._table, self._mirror, sought)

    def _fields(self, keys: Collection[bytes]) -> dict[bytes, set[FieldPath]]:
        found = fields_of(self._client, self._mirror, self._layout, list(keys))
        return dict(zip(keys, found, strict=True))

    def _without_wrong_types(self, actions: list[Action], held: dict[bytes, bytes]) -> list[Action]:
        wanted, kept = self._layout.redis_type, []
        for action in actions:
            if held.get(action.place.key, wanted) == wanted:
                kept.append(action)
            elif not action.removes:  # such a key never held the row, so there is none to remove
                self._reject(action, BadRowError(_WRONG_TYPE))
        return kept

    def _shared_key_commands(self, action: Action, present: set[FieldPath]) -> list[Command]:
        """Return an action's commands for a shared key, removing only this table's old fields."""
        mirror, key = self._mirror, action.place.key
        own = mirror.own(present, self._children)
        if action.removes:
            return self._layout.unset(key, own, present - own)
        lost = own - mirror.planned.fields
        return self._layout.unset(key, lost, present - lost) + action.commands

    def _needs_fields(self, action: Action, sheds: bool) -> bool:
        if action.removes or not sheds:
            return action.removes
        # Without fixed columns, the fields that an update lacks must be kept.
        return not (self._mirror.is_open and action.is_update)

    def _repeated(
        self, places: pl.Series, reject: Callable[[int, BadRowError], None], *, may_exist: bool
    ) -> set[int]:
        """Apply `on_duplicate`, and return the rows to leave out."""
        self._progress.seen_tables.add(self._name)
        repeated = self._seen.repeats(places, may_exist=may_exist).arg_true().to_list()
        if self._table.options.on_duplicate == "error":
            for index in repeated:
                reject(index, BadRowError(_REPEATED))
            return set(repeated)
        if repeated:
            self._context.count("rows that overwrote an earlier row", len(repeated))
        return set()

    def _copy_omitted(self, action: Action) -> list[Command] | None:
        """Return the commands that copy a change's omitted values, or None to skip it."""
        place = action.origin or action.place
        fetched = self._client.ask(place.key, self._layout.fetch(place))
        self._stop_for(fetched)
        if type(fetched) is ErrorReply or not self._layout.is_found(fetched):
            if self._resumes and type(fetched) is not ErrorReply:
                # This is not a bad row: when changes are replayed after a crash, a later one may
                # have removed it.
                self._context.count("partial updates of rows that Redis no longer holds")
                self._context.note(
                    f"the source sent only part of a row of {self._name} that Redis lacks; unless "
                    "a later change removed that row, it is missing until 'rowmill reset'"
                )
                return None
            problem = (
                f"the source left out {min(action.omitted)!r} as unchanged, but Redis does not "
                "hold the row; have the source send whole rows"
            )
            self._reject(action, BadRowError(problem))
            return None
        return self._layout.restore(action.place, fetched, action.omitted) if action.origin else []

    def _held(self, keys: list[bytes]) -> dict[bytes, bytes]:
        """Return the type of each key that exists. DEL, SET and PEXPIRE would ruin any type."""
        self._settle()
        client = self._client
        if not keys:
            return {}
        # In a first load, one cheap command shows that none of the keys exists.
        if not (client.is_cluster or self._met_keys or client.ask(keys[0], ("EXISTS", *keys))):
            return {}
        asked = [b"*2\r\n$4\r\nTYPE\r\n$%d\r\n%b\r\n" % (len(key), key) for key in keys]
        types, refused = client.run(Requests(keys, asked, [1] * len(keys)))
        for index in refused:
            self._stop_for(types[index])
        held = {key: kind for key, kind in zip(keys, types, strict=True) if kind != _ABSENT}
        self._met_keys = bool(held)
        return held

    def _send(self, requests: Requests, actions: list[Action]) -> None:
        logs, resent = type(self._layout) is Stream, self._client.resent
        outcome = self._client.run(requests, repeatable=not logs)
        if logs and (doubtful := self._client.resent - resent):
            self._context.count("entries sent again, and so perhaps doubled", doubtful)
        failed = {actions[index].position for index in outcome.refused}
        if actions and actions[0].batch.marks is None:
            self._progress.written += len(actions) - len(outcome.refused)
        else:
            self._progress.written += len({action.position for action in actions} - failed)
        bad = dict(self._bad_rows(outcome))
        self._remember([action for index, action in enumerate(actions) if index not in bad])
        last = {action.place: index for index, action in enumerate(actions)} if bad else {}
        for index, error in bad.items():
            action, refusal = actions[index], outcome.replies[index]
            if action.removes:  # a key of another type never held the row
                if refusal.code != "WRONGTYPE":
                    raise RunError("Redis refused to remove a row; see what its key holds")
                continue
            self._reject(action, error)
            if refusal.code != "WRONGTYPE" and last[action.place] == index:
                self._withdraw(action)

    def _withdraw(self, action: Action) -> None:
        """Remove the old row of an update that was refused."""
        key = action.place.key
        if not action.is_update or type(self._layout) is Stream:
            return
        removal = action._replace(commands=self._layout.remove(action.place), removes=True)
        commands = removal.commands
        if self._is_joined:
            commands = self._shared_key_commands(removal, self._fields([key])[key])
        if commands:
            requests = Requests.none()
            requests.add(key, commands)
            self._send(requests, [removal])

    def _remember(self, actions: list[Action]) -> None:
        self._mirror.mark(self._layout.name_of(a.place) for a in actions if not a.removes)
        self._progress.forget(action.place for action in actions if not action.stores)
        if self._progress.wants_sample:
            last = {action.place: action for action in actions}
            self._progress.sample(
                self._layout, (at for at, action in last.items() if action.stores)
            )

    def _bad_rows(self, outcome: Outcome) -> Iterator[tuple[int, BadRowError]]:
        refusals = [outcome.replies[index] for index in outcome.refused]
        for refusal in refusals:
            self._stop_for(refusal, refusals)
        for index, refusal in zip(outcome.refused, refusals, strict=True):
            wrong_type = refusal.code == "WRONGTYPE"
            yield index, BadRowError(_WRONG_TYPE if wrong_type else "Redis refused its command")

    def _stop_for(self, reply: object, others: Sequence[ErrorReply] = ()) -> None:
        if type(reply) is ErrorReply and (failure := self._client.failure(reply)):
            doubtful = others.count(UNANSWERED)
            more = f", and perhaps up to {doubtful:,} more" if doubtful else ""
            written = self._progress.written
            raise self._client.error_for(reply)(
                f"{failure}. This output wrote {written:,} rows{more}."
            )

    def _reject(self, action: Action, error: BadRowError) -> None:
        self._context.reject(action.batch, action.row, error)

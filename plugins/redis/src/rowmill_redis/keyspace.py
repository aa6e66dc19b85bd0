"""Claiming the keys of one output's tables, and removing their stale keys at the commit."""

from collections.abc import Sequence
from typing import Final
from weakref import WeakSet

from rowmill import Context, JobError, Start
from rowmill_redis.claims import CLAIMS_KEY, Claim, read_claims, refuse_conflicts, write_claims
from rowmill_redis.client import Client
from rowmill_redis.key_patterns import scan
from rowmill_redis.mirror import Mirror, Stale
from rowmill_redis.pool import Pool
from rowmill_redis.sweep import fields_of, of_type, start_marking, sweep
from rowmill_redis.write_options import WriteOptions

# A job's outputs are planned one by one, but may write the same keys.
_PLANNED: Final[WeakSet["Keyspace"]] = WeakSet()


class Keyspace:
    def __init__(
        self, options: WriteOptions, pool: Pool, mirrors: Sequence[Mirror], context: Context
    ) -> None:
        self.mirrors = {mirror.claim.table: mirror for mirror in mirrors}
        self._pool = pool
        self._replaces = options.mode == "replace"
        self._follows = context.resumes and context.brings_changes
        self._origin = context.job, context.directory, options.url
        self._start = Start.FULL
        self._has_claimed = False
        _PLANNED.add(self)

    def close(self) -> None:
        _PLANNED.discard(self)

    def start(self, start: Start) -> None:
        """Raise JobError if the keys are another job's, or cannot hold the rows."""
        self._start = start
        if not self._has_claimed:
            with self._pool.client() as client:
                self._learn(client)

    def _learn(self, client: Client) -> None:
        recorded = read_claims(client)
        saved = {name: claim for name, (_, claim) in recorded.items()}
        outputs = [each for each in list(_PLANNED) if each._origin == self._origin]
        planned = [mirror for each in outputs for mirror in each.mirrors.values()]
        for mirror in self.mirrors.values():
            is_new = self._start in (Start.FULL, Start.FIRST)
            refuse_conflicts(mirror.planned, recorded, is_new=is_new)
            mirror.learn(saved, planned, is_reset=self._start is Start.RESET)
            if self._replaces and mirror.conflicts:
                raise JobError(
                    f"'mode: replace' would remove the rows of {mirror.conflicts[0].table}, which "
                    f"has the keys {mirror.claim.shapes[0].shown} too; give each table its own "
                    f"prefix or, if that one is gone, delete its field in {CLAIMS_KEY.decode()}"
                )
            if mirror.claim.member:
                _require_documents(mirror.planned, [each.planned for each in planned])

    def claim(self, client: Client, *, again: bool = False) -> None:
        """Record the keys before any is written, and `again` after Redis has lost data."""
        if self._has_claimed and not again:
            return
        mirrors = [mirror for mirror in self.mirrors.values() if mirror.is_recorded]
        if mirrors and not again:  # another job may have come since planning
            recorded = read_claims(client)
            for mirror in mirrors:
                refuse_conflicts(mirror.planned, recorded, is_new=False)
        self._write(client, {m.name: m.claim for m in mirrors if again or m.claim != m.saved})
        self._has_claimed = True

    def _write(self, client: Client, claims: dict[str, Claim]) -> None:
        write_claims(client, claims, is_required=any(claim.sweeps for claim in claims.values()))

    def begin(self, client: Client) -> None:
        self.claim(client)
        for mirror in self.mirrors.values():
            mirror.is_replaced, mirror.marks = self._is_reload(), None
            mirror.skips_stale_check = self._skips_stale_check(mirror)
        reloaded = [m for m in self.mirrors.values() if m.is_replaced and not m.skips_stale_check]
        start_marking(client, [mirror for mirror in reloaded if mirror.stale is not Stale.KEPT])

    def _is_reload(self) -> bool:
        if self._start is Start.RESUME:
            return False
        return self._start is Start.RESET or self._replaces or self._follows

    def _skips_stale_check(self, mirror: Mirror) -> bool:
        if self._start is Start.RESET:
            return mirror.stale is Stale.SUSPECTED
        is_first_ever = self._start is Start.FIRST and not mirror.saved
        return is_first_ever and mirror.stale is not Stale.SWEPT

    def leftovers(self, table: str) -> str | None:
        mirror = self.mirrors[table]
        claim, stale = mirror.claim, mirror.stale
        is_checked = not self._skips_stale_check(mirror)
        if self._is_reload() and is_checked and stale is not Stale.KEPT and mirror.knows_fields:
            return None  # the commit removes them, or stops
        shape = claim.shapes[0]
        # After a reset, only keys that look like rows count, or others' keys would block the job.
        checks_fields = self._start is Start.RESET and (
            stale is Stale.SUSPECTED or not shape.prefix
        )
        if checks_fields and not mirror.planned.fields:
            return None
        with self._pool.client() as client, self._pool.table(mirror.schema) as bound:
            scanned = scan(client, {table: claim.shapes})
            pages = (of_type(client, bound.layout, keys) for _, _, keys in scanned)
            if checks_fields:
                rows = (
                    row for keys in pages for row in fields_of(client, mirror, bound.layout, keys)
                )
                if not any(map(mirror.resembles, rows)):
                    return None
            elif not any(pages):
                return None
        keys = f"the keys {shape.shown}" if shape.prefix else "the keys that its 'key' has built"
        what = "earlier entries" if stale is Stale.KEPT else "rows and fields of earlier runs"
        remedy = ", or set 'mode: replace'" if stale is Stale.REPORTED else ""
        if checks_fields:
            remedy = " or, if keys with such fields are someone else's, give 'key' a prefix"
        elif not shape.prefix:
            remedy = ", then run 'rowmill reset'"
        return f"Redis may keep {what} of {table} in {keys}; delete them{remedy}"

    def commit(self, client: Client, context: Context) -> None:
        sweep(self._pool, client, list(self.mirrors.values()), context)
        changed = {}
        for mirror in self.mirrors.values():
            if (claim := mirror.settled()) != mirror.claim and mirror.is_recorded:
                changed[mirror.name] = claim
            mirror.claim, mirror.marks = claim, None
            mirror.saved = claim if mirror.is_recorded else None
            if self._start is Start.RESET and mirror.stale in (Stale.SUSPECTED, Stale.KEPT):
                context.note("keys that earlier runs wrote, and this one did not, remain in Redis")
        self._write(client, changed)


def _require_documents(child: Claim, claims: Sequence[Claim]) -> None:
    for parent in claims:
        if parent.kind != "json" and child.overlaps(parent):
            raise JobError(
                f"'nest' puts {child.table} into JSON documents, but {parent.table} writes the "
                f"keys {parent.shapes[0].shown} as {parent.kind}; give its output data_type json"
            )

"""A job's replication slot and its publication, which share a name."""

import hashlib
import re
import time
from collections.abc import Callable, Collection
from typing import Final, NamedTuple

from rowmill import Context, RunError, TransientError
from rowmill.toolkit import RESET_ADVICE
from rowmill_cdc_postgres.catalog import FollowedTable
from rowmill_cdc_postgres.position import lsn_text
from rowmill_cdc_postgres.server import Server

_STATE: Final = """
SELECT (confirmed_flush_lsn - '0/0')::int8, active_pid,
    coalesce(to_jsonb(s) ->> 'invalidation_reason',
        CASE wal_status WHEN 'lost' THEN 'wal_removed' END),
    coalesce(database = current_database() AND plugin = 'pgoutput', false),
    (pg_current_wal_insert_lsn() - '0/0')::int8,
    pg_size_pretty(pg_current_wal_insert_lsn() - restart_lsn)
FROM pg_catalog.pg_replication_slots s WHERE slot_name = %s"""
_PUBLICATION: Final = """
SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot
    AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's', pg_has_role(pubowner, 'USAGE')
FROM pg_catalog.pg_publication p WHERE pubname = %s"""
_MEMBERS: Final = """
SELECT prrelid, r.oid FROM pg_catalog.pg_publication_rel r
JOIN pg_catalog.pg_publication p ON p.oid = prpubid
WHERE pubname = %s AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL"""
_RELEASE_SECONDS: Final = 5
_INVALIDATIONS: Final = {
    "wal_removed": "the server removed log that {} needed (see max_slot_wal_keep_size)",
    "idle_timeout": "the server gave up {}, unread for longer than idle_replication_slot_timeout",
}


class SlotState(NamedTuple):
    confirmed: int | None
    user: int | None
    """The server process that is reading it."""
    invalidation: str | None
    """Why the server gave it up."""
    is_ours: bool
    log_end: int
    held: str | None


class Publication(NamedTuple):
    has_our_options: bool
    is_owned: bool


def default_name(database: str | None, context: Context) -> str:
    """Slots belong to the whole server, so the name tells jobs, databases and projects apart."""
    whose = repr((database, context.job, str(context.directory.resolve())))
    job = re.sub(r"[^a-z0-9]+", "_", context.job.lower())[:30]
    return f"rowmill_{job}_{hashlib.sha256(whose.encode()).hexdigest()[:12]}"


class Slot:
    def __init__(self, server: Server, name: str) -> None:
        self._server, self.name = server, name
        self._quoted = server.quote(name)

    def state(self) -> SlotState | None:
        return next((SlotState(*row) for row in self._server.fetch(_STATE, [self.name])), None)

    def publication(self) -> Publication | None:
        rows = self._server.fetch(_PUBLICATION, [self.name])
        return Publication(*rows[0]) if rows else None

    def memberships(self) -> dict[int, int]:
        """Return the oid of each wholly published table's entry, by the table's oid."""
        return dict(self._server.fetch(_MEMBERS, [self.name]))

    def publishing(self, tables: Collection[FollowedTable]) -> list[str]:
        """Return the statements after which exactly these tables are published."""
        # Published through its parent, a partition's TRUNCATE would not be sent.
        options = "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
        if self._server.version >= 180000:  # or updates of a table with such columns may fail
            options += ", publish_generated_columns = stored"
        listed = ", ".join(f"ONLY {table.sql_name}" for table in tables)
        if (publication := self.publication()) is None:
            return [f"CREATE PUBLICATION {self._quoted} FOR TABLE {listed} WITH ({options})"]
        changes = [] if publication.has_our_options else [f"({options})"]
        if self.memberships().keys() != {table.oid for table in tables}:
            changes.append(f"TABLE {listed}")
        return [f"ALTER PUBLICATION {self._quoted} SET {change}" for change in changes]

    def trouble(self, lsn: int) -> str | None:
        """Say why the changes from this position on cannot be had."""
        state, slot = self.state(), f"the replication slot {self.name}"
        if state is None or not state.is_ours:
            return f"{slot} is gone"
        if reason := state.invalidation:
            return _INVALIDATIONS.get(reason, f"the server gave up {{}} ({reason})").format(slot)
        # A follower may have moved the slot since the position was looked up, but never before.
        if (self._server.confirmed_at_first.get(self.name) or 0) > lsn:
            return self._overtaken(lsn)
        if state.log_end < lsn:
            return f"the server's log ends before the output's position {lsn_text(lsn)}"
        if (publication := self.publication()) is None or not publication.has_our_options:
            return f"the publication {self.name} was dropped or altered"
        return None

    def _overtaken(self, lsn: int) -> str:
        return (
            f"the replication slot {self.name} has moved past the output's position "
            f"{lsn_text(lsn)}: it was made anew, another job uses it, or the output went back to "
            "an older state"
        )

    def verify(self, lsn: int) -> None:
        if trouble := self.trouble(lsn):
            raise _gap(trouble)

    def claim(self, lsn: int) -> None:
        """Wait until the slot is free, and check that it has not moved past this position."""
        self.await_release()
        self.verify(lsn)
        if (state := self.state()) and (state.confirmed is None or state.confirmed > lsn):
            raise _gap(self._overtaken(lsn))

    def wait_for(self, condition: Callable[[SlotState], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (state := self.state()) and not condition(state):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def await_release(self) -> None:
        """The server takes a moment to notice that a reader has gone."""
        if not self.wait_for(lambda state: state.user is None, _RELEASE_SECONDS):
            raise TransientError(
                f"another process is reading the replication slot {self.name}; stop it, or give "
                "this job a 'slot' of its own"
            )

    def drop(self) -> None:
        if (state := self.state()) is None:
            return
        if not state.is_ours:
            raise RunError(f"the slot {self.name} serves something else; choose another 'slot'")
        self.await_release()
        self._server.fetch("SELECT pg_drop_replication_slot(%s)", [self.name])

    def drop_publication(self) -> None:
        statement = f"DROP PUBLICATION IF EXISTS {self._quoted}"
        if (publication := self.publication()) and not publication.is_owned:
            raise RunError(
                "the job is reset and its slot is dropped, but the publication is another user's; "
                f"have that user run this: {statement};"
            )
        self._server.fetch(statement)


def _gap(trouble: str) -> RunError:
    return RunError(f"{trouble}, so changes may be missing; {RESET_ADVICE}")

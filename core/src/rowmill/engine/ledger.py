"""A job's checkpoints, checked against its steps as they are now."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from rowmill.components.destination import Start
from rowmill.engine.checkpoints import (
    RESET,
    Checkpoint,
    home_of,
    is_volatile,
    location_digests,
    note_commit,
    read_checkpoint,
)
from rowmill.engine.events import Outlet
from rowmill.engine.fingerprint import Fingerprints
from rowmill.engine.plan import Plan
from rowmill.engine.treatments import Comparison, Recorder, TableRecord
from rowmill.errors import JobError
from rowmill.job.model import JobStep


class Ledger:
    """A job that does not resume has checkpoints too. They hold no position, only its rules."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._resumes = plan.reader.resumes
        self._saved = {outlet: read_checkpoint(plan, outlet) for outlet in plan.outlets}
        saved = [each for each in self._saved.values() if each and each.salt]
        self._salt = saved[0].salt if saved else secrets.token_hex(16)
        self._directory = str(plan.job.directory.resolve())
        self._reads = location_digests(plan.reader.locations)
        self._recorders: dict[tuple[str, str], Recorder] = {}
        self._records: dict[tuple[Outlet, str], tuple[object, TableRecord]] = {}
        kept = sorted(filter(None, self._saved.values()), key=lambda each: each.saved_at)
        self.memos = {name: memo for each in kept for name, memo in each.memos.items()}
        self.with_other_steps: list[Outlet] = []
        plan.rules.recall(rule for each in saved for rule in each.matched_rules)

    def verify(self, outlet: Outlet, *, allow_new_steps: bool) -> None:
        """Raise JobError if the rows to come would not go with an output's earlier ones."""
        job, saved = self._plan.job, self._saved[outlet]
        if self._resumes and not (outlet.load.checkpoints or job.remembers):
            raise JobError("it has no place for a checkpoint; use a job file or a named pipeline")
        if not self._resumes or saved is None or saved.position is None:
            return
        if saved.source != job.source.uses:
            raise JobError(f"its checkpoint is from the source {saved.source!r}; {RESET}")
        if saved.start is not Start.RESUME:  # none of its rows is final yet
            return
        has_other_protection, has_other_keys, has_other_steps = self._differences(outlet, saved)
        if has_other_protection:
            raise JobError(
                "the job's protecting steps changed since its checkpoint, so the earlier output "
                f"is not protected alike; {RESET}"
            )
        if has_other_keys:
            raise JobError(
                "the key changed since the job's checkpoint, so new rows would not join the "
                f"earlier ones; restore the key, or {RESET}"
            )
        if has_other_steps and not allow_new_steps:
            raise JobError(
                "the job's steps changed since its checkpoint, so new rows would differ from the "
                f"earlier ones; undo the change, accept it with 'rowmill deploy', or {RESET}"
            )
        if has_other_steps:
            self.with_other_steps.append(outlet)

    def _differences(self, outlet: Outlet, saved: Checkpoint) -> tuple[bool, bool, bool]:
        if saved.version == 1:
            prints, own = self._prints(outlet), self._plan.job.steps
            steps = [s for s in self._plan.guards.steps if s.component.protects or s in own]
            return (
                saved.protection != prints.version_1(s for s in steps if s.component.protects),
                saved.key_check != prints.key_check(steps),
                saved.steps != prints.version_1(steps),
            )
        tables = self._comparisons(outlet).values()
        return (
            any(each.reprotected() for each in tables),
            any(each.has_other_keys() for each in tables),
            any(each.has_other_steps() for each in tables),
        )

    def raw_leftovers(self, outlet: Outlet) -> Iterator[str]:
        """After `Load.start`: describe the earlier rows that a new rule would not reach."""
        for table, comparison in self._comparisons(outlet).items():
            names = [each.name for each in comparison.reprotected() if each.protection]
            if names and (leftovers := outlet.load.leftovers(self._plan.chains[table].output)):
                fields = ", ".join(map(repr, filter(None, names))) or "some fields"
                yield f"earlier rows of {table} lack the new protection of {fields}: {leftovers}"

    def newly_protected_keys(self) -> set[str]:
        """Name the tables whose key may come from a field that has a new protecting rule."""
        chains = self._plan.chains
        return {
            table
            for outlet in self._saved
            for table, comparison in self._comparisons(outlet).items()
            for each in comparison.reprotected()
            if each.name in chains[table].input.key
            or chains[table].input.key != chains[table].output.key
        }

    def _prints(self, outlet: Outlet) -> Fingerprints:
        saved = self._saved[outlet]
        return Fingerprints(self._plan.job, saved.salt if saved and saved.salt else self._salt)

    def _old_records(self, outlet: Outlet) -> dict[str, TableRecord]:
        saved = self._saved[outlet]
        old = saved.tables if saved else {}
        if len(old) == len(self._plan.chains) == 1:  # a dated file names its table anew
            return dict(zip(self._plan.chains, old.values(), strict=True))
        return old

    def _record(self, outlet: Outlet, table: str, old: TableRecord | None) -> TableRecord:
        """Follow the fields again only once the guards have learnt more of them."""
        prints, chain = self._prints(outlet), self._plan.chains[table]
        if (prints.salt, table) not in self._recorders:
            recorder = Recorder(chain, prints, checks_keys=self._resumes)
            self._recorders[prints.salt, table] = recorder
        known = self._plan.guards.known_fields(table) if chain.input.open else None
        if (outlet, table) not in self._records or self._records[outlet, table][0] != known:
            record = self._recorders[prints.salt, table].record(known, old)
            self._records[outlet, table] = known, record
        return self._records[outlet, table][1]

    def _comparisons(self, outlet: Outlet) -> dict[str, Comparison]:
        return {
            table: Comparison(old, self._record(outlet, table, old))
            for table, old in self._old_records(outlet).items()
            if table in outlet.tables
        }

    def _tables(self, outlet: Outlet, *, is_committed: bool) -> dict[str, TableRecord]:
        tables = dict(self._old_records(outlet))
        if is_committed and self.start(outlet) is Start.RESET:
            # The rows of a table that is left out stay as they are, and it may come back.
            left_out = tables.keys() - outlet.tables
            tables = {table: TableRecord("", tables[table].fields) for table in left_out}
            self._records = {key: each for key, each in self._records.items() if key[0] != outlet}
        for table in sorted(outlet.tables):
            now = self._record(outlet, table, old := tables.get(table))
            if old and old != now:
                tables[table] = Comparison(old, now).merged(is_committed=is_committed)
            elif is_committed or self._has_no_records(outlet):
                tables[table] = now
        return tables

    def _has_no_records(self, outlet: Outlet) -> bool:
        saved = self._saved[outlet]
        return saved is None or saved.version == 1 or saved.start is not Start.RESUME

    def replacements(self, outlet: Outlet) -> frozenset[str]:
        """Name the tables that `reset --table` has marked."""
        saved = self._saved[outlet]
        return outlet.tables.intersection(saved.reset_tables if saved else ())

    def rereads(self, outlet: Outlet) -> frozenset[str]:
        """Name the tables to read whole, since an output lacks them or some of their columns."""
        reader = self._plan.reader
        if not reader.rereads or self._has_no_records(outlet):
            return self.replacements(outlet)
        compared = self._comparisons(outlet)
        return self.replacements(outlet) | {
            table
            for table in outlet.tables
            if table not in compared
            or not compared[table].old.steps
            or (
                compared[table].lacks_values()
                and (reader.yields_changes or outlet.load.merges(self._plan.chains[table].output))
            )
        }

    def secret(self, outlet: Outlet) -> bytes | None:
        return self._prints(outlet).secret(self._keyed_steps(outlet))

    def _keyed_steps(self, outlet: Outlet) -> Sequence[JobStep]:
        """A job that gains a second key keeps its secret, and so the digests in its position."""
        prints, saved, steps = self._prints(outlet), self._saved[outlet], self._plan.guards.steps
        if not (saved and saved.key_check):
            return steps
        choices = (steps, *([step] for step in steps))
        return next((each for each in choices if prints.key_check(each) == saved.key_check), steps)

    def position(self, outlet: Outlet) -> Any:
        saved = self._saved[outlet]
        return saved.position if saved and self._resumes else None

    def start(self, outlet: Outlet) -> Start:
        saved = self._saved[outlet]
        if saved and saved.start is not Start.FULL and self._resumes:
            return saved.start
        if saved and saved.start is Start.RESET:
            return Start.RESET
        return Start.FIRST if self._resumes else Start.FULL

    def draft(self, outlet: Outlet, position: Any, *, is_committed: bool) -> Checkpoint:
        """Make the checkpoint for a commit, or one that is stored with no row."""
        plan = self._plan
        checkpoint = Checkpoint(
            start=Start.FULL,
            saved_at=datetime.now(UTC),
            salt=self._prints(outlet).salt,
            tables=self._tables(outlet, is_committed=is_committed),
            memos=plan.guards.memos() if is_committed else self.memos,
        )
        if not self._resumes:
            return checkpoint
        return msgspec.structs.replace(
            checkpoint,
            start=Start.RESUME if is_committed else self.start(outlet),
            position=msgspec.json.decode(msgspec.json.encode(position)),
            source=plan.job.source.uses,
            directory=self._directory,
            reads=self._reads,
            key_check=self._prints(outlet).key_check(self._keyed_steps(outlet)),
            reset_tables=() if is_committed else tuple(sorted(self.replacements(outlet))),
            matched_rules=tuple(plan.rules.matched()),
        )

    def save(self, outlet: Outlet, checkpoint: Checkpoint, *, is_published: bool = False) -> None:
        """Store a checkpoint, unless a commit has done so or it says nothing new."""
        old, self._saved[outlet] = self._saved[outlet], checkpoint
        is_same = old and msgspec.structs.replace(old, saved_at=checkpoint.saved_at) == checkpoint
        # Storing it again is how an idle job learns that such an output has lost its data.
        if is_same and (is_published or not is_volatile(outlet)):
            return
        if not (is_published and outlet.load.checkpoints):
            # A full load must work in a read-only folder too.
            tolerated = () if self._resumes else (OSError,)
            with self._plan.diagnostics.at(outlet.part.place), suppress(*tolerated):
                home_of(self._plan, outlet).write(checkpoint.encode())
        if not is_same:
            note_commit(self._plan, outlet, checkpoint)

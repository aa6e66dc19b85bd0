"""One pass of a round: which logged changes and snapshots the outputs at one position need."""

from collections.abc import Collection, Iterator, Mapping
from typing import Final, NamedTuple

from rowmill import Batch, Demand
from rowmill_cdc import Reload, Share
from rowmill_cdc_postgres.catalog import Attribute, FollowedTable
from rowmill_cdc_postgres.pgoutput import LoggedColumn, Relation
from rowmill_cdc_postgres.position import LoadedTable, Position

# By oid, from narrow to wide: smallint, integer and bigint; varchar and text.
_WIDENINGS: Final = {(21, 23), (21, 20), (23, 20), (1043, 25)}
_VARCHAR: Final = 1043


class DecodingPlan(NamedTuple):
    """How a relation's changes are decoded."""

    table: FollowedTable
    whole: bool
    """Whether old rows must have all their columns."""
    only_removals: bool
    unreadable: frozenset[str]
    """The columns that were logged under another definition, or not at all."""
    completes_moves: bool
    """Whether an update that changes the key must have all its columns."""
    completes_updates: bool


class Pass:
    def __init__(
        self,
        since: Position | None,
        tables: Mapping[str, FollowedTable],
        current: Mapping[str, LoadedTable],
        demand: Demand,
    ) -> None:
        self.since = since
        self.lsn = since.lsn if since else 0
        self.saved = since.tables if since else {}
        self.reloads: dict[str, Reload] = {}
        self.new_parts: dict[str, frozenset[int]] = {}
        """The partitions to read, for each table of which only new partitions are read."""
        self.outdated: set[str] = set()
        """The tables whose changes are skipped, since the next round must read them again."""
        self._tables, self._current, self._demand = tables, current, demand
        self._owners = {part.oid: t for t in tables.values() for part in t.facts.parts}
        for name, now in current.items():
            self._plan_reload(name, self.saved.get(name), now)

    def _plan_reload(self, name: str, old: LoadedTable | None, now: LoadedTable) -> None:
        schema, demand = self._tables[name].schema, self._demand
        if old is None:
            self.reloads[name] = Reload.first(schema, demand)
        elif old.was_altered(now) or name in demand.reread:
            self.reloads[name] = Reload.again(schema, demand, old.layout, self._kept(name))
        elif added := now.files.keys() - old.files.keys():
            self.reloads[name], self.new_parts[name] = (
                Reload.first(schema, demand),
                frozenset(added),
            )

    def _kept(self, name: str) -> set[str] | None:
        old, now = self.saved[name], self._current[name]
        return None if old.lost_rows(now) else old.kept(now) - self._relabelled(name)

    def _relabelled(self, name: str) -> set[str]:
        """Name the columns whose enum or composite type changed.

        The log does not show when it did.
        """
        if (old := self.saved.get(name)) is None:
            return set()
        return {
            each.name
            for each in self._tables[name].facts.attributes
            if old.is_relabelled(each.label_versions)
        }

    def _misplaced(self, name: str, relation: Relation) -> set[str]:
        """Name the altered columns whose names may have belonged to other columns in this log
        entry."""
        altered = self.saved[name].altered_columns(self._current[name])
        stored = (each.name for each in self._tables[name].facts.attributes if not each.generated)
        pairs = zip(stored, relation.columns, strict=False)
        return altered - {column for column, sent in pairs if column == sent.name}

    def possible_owners(self, part: int) -> list[FollowedTable]:
        """A relation that the plan does not know may be a new partition."""
        if part in self._owners:
            return [self._owners[part]]
        return [table for table in self._tables.values() if table.is_partitioned]

    def treatment(self, relation: Relation) -> DecodingPlan | None:
        """Say how to decode a relation's changes.

        None skips them, since a snapshot will replace them.
        """
        table, demand = self._owners.get(relation.oid), self._demand
        if table is None or (name := table.schema.table) in self.outdated:
            return None
        reload, key = self._reload_of(name, relation.oid), table.schema.key
        whole = name in demand.full_images or not key or table.generates_from_whole_rows
        sent = {column.name: column for column in relation.columns}
        unreadable = {n for n, each in table.logged.items() if not _fits(sent.get(n), each)}
        unreadable |= self._relabelled(name) & table.logged.keys()
        if not reload:
            unreadable |= self._misplaced(name, relation) & table.logged.keys()
        has_key = all(k in table.generated or (k in sent and sent[k].is_identity) for k in key)
        is_usable = has_key and (relation.has_old_rows or not whole)
        share = Share.ALL
        if reload and is_usable:
            share = reload.share(unreadable)
            is_usable = share is not Share.REMOVALS or sent.keys() >= set(key)
        if not is_usable or (unreadable and (not reload or name in self.new_parts)):
            self._lose_rows(name)
            return None
        if share is Share.NONE:
            return None
        return DecodingPlan(
            table,
            whole,
            only_removals=share is Share.REMOVALS,
            unreadable=frozenset(unreadable),
            completes_moves=demand.repeats,
            completes_updates=name in demand.whole_updates,
        )

    def _reload_of(self, name: str, part: int) -> Reload | None:
        return self.reloads.get(name) if part in self.new_parts.get(name, [part]) else None

    def _lose_rows(self, name: str) -> None:
        if name in self.reloads and name not in self.new_parts:
            self.reloads[name].lose_rows()
        else:
            self.outdated.add(name)

    def truncations(self, oids: Collection[int]) -> Iterator[Batch]:
        for name, table in self._tables.items():
            emptied = [part.oid in oids for part in table.facts.parts]
            if any(emptied) and not all(emptied):  # the log does not say which rows went
                self._lose_rows(name)
            elif any(emptied) and name not in self.outdated:
                yield Batch.truncation(table.schema)


def _fits(sent: LoggedColumn | None, now: Attribute) -> bool:
    """Say whether a column, as it was logged, holds only values of its present type."""
    if sent is None:
        return False
    if sent.type == now.type == _VARCHAR:
        return now.modifier < 0 or 0 <= sent.modifier <= now.modifier
    is_same = (sent.type, sent.modifier) == (now.type, now.modifier)
    return is_same or (sent.type, now.type) in _WIDENINGS

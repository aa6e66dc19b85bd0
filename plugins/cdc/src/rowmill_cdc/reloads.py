"""Reading a table whole: a pass replays the log up to a snapshot, and then reads from that.

A table that the outputs have is replaced: a truncation comes before its rows. The log up to the
snapshot still counts, for a change log's history and for keys that no truncation can find.
"""

from collections.abc import Collection, Iterator
from enum import Enum, auto

import attrs

from rowmill import Batch, Demand, Schema
from rowmill_cdc.layouts import Layout


class Share(Enum):
    """Which of a table's logged changes are delivered before the table is read again."""

    ALL = auto()
    REMOVALS = auto()
    """Deletes, and the old keys of rows that moved."""
    NONE = auto()


@attrs.define(eq=False)
class Reload:
    """The plan for reading one table from a snapshot, for the first time or again."""

    schema: Schema
    needs_old_rows: bool
    most: Share = Share.ALL
    replaces: bool = True
    unchanged: frozenset[str] = frozenset()
    """The columns in which every row that the outputs have will come again as it is."""
    added: frozenset[str] = frozenset()
    """New nullable columns. A log entry from before they were added is still valid without them."""
    note: str = ""

    @classmethod
    def first(cls, schema: Schema, demand: Demand) -> "Reload":
        """Plan a first read.

        An output without transactions may have rows from an unfinished snapshot, so it gets the
        logged deletes.
        """
        most = Share.REMOVALS if demand.repeats else Share.NONE
        return cls(schema, _needs_old_rows(schema, demand), most, replaces=False)

    @classmethod
    def again(
        cls, schema: Schema, demand: Demand, old: Layout, kept: Collection[str] | None
    ) -> "Reload":
        """Plan a repeated read.

        `kept` names the columns that were not rewritten, and is None if rows may have been deleted
        with no log entry.
        """
        now = Layout.of(schema)
        reasons = ", ".join(old.changes(now))
        reload = cls(schema, _needs_old_rows(schema, demand))
        reload.unchanged = old.alike(now).intersection(kept or ())
        before = dict(old.columns).keys()
        if before <= schema.by_name.keys():  # otherwise a new name may be an old column's
            reload.added = frozenset(f.name for f in schema.fields if f.nullable) - before
        if kept is None or old.key != now.key or not old.alike(now) >= set(now.key):
            reload.lose_rows()
            reasons = reasons or "the log lacks some of its changes"
        elif not reasons and schema.table in demand.reread:
            reload.most = Share.REMOVALS  # so that the job gets past a change that stops it
            reasons = "the job asked for it"
        reload.note = f"{schema.table} was read again, since {reasons or 'its definition changed'}"
        return reload

    def lose_rows(self) -> None:
        """Record that rows were deleted or changed their keys, and that the log does not say
        which."""
        self.replaces |= self.most is not Share.NONE
        self.most, self.unchanged = Share.NONE, frozenset()

    def share(self, unreadable: Collection[str]) -> Share:
        """Decide which of the next log entries to deliver, given the columns that cannot be
        decoded."""
        key = frozenset(self.schema.key)
        fits = self.added.issuperset(unreadable)
        if not (key.isdisjoint(unreadable) and (key or fits)):
            self.lose_rows()
        if self.most is Share.NONE:
            return Share.NONE
        if fits and (self.most is Share.ALL or self.needs_old_rows):
            if not self.replaces:
                # A migration may have changed these rows since, so the snapshot must replace them.
                # No migration is known, so the log removes the keys that a truncation cannot find.
                self.replaces, self.unchanged = True, frozenset(self.schema.names)
            return Share.ALL
        # A later update could leave out a large value, of a row that the outputs lack.
        self.most, self.unchanged = Share.REMOVALS, self.unchanged & key
        self.replaces |= self.needs_old_rows
        return Share.REMOVALS

    def truncation(self) -> Iterator[Batch]:
        if self.replaces:
            yield Batch.truncation(self.schema, self.unchanged)


def _needs_old_rows(schema: Schema, demand: Demand) -> bool:
    return schema.table in demand.full_images or not schema.key

"""One table's part of the keyspace: which keys and fields are its own, and which are current."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Set
from enum import Enum, auto

import attrs
import polars as pl

from rowmill import Context, JobError, Schema
from rowmill_redis.claims import Claim
from rowmill_redis.layouts import Path
from rowmill_redis.table import Table


class Stale(Enum):
    """What becomes of a key whose row does not come again when the table is read whole."""

    SWEPT = auto()
    REPORTED = auto()
    """It looks like the job's, but the job may not remove it, so the run stops."""
    SUSPECTED = auto()
    """It may as well be someone else's. The run stops, unless the user has asked for a reset."""
    KEPT = auto()
    """It is history."""


class Mirror:
    def __init__(self, table: Table, schema: Schema, context: Context) -> None:
        options, shape = table.options, table.shape()
        self._replaces = options.mode == "replace"
        if self._replaces and not shape.prefix:
            raise JobError(
                f"'mode: replace' must find the keys of {schema.table}, so they need a fixed "
                "start; use the default key, or a template such as user:{id}"
            )
        self.schema = schema
        self.key_fields = table.key_fields()
        self._may_sweep = self._replaces or (context.brings_changes and table.has_default_key)
        follows = context.resumes and context.brings_changes
        self.planned = self.claim = Claim(
            job=context.job,
            directory=str(context.directory.resolve()),
            table=schema.table,
            kind=options.kind,
            member=options.nest.member if options.nest else None,
            merges=options.has_fields and table.layout.merges,
            sweeps=self._replaces or (follows and self._may_sweep and options.kind != "stream"),
            shapes=(shape,),
            fields=table.declared_paths(),
        )
        identity = options.describe(options.kind, options.key, self.claim.member)
        self.name = f"claim/{context.job}/{schema.table}/{_digest(identity)}"
        self.is_recorded = options.kind != "stream" and (
            follows or self._replaces or self.claim.merges
        )
        self.is_open = options.has_fields and not self.claim.fields
        self._trusts_schema = context.resumes and schema.source_columns is not None
        self._maps = bool(options.targets)
        self.saved: Claim | None = None
        self.knows_fields = True
        """Whether it can tell the fields that it has merged into keys from other writers'."""
        self.met: set[Path] = set()
        """The fields that rows have had, where the schema fixes none."""
        self._twins_fields: frozenset[Path] = frozenset()
        self._partners: list[frozenset[Path]] = []
        self.rivals: list[Claim] = []
        self.is_replaced = False
        """Whether the round brings all of the table's rows."""
        self.is_excused = False
        """Whether no stale key can be there, or the user has accepted that some may be."""
        self.marks: list[pl.Series] | None = None
        """Digests of the places written since then, if there are older keys to tell from them."""

    def learn(
        self, saved: Mapping[str, Claim], planned: Iterable["Mirror"], *, is_reset: bool
    ) -> None:
        """Take in what Redis has on record, and the job's other tables on the same server."""
        others = [each for each in planned if each is not self]
        twins = [each.planned.fields for each in others if each.name == self.name]
        self._twins_fields = frozenset().union(*twins)
        self.saved, mine = saved.get(self.name), self.planned
        shapes, fields = mine.shapes, mine.fields | self._twins_fields
        if self.saved:
            shapes, fields = (*shapes, *self.saved.shapes), fields | self.saved.fields
        self.knows_fields = bool(self.saved) or not mine.merges
        if is_reset and not self.knows_fields and self.schema.source_columns and not self._maps:
            fields |= {(name,) for name in self.schema.source_columns}  # any may have been written
            self.knows_fields = True
        self.claim = attrs.evolve(mine, shapes=tuple(dict.fromkeys(shapes)), fields=fields)
        claims = {each.name: each.planned for each in others}
        claims |= {name: claim for name, claim in saved.items() if name not in claims}
        claims.pop(self.name, None)
        self.rivals = [each for each in claims.values() if self.claim.rivals(each)]
        joining = (c for c in claims.values() if (c.merges or mine.merges) and mine.may_join(c))
        self._partners = [*twins, *(claim.fields for claim in joining)]

    @property
    def stale(self) -> Stale:
        if self.claim.kind == "stream":
            return Stale.KEPT
        if self.rivals or not self.claim.shapes[0].prefix:
            return Stale.SUSPECTED
        return Stale.SWEPT if self._may_sweep else Stale.REPORTED

    def mark(self, names: Iterable[bytes]) -> None:
        self.is_excused = False
        if self.marks is not None:
            if not isinstance(names, pl.Series):
                names = pl.Series(values=list(names), dtype=pl.Binary)
            self.marks.append(names.hash())

    def settled(self) -> Claim:
        """Return the claim as it stands once the round is complete."""
        if not self.is_replaced:
            return attrs.evolve(self.claim, fields=self.claim.fields | self.met)
        fields = self.planned.fields | self._twins_fields | self.met
        return attrs.evolve(self.planned, fields=fields)

    @property
    def fields(self) -> frozenset[Path]:
        """Every field that this table's rows have had."""
        return (self.claim.fields - self._twins_fields) | self.planned.fields | self.met

    @property
    def known_fields(self) -> frozenset[Path]:
        return self.fields.union(*self._partners)

    @property
    def is_joined(self) -> bool:
        """Whether a key may hold fields that are not this table's to remove."""
        return self.claim.merges or bool(self._partners)

    @property
    def sheds_fields(self) -> bool:
        """Whether a merge would leave fields in a key that its row has lost."""
        if not (self.claim.merges and (self.is_replaced or self._trusts_schema)):
            return False
        return bool(self.claim.fields - self._twins_fields - self.planned.fields)

    def resembles(self, present: Set[Path]) -> bool:
        """Say whether a key with these fields may hold a row that the table gave earlier."""
        columns = {(name,) for name in self.schema.source_columns or ()}
        return present >= self.planned.fields or (
            bool(present) and present <= self.fields | columns
        )

    def own(self, present: Set[Path], children: Collection[str]) -> set[Path]:
        """Pick those of a key's fields that would not be there without this table's row."""
        foreign = set(present - self.fields)
        kept: set[Path] = {(name,) for name in children}
        kept = kept.union(*(fields for fields in self._partners if not foreign.isdisjoint(fields)))
        if self.claim.merges and foreign - kept:  # their unknown writer may store the key too
            kept |= foreign | {(name,) for name in self.claim.shapes[0].fields or ()}
        return set(present - kept)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]

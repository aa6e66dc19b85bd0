"""Which keys and fields in Redis belong to one table, and which of them are stale."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Set
from enum import Enum, auto

import attrs
import polars as pl

from rowmill import Context, JobError, Schema
from rowmill.toolkit import FieldPath
from rowmill_redis.bound_table import BoundTable
from rowmill_redis.claims import Claim


class Stale(Enum):
    """What becomes of a key whose row does not come again when the table is read whole."""

    SWEPT = auto()
    REPORTED = auto()
    """The key looks like the job's, but the job may not remove it, so the run stops."""
    SUSPECTED = auto()
    """The key may belong to someone else. The run stops, unless it follows a reset."""
    KEPT = auto()
    """The key is a stream, whose entries are never removed."""


class Mirror:
    def __init__(self, table: BoundTable, schema: Schema, context: Context) -> None:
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
        """Whether the fields that this table merged into keys can be told from other writers'."""
        self.seen_fields: set[FieldPath] = set()
        """The fields seen in rows so far, if the schema has no fixed columns."""
        self._sibling_fields: frozenset[FieldPath] = frozenset()
        self._partners: list[frozenset[FieldPath]] = []
        self.conflicts: list[Claim] = []
        self.is_replaced = False
        """Whether the round brings all of the table's rows."""
        self.skips_stale_check = False
        """Whether no stale key can be there, or the user has accepted that some may be."""
        self.marks: list[pl.Series] | None = None
        """Digests of the places written in this reload. None if Redis had no older keys."""

    def learn(
        self, saved: Mapping[str, Claim], planned: Iterable["Mirror"], *, is_reset: bool
    ) -> None:
        """Compare this table's claim with the saved claims and with the job's other tables."""
        others = [each for each in planned if each is not self]
        siblings = [each.planned.fields for each in others if each.name == self.name]
        self._sibling_fields = frozenset().union(*siblings)
        self.saved, mine = saved.get(self.name), self.planned
        shapes, fields = mine.shapes, mine.fields | self._sibling_fields
        if self.saved:
            shapes, fields = (*shapes, *self.saved.shapes), fields | self.saved.fields
        self.knows_fields = bool(self.saved) or not mine.merges
        if is_reset and not self.knows_fields and self.schema.source_columns and not self._maps:
            # An earlier run may have written any of the source's columns.
            fields |= {(name,) for name in self.schema.source_columns}
            self.knows_fields = True
        self.claim = attrs.evolve(mine, shapes=tuple(dict.fromkeys(shapes)), fields=fields)
        claims = {each.name: each.planned for each in others}
        claims |= {name: claim for name, claim in saved.items() if name not in claims}
        claims.pop(self.name, None)
        self.conflicts = [each for each in claims.values() if self.claim.conflicts(each)]
        joining = (c for c in claims.values() if (c.merges or mine.merges) and mine.may_join(c))
        self._partners = [*siblings, *(claim.fields for claim in joining)]

    @property
    def stale(self) -> Stale:
        if self.claim.kind == "stream":
            return Stale.KEPT
        if self.conflicts or not self.claim.shapes[0].prefix:
            return Stale.SUSPECTED
        return Stale.SWEPT if self._may_sweep else Stale.REPORTED

    def mark(self, names: Iterable[bytes]) -> None:
        self.skips_stale_check = False
        if self.marks is not None:
            if not isinstance(names, pl.Series):
                names = pl.Series(values=list(names), dtype=pl.Binary)
            self.marks.append(names.hash())

    def settled(self) -> Claim:
        """Return the claim as it stands once the round is complete."""
        if not self.is_replaced:
            return attrs.evolve(self.claim, fields=self.claim.fields | self.seen_fields)
        fields = self.planned.fields | self._sibling_fields | self.seen_fields
        return attrs.evolve(self.planned, fields=fields)

    @property
    def fields(self) -> frozenset[FieldPath]:
        """Every field that this table's rows have had."""
        return (self.claim.fields - self._sibling_fields) | self.planned.fields | self.seen_fields

    @property
    def known_fields(self) -> frozenset[FieldPath]:
        return self.fields.union(*self._partners)

    @property
    def is_joined(self) -> bool:
        """Whether a key may hold fields that are not this table's to remove."""
        return self.claim.merges or bool(self._partners)

    @property
    def has_obsolete_fields(self) -> bool:
        """Whether a merge would leave fields in a key that its row has lost."""
        if not (self.claim.merges and (self.is_replaced or self._trusts_schema)):
            return False
        return bool(self.claim.fields - self._sibling_fields - self.planned.fields)

    def resembles(self, present: Set[FieldPath]) -> bool:
        """Say whether a key with these fields may hold a row that the table gave earlier."""
        columns = {(name,) for name in self.schema.source_columns or ()}
        return present >= self.planned.fields or (
            bool(present) and present <= self.fields | columns
        )

    def own(self, present: Set[FieldPath], children: Collection[str]) -> set[FieldPath]:
        """Return the fields of a key that only this table's row accounts for."""
        foreign = set(present - self.fields)
        kept: set[FieldPath] = {(name,) for name in children}
        kept = kept.union(*(fields for fields in self._partners if not foreign.isdisjoint(fields)))
        if self.claim.merges and foreign - kept:
            # An unknown writer shares the key, and may store the key fields too.
            kept |= foreign | {(name,) for name in self.claim.shapes[0].fields or ()}
        return set(present - kept)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]

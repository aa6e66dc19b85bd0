"""The `lookup` step."""

import polars as pl

from rowmill import Batch, Context, Schema, Source, Step, component, option
from rowmill_lookup.join import Join, JoinStep
from rowmill_lookup.reference import InMemoryTable, Reference, keys_of


@component
class Lookup(Join):
    """Bring fields from the row of a reference table that has the same key."""

    field: tuple[str, ...] = option("The field of the row to look up, or several.")
    reference: Source = option("The table to look in: any source.")
    match_on: tuple[str, ...] = option(
        "The reference's key. By default it has the same names as 'field'.", default=()
    )
    bring: tuple[str, ...] | None = option(
        "The reference's fields to add. By default all but its key.", default=None
    )

    def __attrs_post_init__(self) -> None:
        if not self.field or len(self.match_on) not in (0, len(self.field)):
            raise ValueError("'field' and 'match_on' must name as many fields, and at least one")

    def bind(self, schema: Schema, context: Context) -> Step:
        table = InMemoryTable.read(self.reference, "the reference", context)
        reference = Reference(table, self.match_on or self.field, self.bring)
        return _LookupStep(self, reference, self.field, (), schema, context)


class _LookupStep(JoinStep):
    def match_rows(self, batch: Batch) -> tuple[pl.Series, list[pl.Series]]:
        found = map(self._reference.rows.get, keys_of(batch, self.compared))
        return pl.Series(values=list(found), dtype=pl.UInt32), []

"""Ways to find the remembered rows in a table whose columns, or whose job's keys, have changed."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import attrs
import polars as pl

from rowmill import Batch, Schema, Type
from rowmill_sql.incremental.digests import RowDigests, digests_of
from rowmill_sql.incremental.position import TablePosition
from rowmill_sql.incremental.row_summary import RowSummary, cells, combined, form_of, identities


@attrs.frozen
class Comparison:
    digests: Callable[[Batch], pl.Series]
    seen: RowDigests
    """What `digests` gave for the remembered rows."""
    proof: Callable[[int], int] = lambda _compared: 0
    """How many remembered rows must match, to show that the digests are still comparable."""
    caveat: str | None = None

    def missing(self, digests: pl.Series, whole: pl.Series) -> Counter[int] | None:
        """Count the rows that were not delivered, by digest, or return None if it cannot tell.

        `whole` has digests of the same rows over all their present columns.
        """
        added = self.seen.additions(digests)
        if added is None or len(digests) - len(added) < self.proof(len(digests)):
            return None
        missing = Counter(added.to_list())
        rows = pl.DataFrame({"digest": digests, "whole": whole})
        groups = rows.filter(pl.col("digest").is_in(added.implode())).group_by("digest")
        unlike = groups.agg(pl.len(), pl.col("whole").n_unique()).filter(pl.col("whole") > 1)
        # Of rows that differ only in what is not compared, any might be the delivered one.
        return None if any(n > missing[each] for each, n, _ in unlike.iter_rows()) else missing


@attrs.frozen(slots=False)
class Migration:
    """How a table's columns and the job's keys have changed since a position was saved."""

    since: TablePosition
    schema: Schema
    cursor: str
    secret: bytes | None
    """The secret that the position was made with: empty if there was none, and None if it is
    lost."""

    @property
    def change(self) -> str | None:
        """Say why the rows' digests may differ from the remembered ones, if they may."""
        table = self.schema.table
        for name in self.since.digested:
            if name not in self.schema.by_name:
                return f"{table} has lost its column {name!r}"
            if not self._is_unchanged(name):
                return f"the column {name!r} of {table} has another type"
        return "the job's keys have changed" if self.secret is None else None

    def by_whole_rows(self) -> Comparison | None:
        """Compare whole rows.

        After a migration, that is trusted only if every remembered row matches.
        """
        names, seen = self._successors(), self.since.seen
        if self.secret is None or not names.keys() >= set(self.since.digested):
            return None
        present = [names[name] for name in self.since.digested]
        digests = partial(digests_of, names=present, secret=self.secret)
        needed = seen.rows if self.change else 0
        return Comparison(digests, seen, lambda _compared: needed)

    def by_summary(self) -> Comparison | None:
        """Compare the cursor, the key, and the other columns that are as they were."""
        if (outline := self.since.outline) is None:
            return None
        names, secret = self._successors(), self.secret or b""
        usable = [
            name
            for name in outline.cells or outline.identity
            if (name in outline.identity and name in names) or self._is_unchanged(name)
            if name in outline.public or self.secret is not None
        ]
        present, proof = [names[name] for name in usable], partial(self._proof, outline, names)
        caveat = "so a row whose cursor stayed the same was compared by its cursor and key alone"
        if outline.identities is None:
            seen = outline.by_columns(usable, secret, self.since.seen)
            return Comparison(
                lambda batch: combined(cells(batch, present)),
                seen,
                proof,
                caveat if self.secret is None else None,
            )
        if tuple(usable) != outline.identity:
            return None
        secret = b"" if outline.public == outline.identity else secret
        digests = partial(identities, names=present, secret=secret)
        return Comparison(digests, outline.identities, proof, caveat)

    def _proof(self, outline: RowSummary, names: Mapping[str, str], compared: int) -> int:
        """Return how many rows must match.

        A renamed or retyped cursor or key may have new values.
        """
        was_zoned = outline.forms[self.since.cursor].startswith(Type.TIMESTAMPTZ.value)
        if was_zoned != (self.schema.by_name[self.cursor].type is Type.TIMESTAMPTZ):
            return min(self.since.seen.rows, 1)  # the rows may have moved out of the window
        if all(self._is_unchanged(name) for name in outline.identity if name in names):
            return 0
        return min(self.since.seen.rows, compared, 1)

    def _is_unchanged(self, name: str) -> bool:
        field, outline = self.schema.by_name.get(name), self.since.outline
        return field is not None and (outline is None or outline.forms[name] == form_of(field))

    def _successors(self) -> dict[str, str]:
        """Map each earlier column to itself, or to a new column that may be it, renamed."""
        since, schema = self.since, self.schema
        names = {name: name for name in since.columns if name in schema.by_name}
        new = [name for name in schema.names if name not in names]
        key = since.outline.key if since.outline else ()
        pairs = [(since.cursor, self.cursor)]
        if len(key) == len(schema.key):
            pairs += zip(key, schema.key, strict=True)
        for old, name in pairs:
            if old not in names and name in new:
                names[old] = name
                new.remove(name)
        others = [name for name in since.columns if name not in names and name not in key]
        return names | dict(zip(others, new, strict=False))

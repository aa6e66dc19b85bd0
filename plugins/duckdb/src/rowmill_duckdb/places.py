"""Restoring each decimal's number of places, after SQL gave the whole column one scale."""

import attrs
import polars as pl

from rowmill_duckdb.exchange import decimal_places, plain


@attrs.define
class DecimalPlaces:
    """Maps the places that a number needs to the places that it was written with.

    For example, 2.50 needs one place and was written with two.
    """

    written: dict[int, int] = attrs.field(factory=dict)

    def observe(self, values: pl.Series) -> None:
        values = plain(values)
        pairs = pl.DataFrame({"needed": _needed(values), "written": decimal_places(values)})
        for needed, written in pairs.unique().iter_rows():
            self.written[needed] = max(written, self.written.get(needed, 0))

    def restore(self, values: pl.Series) -> pl.Series:
        """Cut the zeros that SQL has added, and never another digit."""
        places = decimal_places(values)
        kept = _needed(values).replace_strict(self.written, default=places, return_dtype=pl.UInt32)
        length = values.str.len_bytes() - places + kept.clip(upper_bound=places)
        return values.str.head(length).str.strip_suffix(".")


def _needed(values: pl.Series) -> pl.Series:
    return decimal_places(values.str.strip_chars_end("0"))

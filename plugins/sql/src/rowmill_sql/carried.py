"""Converting the text that databases print to the form in which a batch carries each type."""

import polars as pl

from rowmill import from_native


def times(texts: pl.Series) -> pl.Series:
    """Give a fraction of a second six digits, or none if it is zero."""
    points = texts.str.find(".", literal=True)
    first, last = points.min(), points.max()
    if not isinstance(first, int):
        return texts
    if first == last:  # the usual case, at a third of the cost
        padded = texts.str.pad_end(first + len(".000000"), "0").str.strip_suffix(".000000")
        return padded.zip_with(points.is_not_null(), texts)
    whole, fraction = texts.str.split_exact(".", 1).struct.unnest()
    return whole + ("." + fraction.str.pad_end(6, "0")).str.strip_suffix(".000000").fill_null("")


def timestamps(texts: pl.Series) -> pl.Series:
    joined = texts.str.replace(" ", "T", literal=True)
    return joined if (texts.str.len_bytes() <= len("2000-01-01 00:00:00")).all() else times(joined)


def utc_timestamps(texts: pl.Series) -> pl.Series:
    return timestamps(texts) + "Z"


def single_floats(values: pl.Series) -> pl.Series:
    return from_native(values.cast(pl.Float32)).values

"""Key builders bound to a table: from a batch to one text for each row."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from rowmill import (
    BadRowError,
    Batch,
    Field,
    Formula,
    JobError,
    Keys,
    Schema,
    Type,
    canonical_text,
    did_you_mean,
)


class Part(NamedTuple):
    """Fixed text, and the field whose value follows it."""

    text: str
    field: str | None


class JoinedKeys(Keys):
    """Joins fixed text and the canonical text of values.

    With `distinct`, a value that contains the separator after it is a bad row. Every other key can
    be split in only one way, so no two rows share one.
    """

    def __init__(
        self, schema: Schema, parts: Sequence[Part], *, escape: bool, distinct: bool
    ) -> None:
        self.reads = frozenset(part.field for part in parts if part.field is not None)
        if not schema.open and (missing := sorted(self.reads.difference(schema.names))):
            raise JobError(
                *(
                    f"the key needs {name!r}, which {schema.table} lacks after the steps"
                    + did_you_mean(name, schema.names)
                    for name in missing
                )
            )
        self._parts = parts
        self._escape = escape
        self._distinct = distinct and not escape
        start = rest = ""
        for text, name in parts:
            start, rest = (start, rest + re.escape(text)) if rest else (start + text, "")
            rest += "" if name is None else self._pattern(schema.certain(name))
        self.outline = start, rest

    def _pattern(self, field: Field | None) -> str:
        if field and field.type is Type.INTEGER:
            return r"-?\d+"
        if self._escape or (field and field.type is Type.UUID):
            return "[^:]*"
        if field is None or field.type in (Type.TEXT, Type.JSON):
            return ".*"
        return r"[^:]*(?::\d\d[^:]*)*"  # only a time has colons

    def build(self, batch: Batch) -> pl.Series:
        pieces: list[pl.Expr | pl.Series] = []
        endings = [*(part.text for part in self._parts[1:]), ""]
        for part, ending in zip(self._parts, endings, strict=True):
            pieces.append(pl.repeat(part.text, len(batch), dtype=pl.String))
            if part.field is not None:
                pieces.append(self._text(batch, part.field, ending))
        return pl.select(key=pl.concat_str(pieces)).to_series()

    def _text(self, batch: Batch, name: str, ending: str) -> pl.Series:
        column = batch.column(name)
        text = canonical_text(column.values, column.field)
        if text.has_nulls():
            raise BadRowError(
                f"the key field {name!r} is null or absent; filter such rows out, or fill it in"
            )
        if self._escape:
            return text.str.replace_many(["%", ":"], ["%25", "%3A"])
        is_checked = self._distinct and ending and column.field.type is not Type.INTEGER
        if is_checked and (text + ending[:-1]).str.contains(ending, literal=True).any():
            raise BadRowError(
                f"the key field {name!r} holds the next key field's name after a colon, so another "
                "row could get the same key; use key: {uses: primary_key, with: {escape: true}}"
            )
        return text


class FormulaKeys(Keys):
    """Takes the canonical text of an expression's results."""

    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        self.reads = formula.reads
        self.volatile = formula.volatile

    def build(self, batch: Batch) -> pl.Series:
        column = self._formula.column(batch)
        if column.field.type is Type.JSON and column.values.str.contains(r"^\s*[\[{]").any():
            raise BadRowError("the key expression gave a list or an object; join it into text")
        keys = canonical_text(column.values, column.field)
        if keys.has_nulls() or (keys == "").any():
            raise BadRowError(
                "the key expression gave null or empty text; filter such rows out, or fill it in"
            )
        return keys.alias("key")

    def close(self) -> None:
        self._formula.close()

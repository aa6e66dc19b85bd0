"""The `umlaut` step."""

import re
from typing import Final

import attrs
import polars as pl

import rowmill
from rowmill import Context, Field, Schema, Step, Type, component, option

_DIAERESIS: Final = "\u0308"
_SPELLINGS: Final = {"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue"}
_SPELLINGS.update({pair[0] + _DIAERESIS: pair for pair in _SPELLINGS.values()}, ß="ss", ẞ="SS")
_UMLAUT: Final = re.compile("|".join(_SPELLINGS))


def spell_out(text: str) -> str:
    """Replace umlauts and sharp s. Within capitals the result is capitals: GRÖẞE to GROESSE."""

    def spelling(found: re.Match[str]) -> str:
        plain = _SPELLINGS[found[0]]
        before = text[max(found.start() - 2, 0) : found.start()].rstrip(_DIAERESIS)[-1:]
        after = text[found.end() : found.end() + 1]
        in_capitals = after.isupper() or (before.isupper() and not after.islower())
        return plain.upper() if plain[0].isupper() and in_capitals else plain

    return text if text.isascii() else _UMLAUT.sub(spelling, text)


@component
class Umlaut(rowmill.Transform):
    """Spell ä, ö, ü and ß in ASCII, in field names at any depth."""

    values: bool = option("Do the same in text values.", default=False)

    stateless = True

    def bind(self, schema: Schema, context: Context) -> Step:
        names = _Names().bind(schema, context)
        if not self.values:
            return names
        return _Both(names, context)


class _Names(rowmill.NameTransform):
    def rename(self, name: str) -> str:
        return spell_out(name)


@component
class _Values(rowmill.ValueTransform):
    changed: list[int] = attrs.field(factory=list)

    accepts = frozenset({Type.TEXT})

    def output(self, field: Field) -> Field:
        """Widen the field: each letter may become two, and overflow the source's type."""
        return attrs.evolve(field, source_type=None, length=field.length and 2 * field.length)

    def apply(self, values: pl.Series, field: Field) -> pl.Series:
        indexes = values.str.contains(_UMLAUT.pattern).arg_true()
        if indexes.is_empty():
            return values
        self.changed.append(len(indexes))
        return values.clone().scatter(indexes, [spell_out(text) for text in values.gather(indexes)])


class _Both(Step):
    fieldwise = True

    def __init__(self, names: Step, context: Context) -> None:
        self._names, self._context = names, context
        self._changed: list[int] = []
        # It gets its own context, or it would count every text that it looks at.
        self._values = _Values(fields=("*",), changed=self._changed).bind(names.schema, Context())
        self.schema = self._values.schema

    def apply(self, batch: rowmill.Batch) -> rowmill.Batch:
        self._changed.clear()
        result = self._values.apply(self._names.apply(batch))
        self._context.count("values", sum(self._changed))
        return result

    def follow(self, name: str) -> tuple[str, ...]:
        return self._names.follow(name)

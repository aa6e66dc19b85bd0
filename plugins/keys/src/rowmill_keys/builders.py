"""The key builders `primary_key`, `template` and `expression`."""

from functools import cached_property
from string import Formatter
from typing import Final

from rowmill import (
    Expression,
    JobError,
    KeyBuilder,
    Keys,
    Language,
    Schema,
    component,
    option,
)
from rowmill_keys.keys import FormulaKeys, JoinedKeys, Part

_TABLE: Final = "@table"
_ESCAPE: Final = "Write ':' in a value as %3A, and '%' as %25."


@component
class PrimaryKey(KeyBuilder):
    """Name a row table:column:value, with one more :column:value for each further key column."""

    fields: tuple[str, ...] = option("Use these fields in place of the table's key.", default=())
    prefix: str | None = option("Start with this in place of the table's name.", default=None)
    escape: bool = option(_ESCAPE, default=False)

    def bind(self, schema: Schema) -> Keys:
        names = self.fields or schema.key
        if not names:
            way_out = ", or leave the table out with the source's 'exclude'"
            raise JobError(
                f"{schema.table} has no key, or a step removed it; name the fields that identify "
                "a row, as in key: {uses: primary_key, with: {fields: [id]}}"
                + (way_out if schema.source_columns is not None else "")
            )
        start = schema.table if self.prefix is None else self.prefix
        parts = [Part(f"{'' if at else start}:{name}:", name) for at, name in enumerate(names)]
        keys = JoinedKeys(schema, parts, escape=self.escape, distinct=True)
        if self.prefix is None:  # other tables may share a prefix
            keys.shape = keys.outline
        return keys


@component
class Template(KeyBuilder):
    """Name a row by filling its values into a text."""

    template: str = option("Text with fields in braces, as in user:{id}. {@table} is the table.")
    escape: bool = option(_ESCAPE, default=False)

    def __attrs_post_init__(self) -> None:
        self._pieces  # noqa: B018 (so that a mistake shows at load)

    @cached_property
    def _pieces(self) -> list[tuple[str, str | None]]:
        try:
            pieces = list(Formatter().parse(self.template))
        except ValueError:
            raise JobError("the template has an unpaired brace; write {{ or }} for one") from None
        if not pieces:
            raise JobError("the template is empty")
        if any(name == "" or layout or conversion for _, name, layout, conversion in pieces):
            raise JobError("braces take a field's name alone; for more, use an 'expression' key")
        return [(text, name) for text, name, _, _ in pieces]

    def bind(self, schema: Schema) -> Keys:
        parts = [
            Part(text + schema.table, None) if name == _TABLE else Part(text, name)
            for text, name in self._pieces
        ]
        return JoinedKeys(schema, parts, escape=self.escape, distinct=False)


@component
class ExpressionKey(KeyBuilder):
    """Name a row by the result of an expression."""

    expression: str = option("The expression that gives the key.")
    language: Language = option("The expression's language.", default="jmespath")

    def __attrs_post_init__(self) -> None:
        self._compiled  # noqa: B018 (so that a mistake shows at load)

    @cached_property
    def _compiled(self) -> Expression:
        return self.language.compile(self.expression)

    def bind(self, schema: Schema) -> Keys:
        return FormulaKeys(self._compiled.bind(schema, for_key=True))

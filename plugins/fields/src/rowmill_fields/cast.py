"""The `cast` step."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from rowmill import (
    JSON_NULL,
    Batch,
    Context,
    Field,
    Row,
    Schema,
    Step,
    Transform,
    Type,
    component,
    option,
)
from rowmill.toolkit import ABSENT, Column, Match, get_path, parse_path, set_path
from rowmill_fields.conversion import Conversion, Target
from rowmill_fields.editing import Edit, Edits, entries, holding, rewrite


@component
class Cast(Transform):
    """Change the type of fields. A value that would be rounded, cut or lost is a bad row."""

    field: str | None = option("The field's name or path.", default=None)
    to: Target | None = option("The new type.", default=None)
    scale: int | None = option("For decimal: the number of places.", default=None)
    format: str | None = option("For dates and times: a layout such as %d.%m.%Y.", default=None)
    time_zone: str | None = option("The zone of timestamps that have none.", default=None)
    null_if: tuple[str, ...] = option("Texts that stand for null.", default=())
    fields: tuple[Conversion, ...] = option("Several fields, with these options each.", default=())

    stateless = True

    def __attrs_post_init__(self) -> None:
        for conversion in self._conversions:
            parse_path(conversion.field)

    @cached_property
    def _conversions(self) -> Sequence[Conversion]:
        return entries(
            Conversion,
            self.fields,
            field=self.field,
            to=self.to,
            scale=self.scale,
            format=self.format,
            time_zone=self.time_zone,
            null_if=self.null_if or None,
        )

    def bind(self, schema: Schema, context: Context) -> Step:
        return Edits.of(_Cast, self._conversions, schema, context)


class _Cast(Edit):
    fieldwise = True

    def __init__(self, conversion: Conversion, schema: Schema) -> None:
        super().__init__(schema, parse_path(conversion.field), is_rule=True)
        self._conversion = conversion
        old = schema.certain(self.path[0])
        nullable = not old or old.nullable or old.type is Type.JSON or bool(conversion.null_if)
        precision = None if conversion.scale is None else 38
        self._field = Field(
            self.path[0],
            Type(conversion.to),
            nullable=nullable,
            precision=precision,
            scale=conversion.scale,
        )
        is_plain = conversion == Conversion(field=conversion.field, to=conversion.to)
        self._stays = self.match is Match.FOUND and is_plain and old and old.type == conversion.to
        if self.match is not Match.ABSENT and not self._stays:
            self.schema = holding(schema, self.path, self._field)

    def apply(self, batch: Batch) -> Batch:
        if self._stays:
            return batch
        if batch.is_columnar and self.match is Match.FOUND:
            self.hits = len(batch)
            column = self._converted(batch.column(self.path[0]).to_python())
            return batch.with_column(self._field, column.values)
        return rewrite(batch, self.schema, self.path[:1], self._in_documents)

    def _converted(self, values: list[Any]) -> Column:
        convert = self._conversion.convert
        results = [None if v is None or v is JSON_NULL else convert(v) for v in values]
        return Column.from_python(self._field, results)

    def _in_documents(self, rows: list[Row]) -> list[Row]:
        found = {
            at: v for at, row in enumerate(rows) if (v := get_path(row, self.path)) is not ABSENT
        }
        self.hits = len(found)
        rows = rows.copy()
        for at, value in zip(found, self._converted(list(found.values())).to_python(), strict=True):
            rows[at] = set_path(rows[at], self.path, value)
        return rows

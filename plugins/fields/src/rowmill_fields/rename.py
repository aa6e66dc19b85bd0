"""The `rename_field` step."""

from collections.abc import Sequence
from functools import cached_property

import attrs

from rowmill import Batch, Context, Row, Schema, Step, Transform, component, option
from rowmill.toolkit import ABSENT, FieldPath, Match, get_path, parse_path, remove_path, set_path
from rowmill_fields.editing import Edit, Edits, entries, holding, lacking, project, rewrite


@component
class Renaming:
    from_field: str = option("The field's name or path.")
    to_field: str = option("Its new name or path.")


@component
class RenameField(Transform):
    """Rename fields, or move them into or out of objects. A field of the new name is replaced."""

    from_field: str | None = option("The field's name or path.", default=None)
    to_field: str | None = option("Its new name or path.", default=None)
    fields: tuple[Renaming, ...] = option("Several renamings, made in order.", default=())

    stateless = True

    def __attrs_post_init__(self) -> None:
        self._moves  # noqa: B018 (so that a mistake shows at load)

    @cached_property
    def _moves(self) -> Sequence[tuple[FieldPath, FieldPath]]:
        listed = entries(Renaming, self.fields, from_field=self.from_field, to_field=self.to_field)
        return [(parse_path(entry.from_field), parse_path(entry.to_field)) for entry in listed]

    def bind(self, schema: Schema, context: Context) -> Step:
        return Edits.of(_Rename, self._moves, schema, context)


class _Rename(Edit):
    def __init__(self, move: tuple[FieldPath, FieldPath], schema: Schema) -> None:
        source, self._target = move
        super().__init__(schema, source, is_rule=True)
        old, new = source[0], self._target[0]
        self._is_flat = len(source) == len(self._target) == 1
        self._stays = self.match is Match.ABSENT or source == self._target
        self.fieldwise = self._stays or self._is_flat or (old == new and len(source) > 1)
        self.writes = frozenset({old, new})
        self.reads = self.writes if len(self._target) > 1 else frozenset({old})
        if self._stays:
            return
        if len(source) > 1:
            result = holding(schema, self._target, None)
        elif schema.open and self._is_flat and old not in schema.by_name:
            result = lacking(schema, new)
        else:
            result = holding(lacking(schema, old), self._target, schema.by_name.get(old))
        key = [name for part in schema.key for name in self.follow(part)]
        self.schema = attrs.evolve(result, key=tuple(key) if len(key) == len(schema.key) else ())

    def follow(self, name: str) -> tuple[str, ...]:
        if self._stays:
            return (name,)
        if self.path == (name,):
            return self._target if self._is_flat else ()
        return () if self._target == (name,) else (name,)

    def apply(self, batch: Batch) -> Batch:
        if batch.is_columnar and self._is_flat:
            self.hits = len(batch)
            names = (self.path[0] if (n,) == self._target else n for n in self.schema.names)
            return project(batch, self.schema, names)
        if self._is_flat:
            return batch.with_documents(self.schema, self._renamed(batch.documents()))
        return rewrite(batch, self.schema, {self.path[0], self._target[0]}, self._moved)

    def _renamed(self, rows: list[Row]) -> list[Row]:
        [old], [new] = self.path, self._target
        renamed, self.hits = list(map(dict.copy, rows)), 0
        for row in renamed:
            if old in row:
                row[new] = row[old] if self._stays else row.pop(old)
                self.hits += 1
            elif self.match is Match.FOUND:
                # The change left the value out, so the target's old value must not pass for it.
                row.pop(new, None)
        return renamed

    def _moved(self, rows: list[Row]) -> list[Row]:
        moved, self.hits = [], 0
        for row in rows:
            if (value := get_path(row, self.path)) is not ABSENT:
                row = (
                    row
                    if self._stays
                    else set_path(remove_path(row, self.path), self._target, value)
                )
                self.hits += 1
            moved.append(row)
        return moved

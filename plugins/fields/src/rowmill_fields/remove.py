"""The `remove_field` step."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import attrs

from rowmill import Batch, Context, JobError, Row, Schema, Step, Transform, component, option
from rowmill.toolkit import FieldPath, fold_name, format_path, parse_path, remove_path
from rowmill_fields.editing import Edit, Edits, entries, lacking, project, rewrite


@component
class Removal:
    field: str = option("The field's exact name or path.")


@component
class RemoveField(Transform):
    """Remove fields by their exact names. `drop` also takes other spellings, and patterns."""

    field: str | None = option("The field's exact name or path.", default=None)
    fields: tuple[str | Removal, ...] = option("Several fields.", default=())

    protects = True
    stateless = True

    def __attrs_post_init__(self) -> None:
        self._paths  # noqa: B018 (so that a mistake shows at load)

    @cached_property
    def _paths(self) -> Sequence[FieldPath]:
        listed = [Removal(field=item) if isinstance(item, str) else item for item in self.fields]
        return [parse_path(entry.field) for entry in entries(Removal, listed, field=self.field)]

    def bind(self, schema: Schema, context: Context) -> Step:
        if problems := list(self._other_spellings(schema)):
            raise JobError(*problems)
        return Edits.of(_Remove, self._paths, schema, context)

    def _other_spellings(self, schema: Schema) -> Iterator[str]:
        """Describe fields that differ from a listed one only in spelling, and so would stay."""
        for path in self._paths:
            for name in schema.names:
                spelt = (name, *path[1:]) if fold_name(name) == fold_name(path[0]) else (name,)
                is_alike = fold_name(".".join(spelt)) == fold_name(".".join(path))
                if is_alike and spelt not in self._paths and (name,) not in self._paths:
                    yield (
                        f"{schema.table} has {format_path(spelt)!r}, which {format_path(path)!r} "
                        "would leave in place, since names must match exactly; "
                        "list it as it is spelt"
                    )


class _Remove(Edit):
    fieldwise = True

    def __init__(self, path: FieldPath, schema: Schema) -> None:
        super().__init__(schema, path, is_rule=True)
        if len(path) == 1:
            self.schema = lacking(schema, path[0])
            self.reads = frozenset()
            if copy := _stand_in(schema, path[0]):
                key = tuple(copy if name == path[0] else name for name in schema.key)
                self.schema = attrs.evolve(self.schema, key=key)
                # An old image that has only the key lacks the copy.
                self.fieldwise, self.reads = False, frozenset({copy})

    def follow(self, name: str) -> tuple[str, ...]:
        return () if self.path == (name,) else (name,)

    def apply(self, batch: Batch) -> Batch:
        if batch.is_columnar and len(self.path) == 1:
            self.hits = len(batch)
            return project(batch, self.schema, self.schema.names)
        return rewrite(batch, self.schema, self.path[:1], self._removed)

    def _removed(self, rows: list[Row]) -> list[Row]:
        rest = [remove_path(row, self.path) for row in rows]
        self.hits = sum(new is not old for new, old in zip(rest, rows, strict=True))
        return rest


def _stand_in(schema: Schema, name: str) -> str | None:
    """Return a copy of this key field, if add_field made one."""
    if name not in schema.key:
        return None
    copies = (f.name for f in schema.fields if f.copied_key_part == schema.key.index(name))
    return next((copy for copy in copies if copy not in schema.key), None)

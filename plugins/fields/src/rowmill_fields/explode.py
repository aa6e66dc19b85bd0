"""The `explode` step."""

import attrs

from rowmill import (
    JSON_NULL,
    BadRowError,
    Batch,
    Context,
    Field,
    JobError,
    Schema,
    Step,
    Transform,
    Type,
    component,
    option,
)
from rowmill.toolkit import ABSENT, Match, format_path, get_path, parse_path, set_path
from rowmill_fields.editing import holding, presence


@component
class Explode(Transform):
    """Make one row for each item of a list, with the item in the list's place."""

    field: str = option("The list's name or path.")
    position: str | None = option(
        "A new field for each item's position, from 1. It becomes part of the key.", default=None
    )
    keep_empty: bool = option(
        "Keep a row whose list is empty, null or absent, with null at position 0.", default=True
    )

    stateless = True

    def __attrs_post_init__(self) -> None:
        if parse_path(self.field)[0] == self.position:
            raise JobError("'position' needs a name of its own")

    def bind(self, schema: Schema, context: Context) -> Step:
        return _Explode(self, schema, context)


class _Explode(Step):
    def __init__(self, options: Explode, schema: Schema, context: Context) -> None:
        self._options = options
        self._context = context
        self._path = path = parse_path(options.field)
        self._match = presence(schema, path)
        self.rules = {format_path(path): self._match}
        self.reads = frozenset(path[:1])
        self.schema = schema
        if self._match is Match.ABSENT:
            self.fieldwise = True
            return
        if (field := schema.certain(path[0])) and field.type is not Type.JSON:
            raise JobError(
                f"{path[0]!r} is of type {field.type}, not a list; first cast it to json, or use "
                "split() in add_field"
            )
        result = holding(schema, path, None).opened()
        key: tuple[str, ...] = ()  # without a position, the old key no longer tells rows apart
        if name := options.position:
            if name in schema.by_name:
                raise JobError(f"{schema.table} has a field {name!r}; choose another 'position'")
            result = result.with_field(Field(name, Type.INTEGER, nullable=False))
            key = schema.key and (*schema.key, name)
        self.schema = attrs.evolve(result, key=key)

    def apply(self, batch: Batch) -> Batch:
        if self._match is Match.ABSENT:
            return batch
        path, name = self._path, self._options.position
        rows, origins, hits = [], [], 0
        for origin, row in enumerate(batch.documents()):
            items = get_path(row, path)
            hits += items is not ABSENT
            if items is ABSENT or items is None or items is JSON_NULL:
                exploded = [row]
            elif type(items) is list:
                exploded = [set_path(row, path, item) for item in items or [None]]
            else:
                raise BadRowError(f"{format_path(path)!r} is not a list")
            is_empty = items is ABSENT or not items
            if is_empty and not self._options.keep_empty:
                continue
            if name and name in row:
                raise BadRowError(f"the row has a field {name!r}; choose another 'position'")
            for position, new in enumerate(exploded, 0 if is_empty else 1):
                rows.append({**new, name: position} if name else new)
                origins.append(origin)
        if hits:
            self._context.count(format_path(path), hits)
        return batch.take(origins).with_documents(self.schema, rows)

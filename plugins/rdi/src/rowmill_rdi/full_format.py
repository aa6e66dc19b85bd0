"""`row_format: full`: rows and changes to RDI's records of a whole change, and back.

An update or a delete also sends a *shadow* through the steps: the same record with the old row as
`after`. It tells what the job once wrote for that row, and so which key to remove.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final

import attrs

from rowmill import (
    BadRowError,
    Batch,
    Context,
    Expression,
    Formula,
    KeyBuilder,
    Keys,
    Op,
    Row,
    Schema,
    Step,
    Transform,
)
from rowmill.toolkit import Mark
from rowmill_fields import RemoveField
from rowmill_rdi.output import DefaultKey
from rowmill_rdi.selection import bare_name

_OPCODES: Final = {Op.SNAPSHOT: "r", Op.INSERT: "c", Op.UPDATE: "u", Op.DELETE: "d"}
_OPS: Final = {opcode: op for op, opcode in _OPCODES.items()}
_SHADOW: Final = Mark(Op.BEFORE)


def _marks(batch: Batch) -> Sequence[Mark]:
    return batch.marks or [Mark(Op.SNAPSHOT)] * len(batch)


def _images(batch: Batch) -> list[tuple[int | None, int | None]]:
    """Return the indexes of each change's old image and of its own row."""
    pairs: dict[int, list[int | None]] = {}
    for index, (at, mark) in enumerate(zip(batch.positions.to_list(), _marks(batch), strict=True)):
        pairs.setdefault(at, [None, None])[mark.op is not Op.BEFORE] = index
    return [(old, own) for old, own in pairs.values()]


@attrs.frozen
class Wrap(Transform):
    has_schemas: bool
    removed: tuple[str, ...]
    """The columns that the job removes from `after`."""
    needs_key: bool
    """Whether an output has the default key."""

    def bind(self, schema: Schema, context: Context) -> Step:
        # The steps see an open schema, so what the columns alone can tell is checked here.
        rest = RemoveField(fields=self.removed).bind(schema, context) if self.removed else None
        if self.needs_key:
            DefaultKey().bind(rest.schema if rest else schema)
        return _Wrap(schema, self.has_schemas)


class _Wrap(Step):
    def __init__(self, schema: Schema, has_schemas: bool) -> None:
        self._key = schema.key
        self._place = {
            "db": schema.database if has_schemas else schema.namespace,
            "schema": schema.namespace if has_schemas else None,
            "table": bare_name(schema),
        }
        self.schema = attrs.evolve(schema, fields=(), key=(), open=True)

    def apply(self, batch: Batch) -> Batch:
        rows, marks = batch.documents(), batch.marks
        if marks is None:
            return batch.with_documents(self.schema, [self._record(r, None, r, "r") for r in rows])
        made: list[tuple[int, Row, Mark]] = []
        for old, own in _images(batch):
            assert own is not None
            row, mark = rows[own], marks[own]
            is_delete, opcode = mark.op is Op.DELETE, _OPCODES[mark.op]
            before = row if is_delete else None if old is None else rows[old]
            if before is not None:
                made.append((own, self._record(before, before, before, opcode), _SHADOW))
            made.append((own, self._record(row, before, None if is_delete else row, opcode), mark))
        return _remade(batch, self.schema, made)

    def _record(self, keyed: Row, before: Row | None, after: Row | None, opcode: str) -> Row:
        key = {name: keyed.get(name) for name in self._key} or None
        return {"key": key, "before": before, "after": after, "opcode": opcode, **self._place}


def _remade(batch: Batch, schema: Schema, made: Sequence[tuple[int, Row, Mark]]) -> Batch:
    result = batch.take([index for index, _, _ in made])
    result = result.with_documents(schema, [row for _, row, _ in made])
    marks = [mark for _, _, mark in made]
    is_plain = batch.marks is None and all(mark.op is Op.SNAPSHOT for mark in marks)
    return result if is_plain else result.with_marks(marks)


@attrs.frozen
class Unwrap(Transform):
    """Keeps only `after` and the outputs' computed fields, so that `before` is never written."""

    computed: Mapping[str, KeyBuilder | Expression]
    """Each output's key and lifetime, by the field that gets it."""

    def bind(self, schema: Schema, context: Context) -> Step:
        return _Unwrap(self.computed, schema, context)


class _Unwrap(Step):
    # Listing `after` would make the key count as volatile if any field in it is.
    reads = frozenset[str]()

    def __init__(
        self, computed: Mapping[str, KeyBuilder | Expression], schema: Schema, context: Context
    ) -> None:
        self._context = context
        self._input = schema.opened()
        self._bound: dict[str, Keys | Formula] = {}
        for name, each in computed.items():
            if isinstance(each, DefaultKey):
                keyed = Schema(schema.table, key=each.key_names.get(schema.table, ()), open=True)
                self._bound[name] = _RecordKeys(each.bind(keyed), keyed)
            else:
                self._bound[name] = each.bind(self._input)
        self.volatile = any(b.volatile for b in self._bound.values() if isinstance(b, Keys))
        self.schema = attrs.evolve(schema, fields=(), key=(), open=True)

    def apply(self, batch: Batch) -> Batch:
        is_plain = batch.marks is None and all(
            row.get("opcode") == "r" and type(row.get("after")) is dict for row in batch.documents()
        )
        chosen = batch if is_plain else _remade(batch, self._input, self._chosen(batch))
        context = attrs.evolve(self._context, on_bad_row=self._on_bad_row)
        parts = context.on_good_rows(chosen, self._results) if len(chosen) else []
        return Batch.concat(
            [p for _, p in parts] or [batch.head(0).with_documents(self.schema, [])]
        )

    def _on_bad_row(self, bad: Any) -> None:
        if _marks(bad.row)[0].op is not Op.BEFORE:
            # An old row that has no key was never written, so there is nothing to remove.
            self._context.on_bad_row(bad)

    def _chosen(self, batch: Batch) -> list[tuple[int, Row, Mark]]:
        """Return each record's operation from its `opcode`, which a step may have overwritten."""
        records = [row if "after" in row else {**row, "after": row} for row in batch.documents()]
        marks, chosen = _marks(batch), []
        for old, own in _images(batch):
            shadow = None if old is None else records[old]
            if old is not None and shadow and type(shadow["after"]) is dict:
                chosen.append((old, shadow, _SHADOW))
            else:
                shadow = None
            if own is None:
                continue
            record, opcode = records[own], records[own].get("opcode", _OPCODES[marks[own].op])
            after, op = record["after"], _OPS.get(opcode) if type(opcode) is str else None
            if op is Op.DELETE and marks[own].op is Op.DELETE and type(after) in (dict, type(None)):
                known = {name: value for name, value in (after or {}).items() if value is not None}
                record = {**record, "after": (chosen.pop()[1]["after"] if shadow else {}) | known}
            if op and type(record["after"]) is dict:
                chosen.append((own, record, Mark(op)))
            else:
                problem = "'after' is not an object" if op else "'opcode' is not r, c, u or d"
                self._context.reject(batch, own, BadRowError(f"after the steps, {problem}"))
        return chosen

    def _results(self, batch: Batch) -> Batch:
        rows = [{"after": record["after"]} for record in batch.documents()]
        living = [index for index, mark in enumerate(_marks(batch)) if not mark.op.is_old]
        for name, bound in self._bound.items():
            if isinstance(bound, Keys):
                results = list(enumerate(bound.build(batch).to_list()))
            else:
                values = bound.values(batch.take(living)) if living else []
                results = list(zip(living, values, strict=True))
            for index, value in results:
                rows[index][name] = value
        return batch.with_documents(self.schema, rows)

    def close(self) -> None:
        for bound in self._bound.values():
            bound.close()


class _RecordKeys(Keys):
    """Builds the default key from a record's `key`, or from the row that a `map` made."""

    def __init__(self, keys: Keys, keyed: Schema) -> None:
        self._keys = keys
        self._keyed = keyed

    def build(self, batch: Batch) -> Any:
        rows = [r["key"] if type(r.get("key")) is dict else r["after"] for r in batch.documents()]
        return self._keys.build(batch.with_documents(self._keyed, rows))

"""Sends old images and keys through the same steps as new rows, so steps can ignore changes."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import attrs

from rowmill.contracts import lineage
from rowmill.contracts.transform import Step
from rowmill.data.batch import Batch
from rowmill.data.changes import Mark, Op
from rowmill.data.json import encode_json
from rowmill.data.schema import Schema
from rowmill.errors import RunError


def needs_more_than_key(step: Step, schema: Schema) -> bool:
    """Say whether this step needs more than a row's key to compute its new key."""
    if (
        step.fieldwise
        or step.copies_key
        or not lineage.writes_any(step, (*schema.key, *step.schema.key))
    ):
        return False
    return step.writes is None or step.reads is None or not step.reads <= set(schema.key)


def keys_of(batch: Batch) -> Batch:
    """Reduce rows to their keys."""
    key = batch.schema.key
    if batch.is_columnar:
        values = {name: batch.column(name).to_python() for name in key}
        rows = [{name: values[name][at] for name in key} for at in range(len(batch))]
    else:
        rows = [{name: row[name] for name in key if name in row} for row in batch.documents()]
    return batch.with_documents(batch.schema, rows)


def with_old_keys(batch: Batch) -> Batch:
    """Add a key-only old image to each update that has none, in case a filter drops the new row."""
    bare = updates_without_old_image(batch)
    return merged([old_keys(batch.take(bare)), batch]) if bare else batch


def updates_without_old_image(batch: Batch) -> list[int]:
    """Find the updates that have no old image."""
    marks, positions = _marks(batch), batch.positions.to_list()
    imaged = {position for position, mark in zip(positions, marks, strict=True) if mark.op.is_old}
    return [
        i for i, mark in enumerate(marks) if mark.op is Op.UPDATE and positions[i] not in imaged
    ]


def old_keys(batch: Batch) -> Batch:
    """Reduce old images, and updates that kept their key, to old images of the key alone."""
    ops = (Op.DELETE if mark.op is Op.DELETE else Op.BEFORE for mark in _marks(batch))
    return keys_of(batch).with_marks([Mark(op, key_only=True) for op in ops])


def apply_to_changes(step: Step, apply: Callable[[Batch], Batch], batch: Batch) -> Batch:
    """Apply a step to changes. Key-only rows skip it unless it changes the key."""
    marks = _marks(batch)
    partial = [] if step.fieldwise else [i for i, mark in enumerate(marks) if mark.key_only]
    unchanged = {mark.unchanged for mark in marks} - {frozenset()}
    if (partial and needs_more_than_key(step, batch.schema)) or any(
        lineage.reads_any(step, fields) for fields in unchanged
    ):
        raise RunError(
            f"it needs whole rows, but the source sent part of a {batch.schema.table} row"
        )
    if partial:
        keys = keys_of(batch.take(partial))
        full = batch.take([index for index, mark in enumerate(marks) if not mark.key_only])
        passed = _keys_after(step, apply, keys)
        result = merged([passed, apply(full)] if len(full) else [passed])
    else:
        result = apply(batch)
    if len(result) and result.marks is None:
        raise RunError("it lost track of which rows are changes; derive its batch from the input")
    if not unchanged:
        return result
    renamed = {fields: lineage.carried(step, fields) for fields in unchanged}
    return result.with_marks(
        [
            attrs.evolve(mark, unchanged=renamed[mark.unchanged]) if mark.unchanged else mark
            for mark in _marks(result)
        ]
    )


def _keys_after(step: Step, apply: Callable[[Batch], Batch], keys: Batch) -> Batch:
    rows = keys.documents()
    if step.copies_key:
        names = dict(zip(keys.schema.key, step.schema.key, strict=True))
        rows = [{names[name]: value for name, value in row.items()} for row in rows]
    elif lineage.writes_any(step, (*keys.schema.key, *step.schema.key)):
        return keys_of(apply(keys))
    return keys.with_documents(step.schema, rows)


def settle(batch: Batch) -> Batch:
    """Turn an old image into a delete where no new row takes its key."""
    marks, positions = list(_marks(batch)), batch.positions.to_list()
    updated = {
        position for position, mark in zip(positions, marks, strict=True) if mark.op is Op.BEFORE
    }
    if not updated:
        return batch
    columns = [batch.column(name).to_python() for name in batch.schema.key]
    keys = [encode_json([values[i] for values in columns]) for i in range(len(batch))]
    taken = defaultdict(set)
    for position, mark, key in zip(positions, marks, keys, strict=True):
        if not mark.op.is_old and position in updated:
            taken[position].add(key)
    for index, mark in enumerate(marks):
        if mark.op is Op.BEFORE and keys[index] not in taken[positions[index]]:
            marks[index] = attrs.evolve(mark, op=Op.DELETE)
    useful = [i for i, mark in enumerate(marks) if not (mark.op is Op.BEFORE and mark.key_only)]
    return batch.with_marks(marks).take(useful)


def _marks(batch: Batch) -> Sequence[Mark]:
    return batch.marks or ()


def merged(parts: list[Batch]) -> Batch:
    """Join parts in the order of their changes, old images first."""
    batch = Batch.concat(parts)
    order = [
        (at, not mark.op.is_old) for at, mark in zip(batch.positions, _marks(batch), strict=True)
    ]
    return batch.take(sorted(range(len(batch)), key=order.__getitem__))


def rows_in(batch: Batch) -> int:
    """Count rows as the summary does: a change is one, however many images it has."""
    if not batch.marks:
        return len(batch)
    return 0 if batch.marks[0].op in (Op.PRESENT, Op.TRUNCATE) else batch.positions.n_unique()


def deletes_in(batch: Batch) -> int:
    """Count the changes that remove a row and put none in its place."""
    ops = [mark.op for mark in batch.marks or ()]
    if Op.DELETE not in ops:
        return 0
    staying = {at for at, op in zip(batch.positions, ops, strict=True) if op is not Op.DELETE}
    return batch.positions.n_unique() - len(staying)

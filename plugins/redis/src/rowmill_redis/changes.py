"""Turning a batch of changes into Redis actions, so that updates and deletes leave no old row."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any

import attrs

from rowmill import BadRowError, Batch, Context, Op
from rowmill.toolkit import Mark
from rowmill_redis.bound_table import Action, BoundTable
from rowmill_redis.layouts import Place, Stream
from rowmill_redis.values import comparable

Identity = tuple[bytes | None, ...]
"""A row's primary key, as the text that Redis would store."""

Finder = Callable[[Collection[Identity]], Mapping[Identity, list[Place] | None]]
"""Maps primary keys to their rows' places. None means that Redis may hold the row, place unknown.
"""


def actions_of(
    table: BoundTable, batch: Batch, context: Context, find: Finder | None
) -> list[Action]:
    """Reject a batch's bad rows, and return the actions for the others, in order."""
    if batch.marks is None:
        return _built(table, batch, context)
    batch = _completed(batch)
    marks, positions = batch.marks or (), batch.positions.to_list()
    if isinstance(table.layout, Stream):
        entries = [index for index, mark in enumerate(marks) if mark.op is not Op.BEFORE]
        return _built(table, batch.take(entries), context)
    imaged = {at for at, mark in zip(positions, marks, strict=True) if mark.op.is_old}
    images: list[Batch] = []
    if table.needs_more_than_key and any(mark.key_only for mark in marks):
        images += (batch.take([index]) for index, mark in enumerate(marks) if mark.key_only)
        batch = batch.take([index for index, mark in enumerate(marks) if not mark.key_only])
    removals: list[Action] = []

    def on_bad_row(bad: Any) -> None:
        [mark] = bad.row.marks
        if mark.op.is_old:
            removals.extend(_removal(table, bad.row))
            return
        context.on_bad_row(bad)
        if mark.op is Op.UPDATE and bad.row.positions[0] not in imaged:
            # The update has no old image, so the row kept its primary key.
            image = bad.row.with_marks([Mark(Op.BEFORE, key_only=True)])
            if table.needs_more_than_key:
                images.append(image)
            else:
                removals.extend(_removal(table, image))

    actions = _built(table, batch, attrs.evolve(context, on_bad_row=on_bad_row))
    if images and find:
        removals += _found(table, images, actions, context, find)
    if removals:
        order = {position: index for index, position in enumerate(positions)}
        actions = sorted(removals + actions, key=lambda action: order[action.position])
    return _settled(actions)


def _built(table: BoundTable, batch: Batch, context: Context) -> list[Action]:
    parts = context.on_good_rows(batch, table.actions) if len(batch) else []
    return [action for _, actions in parts for action in actions]


def _removal(table: BoundTable, image: Batch) -> list[Action]:
    """Return the actions that remove a row. If its fields give no key, it was never written."""
    with suppress(BadRowError):
        return table.actions(_reduced(image, table.key_fields() or image.schema.names))
    return []


def _reduced(row: Batch, names: Collection[str]) -> Batch:
    values = {name: row.column(name).to_python()[0] for name in names}
    return row.with_documents(row.schema, [values])


def _identity(table: BoundTable, row: Batch) -> Identity:
    key = table.schema.key
    with suppress(BadRowError, KeyError):
        [stored] = table.options.stored(_reduced(row, key)).documents()
        return tuple(comparable(stored[name], table.options.kind) for name in key)
    return ()


def _found(
    table: BoundTable, images: list[Batch], actions: list[Action], context: Context, find: Finder
) -> list[Action]:
    """Return the actions that remove rows whose old image has only the primary key.

    Each row is looked up in Redis, or among the earlier actions of this batch.
    """
    sought = [(image, _identity(table, image)) for image in images]
    places = dict(find({identity for _, identity in sought}))
    earlier = sorted(actions, key=attrgetter("position"), reverse=True)
    removals: list[Action] = []
    for image, identity in sorted(sought, key=lambda pair: pair[0].positions[0]):
        position = image.positions[0]
        while earlier and earlier[-1].position < position:
            action = earlier.pop()
            if own := _identity(table, action.batch.take([action.row])):
                places[own] = [] if action.removes else [action.place]
        if (found := places.get(identity, [])) is None:
            problem = (
                "only the old row's primary key is known, which neither gives its key in Redis nor "
                "finds it; have the source send whole old rows, then run 'rowmill reset'"
            )
            context.reject(image, 0, BadRowError(problem))
            continue
        places[identity] = []
        removals += (Action(image, 0, position, at, table.layout.remove(at), True) for at in found)
    return removals


def _completed(batch: Batch) -> Batch:
    """Fill in the values that an update left out from its old image, if that has every field."""
    marks = list(batch.marks or ())
    if not any(mark.unchanged for mark in marks):
        return batch
    rows, positions = list(batch.documents()), batch.positions.to_list()
    olds = {
        position: row
        for position, row, mark in zip(positions, rows, marks, strict=True)
        if mark.op.is_old and not mark.key_only
    }
    for index, mark in enumerate(marks):
        if mark.unchanged and (old := olds.get(positions[index])):
            known = {name: value for name, value in old.items() if name in mark.unchanged}
            rows[index] = rows[index] | known
            marks[index] = attrs.evolve(mark, unchanged=mark.unchanged.difference(known))
    return batch.with_documents(batch.schema, rows).with_marks(marks)


def _settled(actions: list[Action]) -> list[Action]:
    """Order each change's actions: write the new rows, then remove the old ones that remain."""
    if not any(action.removes for action in actions):
        return actions
    changes = defaultdict(list)
    for action in actions:
        changes[action.position].append(action)
    settled = []
    for change in changes.values():
        if len(change) > 1:
            new = [action for action in change if not action.removes]
            taken = {action.place for action in new}
            old = [action for action in change if action.removes and action.place not in taken]
            if len(old) == len(new) == 1 and new[0].omitted:
                new = [new[0]._replace(origin=old[0].place)]
            change = new + old
        settled += change
    return settled

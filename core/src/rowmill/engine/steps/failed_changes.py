"""What remains of a change when one of its images fails.

A fresh load would lack a rejected row, so a rejected update still removes the old one. An old
image is only there to find a row, so its key takes its place, and the change goes on.
"""

from collections.abc import Collection

import attrs

from rowmill.data.batch import Batch
from rowmill.data.changes import Op
from rowmill.engine.steps import changes


@attrs.frozen
class Failures:
    """The positions in one batch at which a step or a guard found fault."""

    rejected: Collection[int]
    old_images: Collection[int] = ()

    def passed(self, batch: Batch) -> Batch:
        """A change's new rows, like an exploded row's, are delivered whole or not at all."""
        if batch.marks is None:
            return batch.filter(~batch.positions.is_in(list(self.rejected)))
        return batch.take(
            [
                index
                for index, at in enumerate(batch.positions)
                if at not in (self.rejected if is_new(batch, index) else self.old_images)
            ]
        )

    def old_keys(self, batch: Batch) -> Batch:
        """Return the keys that must stand in for old images which failed, or were never sent."""
        if batch.marks is None or not batch.schema.key:
            return batch.head(0)
        positions = batch.positions.to_list()
        needed = [i for i in changes.bare_updates(batch) if positions[i] in self.rejected]
        needed += (
            index
            for index, mark in enumerate(batch.marks)
            if mark.op.is_old and not mark.key_only and positions[index] in self.old_images
        )
        return changes.old_keys(batch.take(needed))


def is_new(batch: Batch, index: int) -> bool:
    """Say whether a row is to be written, and is not just there to find one."""
    return not batch.marks or batch.marks[index].op not in (Op.BEFORE, Op.DELETE, Op.PRESENT)


def partial_updates(batch: Batch) -> set[int]:
    """Return the positions of the updates that count on their old row for some fields."""
    return {at for at, m in zip(batch.positions, batch.marks or (), strict=False) if m.unchanged}

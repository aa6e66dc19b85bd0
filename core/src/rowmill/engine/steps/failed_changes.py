"""What is left of a change when its old or new row fails.

A fresh load would not contain a rejected row, so a rejected update still deletes the old row. An
old image only identifies a row, so if it fails, its key is used instead.
"""

from collections.abc import Collection

import attrs

from rowmill.data.batch import Batch
from rowmill.data.changes import Op
from rowmill.engine.steps import changes


@attrs.frozen
class Failures:
    """The positions of the rows in one batch that a step or a guard refused."""

    rejected: Collection[int]
    old_images: Collection[int] = ()

    def passed(self, batch: Batch) -> Batch:
        """Return the other rows. All new rows made from one source row pass or fail together."""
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
        needed = [
            i for i in changes.updates_without_old_image(batch) if positions[i] in self.rejected
        ]
        needed += (
            index
            for index, mark in enumerate(batch.marks)
            if mark.op.is_old and not mark.key_only and positions[index] in self.old_images
        )
        return changes.old_keys(batch.take(needed))


def is_new(batch: Batch, index: int) -> bool:
    """Say whether a row is to be written, as opposed to identifying an existing row."""
    return not batch.marks or batch.marks[index].op not in (Op.BEFORE, Op.DELETE, Op.PRESENT)


def partial_updates(batch: Batch) -> set[int]:
    """Return the positions of the updates that omit unchanged fields."""
    return {at for at, m in zip(batch.positions, batch.marks or (), strict=False) if m.unchanged}

"""What a row of a change stream is: a new image, an old one, or a deleted one."""

from enum import StrEnum

import attrs

from rowmill.data.values import Row


class Op(StrEnum):
    """What a row asks of a destination."""

    SNAPSHOT = "snapshot"
    INSERT = "insert"
    UPDATE = "update"
    BEFORE = "before"
    """The old image of the update at the same position, for finding its old destination key."""
    DELETE = "delete"
    PRESENT = "present"
    """The row still exists and needs no writing. Such rows fill batches of their own."""
    TRUNCATE = "truncate"
    """At the commit, the table holds only the rows that come after this. A source sends it for a
    TRUNCATE, and before it reads a table again. It is a batch of its own, with one empty row."""

    @property
    def is_old(self) -> bool:
        return self in (Op.BEFORE, Op.DELETE)


@attrs.frozen
class Mark:
    """What travels beside one row of a batch of changes."""

    op: Op
    key_only: bool = False
    """The row holds its key and nothing else."""
    unchanged: frozenset[str] = frozenset()
    """Fields that the source did not send since they kept their value. Leave them alone.

    On a truncation: every earlier row comes again, with the same values in these fields.
    """


@attrs.frozen(kw_only=True)
class Change:
    """One event as a change source reports it. A delete has only `before`."""

    op: Op
    before: Row | None = attrs.field(default=None, repr=False)
    after: Row | None = attrs.field(default=None, repr=False)
    before_is_key_only: bool = False
    unchanged: frozenset[str] = frozenset()

    def images(self) -> list[tuple[Row, Mark]]:
        """Return the old image, then the new, each as an ordinary row."""
        images = []
        if self.before is not None:
            old = Op.DELETE if self.op is Op.DELETE else Op.BEFORE
            images.append((self.before, Mark(old, key_only=self.before_is_key_only)))
        if self.after is not None:
            images.append((self.after, Mark(self.op, unchanged=self.unchanged)))
        return images

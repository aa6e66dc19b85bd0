"""What a row of a change stream is: a new image, an old one, or a deleted one."""

from enum import StrEnum

import attrs

from rowmill.data.values import Row


class Op(StrEnum):
    """What a destination must do with a row."""

    SNAPSHOT = "snapshot"
    """The row comes from reading the whole table."""
    INSERT = "insert"
    """The row is new."""
    UPDATE = "update"
    """The row as it is after an update."""
    BEFORE = "before"
    """The old image of the update at the same position, for finding its old destination key."""
    DELETE = "delete"
    """The row was deleted. It may hold only its key."""
    PRESENT = "present"
    """The row still exists and needs no writing. Such rows fill batches of their own."""
    TRUNCATE = "truncate"
    """At the commit, the table holds only the rows that come after this. A source sends it for a
    TRUNCATE, and before it reads a table again. It is a batch of its own, with one empty row."""

    @property
    def is_old(self) -> bool:
        """Whether the row shows the state before a change."""
        return self in (Op.BEFORE, Op.DELETE)


@attrs.frozen
class Mark:
    """The operation of one row in a batch of changes, and which fields the row lacks."""

    op: Op
    key_only: bool = False
    """The row holds its key and nothing else."""
    unchanged: frozenset[str] = frozenset()
    """Fields that the source did not send since they kept their value. Leave them alone.

    On a truncation: every earlier row comes again, with the same values in these fields.
    """


@attrs.frozen(kw_only=True)
class Change:
    """One insert, update or delete, as a change source reports it.

    `before` is the old row and `after` the new one. A delete has only `before`. Set
    `before_is_key_only` if the old row holds nothing but its key. `unchanged` names the fields that
    the source left out of `after` because they kept their value.
    """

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

"""The base classes of mask methods, and helpers that several methods use."""

from typing import Final

from rowmill import BadRowError, Field, Schema, Type, ValueTransform, component, option
from rowmill.toolkit import Selector

DATES: Final = frozenset({Type.DATE, Type.TIMESTAMP, Type.TIMESTAMPTZ})
NUMBERS: Final = frozenset({Type.INTEGER, Type.FLOAT, Type.DECIMAL})


class FieldMismatchError(BadRowError):
    """Raised by a method's `output` when its results would not fit a field's type or length.

    For a known column this refuses the job. For a field inside a document, the row is a bad row.
    """

    def __init__(self, field: Field, reason: str) -> None:
        super().__init__(f"{field.name!r} {reason}")


@component
class Method(ValueTransform):
    """One way to mask. Declare its options with `rowmill.option`, and implement `apply`.

    A result must not depend on other rows, since workers may share a table. By default it must
    have the column's type and fit its length; override `output` to declare another.
    """

    protects = True

    def output(self, field: Field) -> Field:
        if field.type is Type.TEXT:  # the source's own type may be an enum or PostgreSQL's inet
            return Field(field.name, Type.TEXT, nullable=field.nullable, length=field.length)
        return field


@component
class KeyedMethod(Method):
    """A method whose results depend on the secret `key`. A job without a key is refused."""

    key: str = option("The secret key.", secret=True, env="ROWMILL_KEY")


def selected(schema: Schema, rules: tuple[str, ...], names: tuple[str, ...]) -> set[str]:
    """Return those of `names` that the rules select.

    For an open schema, add the matching rules too: in documents, `apply` gets a field that is
    named after its rule.
    """
    root = Selector(rules).root
    found = {name: root.child(name).rules for name in names if root.child(name).rules}
    return set(found).union(*found.values()) if schema.open else set(found)


def unique_groups(schema: Schema) -> list[tuple[str, ...]]:
    """Return the fields of the primary key and of each unique index."""
    return [schema.key, *(index.fields for index in schema.indexes if index.unique)]


def integer_bounds(field: Field) -> tuple[int, int]:
    low, high = field.details.get("bounds") or (-(2**63), 2**63 - 1)
    return low, high

"""Random tables, and a comparison that tells 1 from 1.0 and "1"."""

from datetime import UTC, timedelta
from decimal import Decimal

from hypothesis import strategies as st

from rowmill import Field, Schema, Type
from rowmill.toolkit import encode_json, own_row

NAMES = ["id", "email", "Email ", "Größe", "Maße", "^a$", "*", "doc", "a.b", ""]
names = st.sampled_from(NAMES)
texts = st.text(max_size=6) | st.sampled_from(["", "NULL", "Übung", "a\u0308", " X ", 'a"\\\n'])
decimals = st.builds(
    lambda digits, scale: Decimal(f"{digits}E-{scale}"), st.integers(), st.integers(1, 12)
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | decimals | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
VALUES = {
    Type.BOOLEAN: st.booleans(),
    Type.INTEGER: st.integers(-(2**63), 2**63 - 1),
    Type.FLOAT: st.floats(),
    Type.DECIMAL: decimals | st.just(Decimal("NaN")),
    Type.TEXT: texts,
    Type.BYTES: st.binary(max_size=4),
    Type.DATE: st.dates() | st.sampled_from(["infinity", "0000-00-00"]),
    Type.TIME: st.times() | st.sampled_from(["24:00:00", "-01:00:00"]),
    Type.TIMESTAMP: st.datetimes() | st.just("-infinity"),
    Type.TIMESTAMPTZ: st.datetimes(timezones=st.just(UTC)),
    Type.INTERVAL: st.timedeltas(timedelta(-9999), timedelta(9999)) | st.just("P1M"),
    Type.UUID: st.uuids(),
    Type.JSON: json_values,
}


@st.composite
def tables(draw):
    """A closed schema, and documents that fit it."""
    types = st.sampled_from([*Type, Type.JSON, Type.JSON, Type.TEXT])
    fields = draw(st.dictionaries(names, types, min_size=1, max_size=5))
    row = st.fixed_dictionaries({name: st.none() | VALUES[kind] for name, kind in fields.items()})
    rows = draw(st.lists(row, min_size=1, max_size=5))
    schema = Schema("things", [Field(name, kind) for name, kind in fields.items()])
    return schema, [own_row({name: each[name] for name in fields}) for each in rows]


def exact(rows):
    return [encode_json(row) for row in rows]

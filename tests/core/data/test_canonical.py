"""Users keep digests for good, so every expectation here is permanent."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill import canonical_text, from_native
from rowmill.toolkit import Column, own_row


def canonical(*values):
    column = Column.infer("value", own_row({"values": list(values)})["values"])
    return canonical_text(column.values, column.field).to_list()


PINNED = [
    (42, "42"),
    (-7, "-7"),
    (18000000000000000001, "18000000000000000001"),
    (1.0, "1"),
    (100.0, "100"),
    (-0.0, "0"),
    (0.1, "0.1"),
    (1e-7, "0.0000001"),
    (1e21, "1000000000000000000000"),
    (float("nan"), "NaN"),
    (float("-inf"), "-Infinity"),
    (Decimal("1.0"), "1"),
    (Decimal("1.10"), "1.1"),
    (Decimal("100"), "100"),
    (Decimal("-0.00"), "0"),
    (Decimal("1.5E+3"), "1500"),
    (
        Decimal("0.71428571428571428571428571428571428571"),
        "0.71428571428571428571428571428571428571",
    ),
    (Decimal("1E+999999"), "1e+999999"),
    (True, "true"),
    (False, "false"),
    ("1.10", "1.10"),
    (" Ä\n", " Ä\n"),
    ("", ""),
    (b"\x00\xff", "00ff"),
    (date(1, 1, 1), "0001-01-01"),
    (time(3, 4, 5), "03:04:05"),
    (datetime(2024, 1, 2, 3, 4, 5), "2024-01-02T03:04:05"),
    (datetime(2024, 1, 2, 3, 4, 5, 120000), "2024-01-02T03:04:05.120000"),
    (datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC), "2024-01-02T03:04:05Z"),
    (datetime(2024, 1, 2, 1, tzinfo=timezone(timedelta(hours=2))), "2024-01-01T23:00:00Z"),
    (timedelta(days=1, hours=2, seconds=0.5), "P1DT2H0.5S"),
    (timedelta(minutes=-90), "PT-1H-30M"),
    (timedelta(), "PT0S"),
    (UUID("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ({"b": Decimal("1.10"), "a": ["ä", None, True]}, '{"a":["ä",null,true],"b":1.1}'),
]


@pytest.mark.parametrize(("value", "text"), PINNED, ids=[text for _, text in PINNED])
def test_canonical_text_is_pinned(value, text):
    assert canonical(value, None) == [text, None]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        pair
        for pair in PINNED
        if type(pair[0]) in (bool, float, bytes, date, time, datetime, timedelta)
    ],
)
def test_a_frame_gives_the_same_text_as_a_document(value, text):
    column = from_native(pl.Series("value", [value]))
    assert canonical_text(column.values, column.field).to_list() == [text]


@given(st.decimals(allow_nan=False, allow_infinity=False, places=6))
def test_a_numbers_text_does_not_depend_on_its_neighbours(number):
    [alone] = canonical(number)
    assert canonical(number, Decimal("1E+5"))[0] == alone
    assert Decimal(alone) == number


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_has_the_text_of_its_shortest_decimal(number):
    assert canonical(number) == canonical(Decimal(repr(number)))

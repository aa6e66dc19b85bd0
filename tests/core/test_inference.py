import tempfile
from contextlib import closing

import polars as pl
import pytest

from rowmill import Type
from rowmill.toolkit import Column, Spool, common_type, count_digits


@pytest.mark.parametrize(
    ("types", "common"),
    [
        (set(), Type.TEXT),
        ({Type.DATE}, Type.DATE),
        ({Type.INTEGER, Type.DECIMAL}, Type.DECIMAL),
        ({Type.INTEGER, Type.FLOAT}, Type.JSON),
        ({Type.INTEGER, Type.DECIMAL, Type.TEXT}, Type.JSON),
    ],
)
def test_the_common_type_holds_every_value_exactly(types, common):
    assert common_type(types) is common


def test_an_output_chooses_the_type_of_empty_and_of_mixed_columns():
    assert common_type(set(), empty=Type.DATE) is Type.DATE
    assert common_type({Type.DATE, Type.INTEGER}, mixed=Type.TEXT) is Type.TEXT


@pytest.mark.parametrize(
    ("numbers", "digits"),
    [
        (pl.Series(["-007.5", "0.125", None, "12"]), (2, 3)),
        (pl.Series([5, -1000, None]), (4, 0)),
        (pl.Series([2**64 - 1], dtype=pl.UInt64), (20, 0)),
        (pl.Series([], dtype=pl.Int64), (0, 0)),
    ],
)
def test_digits_are_counted_on_each_side_of_the_point(numbers, digits):
    assert count_digits(numbers) == digits


@pytest.mark.parametrize(
    ("values", "logical", "texts"),
    [([1, None], Type.DECIMAL, ["1", None]), (["1", None], Type.JSON, ['"1"', None])],
)
def test_a_widened_column_keeps_its_values(values, logical, texts):
    column = Column.infer("a", values).widen(logical)
    assert (column.field.type, column.values.to_list()) == (logical, texts)


def test_a_spool_gives_its_items_back_in_order():
    with tempfile.TemporaryFile() as file, closing(Spool(file)) as spool:
        for item in ("b", "a"):
            spool.add(item)
        assert (len(spool), list(spool), list(spool)) == (2, ["b", "a"], ["b", "a"])

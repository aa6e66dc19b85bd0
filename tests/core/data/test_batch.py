import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest
from hypothesis import given

import rowmill
from rowmill import JSON_NULL, Batch, Field, Schema, Type
from rowmill.toolkit import Column
from support.memory import as_columns
from support.strategies import exact, tables


@given(tables())
def test_documents_survive_the_columns_form_and_pickling(table):
    schema, rows = table
    batch = pickle.loads(pickle.dumps(as_columns(schema, rows)))
    assert batch.is_columnar
    assert exact(pickle.loads(pickle.dumps(batch.documents()))) == exact(rows)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Type.DECIMAL, "1.10", Decimal("1.10")),
        (Type.DECIMAL, "0.0000001000", Decimal("1e-7")),
        (Type.DATE, "0001-01-01", date(1, 1, 1)),
        (Type.DATE, "0000-00-00", "0000-00-00"),
        (Type.TIME, "01:02:03.000004", time(1, 2, 3, 4)),
        (Type.TIME, "30:00:00", "30:00:00"),
        (Type.TIMESTAMP, "2024-01-02T03:04:05", datetime(2024, 1, 2, 3, 4, 5)),
        (Type.TIMESTAMP, "2024-01-02T03:04:05.123456789", "2024-01-02T03:04:05.123456789"),
        (Type.TIMESTAMPTZ, "2024-01-02T03:04:05Z", datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)),
        (Type.TIMESTAMPTZ, "infinity", "infinity"),
        (Type.INTERVAL, "PT24H", timedelta(days=1)),
        (Type.INTERVAL, "P1Y2M", "P1Y2M"),
        (Type.UUID, "00000000-0000-0000-0000-000000000001", UUID(int=1)),
        (Type.JSON, '{"n":1.10}', {"n": Decimal("1.10")}),
        (Type.JSON, '"hello"', "hello"),
        (Type.JSON, "null", JSON_NULL),
    ],
)
def test_carried_text_becomes_a_python_value_and_the_same_text_again(kind, text, value):
    field = Field("value", kind)
    values = Column(field, pl.Series([text, None])).to_python()
    assert values == [value, None]
    assert isinstance(values[0], type(value))
    assert Column.from_python(field, values).values.to_list() == [text, None]


def test_a_column_of_documents_keeps_unlike_values_apart():
    batch = Batch.from_documents(Schema("t", open=True), [{"a": 1}, {"a": 1.0}, {"a": "1"}, {}])
    column = batch.column("a")
    assert (column.field.type, column.values.to_list()) == (Type.JSON, ["1", "1.0", '"1"', None])


@pytest.mark.parametrize("make", [as_columns, Batch.from_documents])
def test_rows_keep_their_positions(make):
    schema = Schema("t", [Field("^a$", Type.INTEGER)])
    batch = make(schema, [{"^a$": n} for n in range(4)]).located("f, line", [2, 4, 6, 8])
    odd = batch.filter(batch.column("^a$").values % 2 == 1)
    result = odd.with_column(Field("*", Type.TEXT), pl.Series(["x", None]))
    assert result.documents() == [{"^a$": 1, "*": "x"}, {"^a$": 3, "*": None}]
    assert result.locate(1) == "f, line 8"


def test_two_fields_of_one_name_are_refused():
    with pytest.raises(rowmill.JobError, match="2 fields named 'email'"):
        Schema("t", [Field("email", Type.TEXT)] * 2)

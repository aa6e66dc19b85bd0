import dataclasses
import enum
import itertools
import sqlite3
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rowmill
from support import read_jsonl
from support.memory import Memory


@rowmill.resource(primary_key="id")
def users(count=2):
    for number in range(count):
        yield {"id": number, "name": f"user{number}"}


@rowmill.resource(name="orders")
def order_pages():
    yield [{"item": "a"}, {"item": "b"}]
    yield []
    yield pl.DataFrame({"item": ["c"]})


@rowmill.source
def shop():
    return users, order_pages


def masked(row):
    row["name"] = row["name"][0] + "*"
    return row


def test_steps_change_a_resource_in_place_and_each_call_starts_afresh():
    resource = users(count=1)
    assert resource.add_map(masked) is resource
    assert list(resource) == list(resource) == [{"id": 0, "name": "u*"}]
    assert list(users(1)) == [{"id": 0, "name": "user0"}]


@pytest.mark.parametrize(
    "reach",
    [
        lambda group: group.users,
        lambda group: group.users(),
        lambda group: group.users(2),
        lambda group: group.resources["users"],
        lambda group: group.with_resources("users").users,
    ],
)
def test_masking_stays_with_a_source_however_its_resource_was_reached(reach, tmp_path):
    group = shop()
    reach(group).add_map(masked)
    rowmill.pipeline(pipeline_name="p", destination="jsonl", dataset_name="data").run(group)
    assert [row["name"] for row in read_jsonl(tmp_path / "data/users")] == ["u*", "u*"]
    assert [row["item"] for row in read_jsonl(tmp_path / "data/orders")] == ["a", "b", "c"]
    assert next(iter(shop().users))["name"] == "user0"


def test_a_missing_resource_is_named():
    with pytest.raises(AttributeError, match="did you mean 'users'"):
        _ = shop().user
    with pytest.raises(rowmill.JobError, match="did you mean 'orders'"):
        shop().with_resources("order")


def test_nothing_is_published_if_one_resource_fails(tmp_path):
    group = shop()
    group.orders.add_map(lambda row: row["absent"])
    with pytest.raises(rowmill.RunError):
        group.run(rowmill.destination("jsonl", path="out/"))
    assert not list(tmp_path.rglob("*.jsonl"))


def test_the_callers_rows_are_never_changed_and_a_reused_dict_is_safe():
    def reusing():
        row = {"inner": {}}
        for number in range(30):
            row["inner"]["n"] = number
            yield row

    assert [row["inner"]["n"] for row in rowmill.resource(reusing)] == list(range(30))
    rows = [{"name": "kim", "tags": ["a"]}]
    list(rowmill.resource(rows).add_map(lambda row: row["tags"].clear() or masked(row)))
    assert rows == [{"name": "kim", "tags": ["a"]}]


def test_iteration_is_lazy_and_runs_in_the_callers_thread():
    connection, counter = sqlite3.connect(":memory:"), itertools.count()
    endless = ({"n": connection.execute("SELECT ?", [n]).fetchone()[0]} for n in counter)
    assert next(iter(rowmill.resource(endless))) == {"n": 0}
    assert next(counter) == 1
    connection.close()


def test_a_used_up_iterator_does_not_replace_output_with_nothing():
    resource = rowmill.resource(iter([{"a": 1}]))
    assert list(resource) == [{"a": 1}]
    with pytest.raises(rowmill.JobError, match="read already"):
        resource.run(Memory())


def generator(row):
    yield row


@pytest.mark.parametrize(
    ("add", "function", "message"),
    [
        ("add_map", lambda row: None, "returned nothing"),
        ("add_map", generator, "use a yield_map"),
        ("add_map", lambda row: "text", "must be a dict"),
        ("add_map", lambda row: {"when": object()}, "field 'when' holds a object"),
        ("add_filter", generator, "is a generator"),
        ("add_yield_map", lambda row: row, "did not yield"),
    ],
)
def test_a_function_of_the_wrong_kind_loses_no_row_quietly(add, function, message):
    with pytest.raises(rowmill.RunError, match=message):
        list(getattr(users(), add)(function))


def test_libraries_objects_become_plain_values():
    @dataclasses.dataclass
    class Reading:
        values: tuple

    class Text(str):
        pass

    values = (
        np.int64(1),
        np.float64(0.5),
        enum.Enum("E", {"A": "a"}).A,
        Text("t"),
        pd.Timestamp(0),
        pd.NaT,
    )
    [row] = rowmill.resource([Reading(values)])
    assert row == {"values": [1, 0.5, "a", "t", datetime(1970, 1, 1), None]}
    assert [type(value) for value in row["values"][:5]] == [int, float, str, str, datetime]


def test_a_row_that_holds_itself_is_refused():
    row = {}
    row["self"] = row
    with pytest.raises(rowmill.RunError, match="128 levels"):
        list(rowmill.resource([row]))


@pytest.mark.parametrize("through_rows", [False, True])
def test_a_frame_comes_back_with_its_types(through_rows):
    frame = pl.DataFrame(
        {
            "int": [2**62 + 1, None],
            "float": [float("nan"), None],
            "decimal": pl.Series([Decimal("1.10"), None], dtype=pl.Decimal(38, 2)),
            "bytes": [b"", None],
            "date": [date(1, 1, 1), None],
            "time": [time(1, 2, 3, 40), None],
            "naive": [datetime(2024, 1, 2, 3, 4, 5, 6), datetime(2024, 1, 2)],
            "zoned": [datetime(2024, 1, 2, tzinfo=UTC), None],
        }
    )
    resource = rowmill.resource(frame)
    assert_frame_equal((resource.add_map(dict) if through_rows else resource).to_polars(), frame)


def test_what_a_frames_type_cannot_hold_is_collected_as_text():
    rows = [{"n": Decimal("0." + "7" * 50), "wait": timedelta(hours=1), "doc": {"a": [1]}}]
    assert rowmill.resource(rows).to_polars().row(0) == ("0." + "7" * 50, "PT1H", '{"a":[1]}')


def test_pandas_in_and_out_keeps_a_named_index_and_large_integers():
    frame = pd.DataFrame({"n": pd.array([2**62 + 1, None], "Int64")}, pd.Index([7, 8], name="id"))
    result = rowmill.resource(frame).to_pandas()
    assert result["id"].tolist() == [7, 8]
    assert result["n"].tolist() == [2**62 + 1, pd.NA]
    assert list(rowmill.resource(pd.DataFrame({"a": [1, 2, 3]}).iloc[[0, 2, 1]])) == [
        {"a": 1},
        {"a": 3},
        {"a": 2},
    ]


def test_a_pandas_index_is_data_unless_it_only_numbers_the_rows():
    import pandas as pd

    frame = pd.DataFrame({"a": [1, 2, 3], "b": ["x", "y", "z"]})
    assert list(rowmill.resource(frame.iloc[[2, 0, 1]][["a"]])) == [{"a": 3}, {"a": 1}, {"a": 2}]
    assert next(iter(rowmill.resource(frame.set_index("b")))) == {"b": "x", "a": 1}
    labelled = frame.set_index("b").rename_axis(None)
    assert next(iter(rowmill.resource(labelled))) == {"index": "x", "a": 1}


def test_a_component_given_as_an_object_keeps_its_secret():
    @rowmill.component
    class Careless(rowmill.RowTransform):
        token: str = rowmill.option("A secret.", secret=True)

        def apply(self, row):
            raise rowmill.RunError(f"{self.token} was refused")

    with pytest.raises(rowmill.RunError, match=r"\*\*\* was refused"):
        list(rowmill.resource([{"id": 1}]).add_step(Careless(token="hunter2-hunter2")))

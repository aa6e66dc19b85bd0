"""Values arrive as RDI spells them."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill import Context, Field, Type
from rowmill.host import saved_rejects
from rowmill.toolkit import Column
from rowmill_rdi.encodings import Encodings
from support.rdi import jmespath, job, load, run_folder, sql, step, write_folder

# A column's type and value, then what a hash and a JSON document hold.
POSTGRES = [
    ("boolean", "true", "1", True),
    ("numeric(8,2)", "3.10", "3.10", "3.10"),
    ("float8", "0.5", "0.5", Decimal("0.5")),
    ("char(4)", "'ab'", "ab  ", "ab  "),
    ("jsonb", """'{"n": 1.5}'""", '{"n":1.5}', {"n": Decimal("1.5")}),
    ("bytea", "'hi'", "hi", "aGk="),
    ("date", "'2028-02-29'", "21243", 21243),
    ("date", "'1969-12-31'", "-1", -1),
    ("timestamp", "'2028-02-29 23:59:59.25'", "1835481599250000", 1835481599250000),
    ("timestamp(3)", "'2028-02-29 23:59:59.25'", "1835481599250", 1835481599250),
    ("timestamptz", "'2030-03-01 03:30+02'", *["2030-03-01T01:30:00.000000Z"] * 2),
    ("time", "'01:30:00.5'", "5400500000", 5400500000),
    ("timetz", "'01:30:00+02'", "23:30:00Z", "23:30:00Z"),
    ("interval", "'1 day'", "P1D", "P1D"),
]
MARIADB = [
    ("boolean", "true", "1", 1),
    ("datetime", "'2028-02-29 23:59:59'", "1835481599000", 1835481599000),
    ("datetime(6)", "'2028-02-29 23:59:59.25'", "1835481599250000", 1835481599250000),
    ("timestamp NULL", "FROM_UNIXTIME(1898559000)", *["2030-03-01T01:30:00Z"] * 2),
    ("timestamp(3) NULL", "FROM_UNIXTIME(1898559000.25)", *["2030-03-01T01:30:00.250Z"] * 2),
    ("time", "'-30:00:00'", "-108000000000", -108000000000),
    ("date", "'0000-00-00'", None, None),
]
BOTH = [{"key": jmespath("concat(['h:', id])")}, {"data_type": "json"}]


def fill(database, columns):
    declared = ", ".join(f"c{number} {column[0]}" for number, column in enumerate(columns))
    database.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, {declared});"
        f"INSERT INTO t VALUES (1, {', '.join(column[1] for column in columns)});"
        "INSERT INTO t (id) VALUES (2)"
    )


@pytest.mark.parametrize("form", ["columns", "documents", "full"])
@pytest.mark.parametrize(("server", "columns"), [("postgres", POSTGRES), ("mariadb", MARIADB)])
def test_every_type(request, redis_json, server, columns, form):
    fill(database := request.getfixturevalue(server), columns)
    jobs = {
        "columns": job("t", output=BOTH),
        "documents": job("t", step("add_field", field="id", **sql("abs(id)")), output=BOTH),
        "full": job(
            "t", output=[{"key": jmespath("concat(['h:', key.id])")}, BOTH[1]], row_format="full"
        ),
    }
    assert run_folder(write_folder(redis_json, {"t": jobs[form]}, database)).rejected == 0
    named = {f"c{number}": column for number, column in enumerate(columns)}
    assert redis_json.contents() == {
        "h:1": {"id": "1", **{name: c[2] for name, c in named.items() if c[2] is not None}},
        "h:2": {"id": "2"},
        "t:id:1": {"id": 1, **{name: column[3] for name, column in named.items()}},
        "t:id:2": {"id": 2, **dict.fromkeys(named)},
    }


def test_debeziums_modes(postgres, redis_json):
    fill(postgres, [("numeric", "3.10"), ("bytea", "'hi'"), ("timestamp", "'1970-01-01 0:0:1'")])
    modes = {
        "decimal.handling.mode": "double",
        "binary.handling.mode": "hex",
        "time.precision.mode": "connect",
    }
    source, processors = {"advanced": {"source": modes}}, {"target_data_type": "json"}
    run_folder(write_folder(redis_json, {}, postgres, source, processors=processors))
    assert redis_json.value("t:id:1") == {"id": 1, "c0": Decimal("3.1"), "c1": "6869", "c2": 1000}


@pytest.mark.parametrize("condition", [sql("price > 100"), jmespath("price > `100`")])
def test_a_decimal_is_text_but_compares_as_a_number(postgres, redis_json, condition):
    postgres.execute(
        "CREATE TABLE t (price numeric(8,2) PRIMARY KEY, geo jsonb);"
        """INSERT INTO t VALUES (3.10, '{}'), (250.50, '{"lat": -1.5}')"""
    )
    fields = {"inner": {"price": "price"}, "lat": "abs(geo.lat)", "n": "length(price)"}
    steps = [step("filter", **condition), step("map", **jmespath(fields))]
    output = {"data_type": "json"}
    run_folder(write_folder(redis_json, {"t": job("t", *steps, output=output)}, postgres))
    assert redis_json.contents() == {
        "t:price:250.50": {"inner": {"price": "250.50"}, "lat": Decimal("1.5"), "n": 6}
    }


def test_a_date_without_a_number_is_rejected(postgres, redis):
    fill(postgres, [("date", "'infinity'")])
    folder = write_folder(redis, {}, postgres)
    assert run_folder(folder).rejected == 1
    assert list(redis.contents()) == ["t:id:2"]
    [record] = saved_rejects(load(folder)[0])
    assert (record["key"], "'c0'" in record["reason"]) == ({"id": 1}, True)


@given(st.datetimes())
def test_times_count_from_1970(moment):
    def encoded(logical, value):
        field = Field("at", logical)
        _, encode = Encodings().encoder(field, Context(), is_postgres=True)
        return encode(Column.from_python(field, [value, None]).values)

    microseconds = (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    for logical, value, number in [
        (Type.TIMESTAMP, moment, microseconds),
        (Type.DATE, moment.date(), (moment.date() - date(1970, 1, 1)).days),
        (Type.TIME, moment.time(), microseconds % 86_400_000_000),
    ]:
        assert encoded(logical, value).equals(pl.Series([number, None]), check_dtypes=True)

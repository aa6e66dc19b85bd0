import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill import JSON_NULL, BadRowError, Batch, Context, Field, JobError, Schema, Type
from rowmill.toolkit import Index
from rowmill_mask.transform import Mask
from support import KEY
from support.memory import as_columns


def masked(values, logical=Type.TEXT, sizes=None, **options):
    """Mask one column in both batch forms, which must agree."""
    fields = [Field("id", Type.INTEGER), Field("a", logical, **(sizes or {}))]
    schema = Schema("t", fields, key=("id",))
    rows = [{"id": 7, "a": value} for value in values]
    step = Mask(**{"fields": ("a",), "key": KEY, **options}).bind(schema, Context())
    result = step.apply(as_columns(schema, rows)).documents()
    assert step.apply(Batch.from_documents(schema, rows)).documents() == result
    return [row["a"] for row in result]


def documents(rows, **options):
    return list(rowmill.resource(rows).add_step("mask", **options))


@pytest.mark.parametrize(
    ("logical", "old", "value", "new"),
    [
        (Type.TEXT, "x", None, "***"),
        (Type.TEXT, "x", 0, "0"),
        (Type.INTEGER, 5, "0", 0),
        (Type.FLOAT, 5.5, 0, 0.0),
        (Type.DECIMAL, Decimal(5), Decimal("1.50"), Decimal("1.50")),
        (Type.BOOLEAN, True, False, False),
        (Type.BYTES, b"x", "", b""),
        (Type.DATE, date(2020, 2, 2), "1970-01-01", date(1970, 1, 1)),
        (Type.TIMESTAMPTZ, "infinity", "1970-01-01", datetime(1970, 1, 1, tzinfo=UTC)),
        (Type.INTERVAL, "P1M", "P1D", timedelta(days=1)),
        (Type.JSON, {"b": 1}, {}, {}),
    ],
)
def test_a_constant_takes_the_columns_type(logical, old, value, new):
    assert masked([old, None], logical, method="constant", value=value) == [new, None]


@pytest.mark.parametrize(
    ("logical", "sizes", "options", "message"),
    [
        (Type.TEXT, {"length": 3}, {"method": "constant", "value": "four"}, "at most 3"),
        (Type.INTEGER, {}, {"method": "constant"}, "give a 'value'"),
        (Type.INTEGER, {}, {"method": "constant", "value": "x"}, "that fits"),
        (
            Type.INTEGER,
            {"details": {"bounds": (0, 255)}},
            {"method": "constant", "value": 256},
            "that fits",
        ),
        (Type.DECIMAL, {"precision": 3, "scale": 1}, {"method": "constant", "value": 100}, "fits"),
        (Type.DATE, {}, {"method": "constant", "value": "2020-02-30"}, "that fits"),
        (Type.INTEGER, {}, {"method": "partial"}, "type integer"),
        (Type.DATE, {}, {"method": "fake", "kind": "name"}, "type date"),
        (Type.TEXT, {"length": 20}, {"method": "fake", "kind": "email"}, "holds 20 characters"),
        (Type.TEXT, {"length": 10}, {"method": "fake", "kind": "phone"}, "needs 15"),
        (Type.INTEGER, {}, {"method": "range", "width": 2.5}, "steps of 1"),
        (Type.DATE, {}, {"method": "range", "width": 10}, "type date"),
        (Type.TIME, {}, {"method": "shift", "subject": "id"}, "type time"),
        (Type.DATE, {}, {"method": "shift", "subject": "idd"}, "did you mean 'id'"),
    ],
)
def test_planning_says_what_cannot_fit(logical, sizes, options, message):
    schema = Schema("t", [Field("id", Type.INTEGER), Field("a", logical, **sizes)])
    with pytest.raises(JobError, match=message):
        Mask(fields=("a",), key=KEY, **options).bind(schema, Context())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "method"),
        ({"method": "partial", "kind": "name"}, "goes with 'method: fake'"),
        ({"method": "fake"}, "needs 'kind'"),
        ({"method": "fake", "kind": "name", "locale": "de_DEE"}, "did you mean 'de_DE'"),
        ({"method": "shift"}, "needs 'subject'"),
        ({"method": "range"}, "either 'width'"),
        ({"method": "range", "width": 0}, "must lie between"),
        ({"method": "redact", "find": "emial"}, "did you mean 'email'"),
        ({"method": "redact", "patterns": "("}, "not a regular expression"),
        ({"method": "redact", "patterns": "a*"}, "matches empty text"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(JobError, match=message):
        documents([{"a": "x"}], fields="a", **options)


@pytest.mark.parametrize(
    "options",
    [{"method": "token"}, {"method": "fake", "kind": "name"}, {"method": "shift", "subject": "a"}],
)
def test_there_is_no_built_in_key(options, monkeypatch):
    monkeypatch.delenv("ROWMILL_KEY")
    with pytest.raises(JobError, match="there is no key"):
        documents([{"a": "x"}], fields="a", **options)


def test_null_takes_lists_and_objects_whole():
    values = [[1, 2], {"b": 1}, "x", JSON_NULL, None]
    assert all(value is None for value in masked(values, Type.JSON, method="null"))
    assert masked([{"b": [1], "c": 2}], Type.JSON, fields=("a.b",), method=None) == [
        {"b": None, "c": 2}
    ]


def test_partial():
    expected = {
        "john@example.com": "j***@example.com",
        "jo@example.com": "***@example.com",
        "4111 1111 1111 1234": "***************1234",
        "1234": "****",
        "    1234": "********",
        "Müller": "******",
        "a\nb": "***",
        "": "",
        None: None,
    }
    assert masked(expected, method="partial") == list(expected.values())
    assert masked(["Müller", "Li"], method="partial", keep_first=1, keep_last=1) == ["M****r", "**"]
    assert masked(["Müller"], method="partial", keep_first=2) == ["Mü****"]
    assert masked(["a@b.de"], sizes={"length": 6}, method="partial") == ["*@b.de"]


@given(st.text("ab1 -é\n", min_size=1), st.integers(0, 5), st.integers(0, 5))
def test_partial_hides_at_least_half_and_keeps_the_length(text, first, last):
    [result] = masked([text], method="partial", keep_first=first, keep_last=last)
    assert len(result) == len(text)
    assert result != text
    assert 2 * sum(map(str.isalnum, result)) <= sum(map(str.isalnum, text))


def test_redact():
    text = "Kim (kim@example.test, +49 30 1234567) paid 12.50 by 4111 1111 1111 1111, case K-17."
    assert masked([text, "nothing", None], method="redact", patterns=(r"K-\d+",)) == [
        "Kim ([email], [phone]) paid 12.50 by [card], case [redacted].",
        "nothing",
        None,
    ]
    assert masked(["a@b.de 10.1.2.3"], method="redact", find=("email",)) == ["[email] 10.1.2.3"]
    assert masked(["to a@b.de"], sizes={"length": 9}, method="redact") == ["to *"]


def test_redacting_a_row_does_not_depend_on_its_batch():
    texts = ["4111111111111111", "order 94111111111111111000"]
    assert masked(texts, method="redact") == ["[card]", texts[1]]


def test_ranges_of_numbers_fit_their_column():
    assert masked([37, 40, -1, None], Type.INTEGER, method="range", width=10) == [30, 40, -10, None]
    assert masked([-(2**63)], Type.INTEGER, method="range", width=10) == [-(2**63)]
    assert masked([2**64 - 1], Type.INTEGER, method="range", width=10) == [2**64 - 6]
    tiny = {"details": {"bounds": (-128, 127)}}
    assert masked([-125], Type.INTEGER, tiny, method="range", width=10) == [-128]
    money = {"precision": 4, "scale": 2}
    ends = masked(
        [Decimal("-95.10"), Decimal("12.34")], Type.DECIMAL, money, method="range", width=10
    )
    assert list(map(str, ends)) == ["-99.99", "10.00"]
    assert masked([0.3, 52.5163, None], Type.FLOAT, method="range", width=0.1) == [0.3, 52.5, None]
    assert masked(["37", "", "-0.5"], method="range", width=10) == ["30", "", "-10"]
    assert masked([None], Type.FLOAT, method="range", width=10) == [None]


@given(st.decimals(-(10**30), 10**30, places=3), st.sampled_from(["0.25", "0.1", "7", "1000"]))
def test_a_number_lies_in_its_range(number, width):
    [end] = masked([number], Type.DECIMAL, method="range", width=float(width))
    assert Fraction(end) == Fraction(number) // Fraction(width) * Fraction(width)


@pytest.mark.parametrize(
    ("unit", "start"),
    [
        ("day", "1987-08-19"),
        ("month", "1987-08-01"),
        ("quarter", "1987-07-01"),
        ("year", "1987-01-01"),
        ("decade", "1980-01-01"),
    ],
)
def test_ranges_of_dates(unit, start):
    texts = ["1987-08-19", "1987-08-19 10:11:12.5-05:00", "", None]
    assert masked(texts, method="range", unit=unit) == [start, f"{start} 00:00:00+00:00", "", None]
    moment = datetime(1987, 8, 19, 10, 11, 12, 13, tzinfo=UTC)
    assert masked([moment], Type.TIMESTAMPTZ, method="range", unit=unit) == [
        datetime.fromisoformat(f"{start}T00:00Z")
    ]


@given(st.dates())
def test_a_date_lies_in_its_decade(day):
    expected = date(max(day.year // 10 * 10, 1), 1, 1)
    assert masked([day], Type.DATE, method="range", unit="decade") == [expected]


@pytest.mark.parametrize(
    "options", [{"method": "shift", "subject": "id"}, {"method": "range", "unit": "year"}]
)
@pytest.mark.parametrize(
    "value", ["infinity", "0000-00-00", "0044-03-15 BC", "2020-02-30", "2020-01-01 Kim", "soon"]
)
def test_what_is_no_date_is_a_bad_row(options, value):
    with pytest.raises(BadRowError, match="not a calendar date"):
        masked([date(2020, 1, 1), value], Type.DATE, **options)


@pytest.mark.parametrize(
    ("options", "odd"),
    [
        ({"method": "partial"}, 4111111111111111),
        ({"method": "redact"}, 4111111111111111),
        ({"method": "fake", "kind": "name"}, True),
        ({"method": "shift", "subject": "id"}, 1700000000),
        ({"method": "range", "unit": "year"}, 1980),
        ({"method": "range", "width": 10}, "1,5"),
        ({"method": "range", "width": 10}, float("inf")),
        ({"method": "constant"}, 5),
    ],
)
def test_an_odd_value_inside_json_is_a_bad_row(options, odd):
    with pytest.raises(BadRowError):
        masked([{"b": [odd]}], Type.JSON, fields=("a.b",), **options)


def test_a_subject_has_one_offset_in_every_table_type_and_depth():
    day = date(2020, 6, 1)
    people = pl.DataFrame({"ID": [1, 2, 3], "born": [day] * 3})
    shifted = documents(people, fields="born", method="shift", subject="id")
    days = [row["born"] for row in shifted]
    assert len({day, *days}) == 4
    visits = [{"who": who, "log": [{"at": "2020-06-01 08:30"}] * 2} for who in ("3", 1, 2)]
    result = documents(visits, fields="log.at", method="shift", subject="who")
    assert [row["log"] for row in result] == [[{"at": f"{days[i]} 08:30"}] * 2 for i in (2, 0, 1)]


def test_offsets_cover_the_range_and_are_never_zero():
    day = date(2020, 6, 1)
    rows = pl.DataFrame({"id": [None, *range(300)], "a": [day] * 301})
    result = documents(rows, fields="a", method="shift", subject="id", max_days=3)
    assert {(row["a"] - day).days for row in result} == {-3, -2, -1, 1, 2, 3}


def test_a_document_without_its_subject_is_a_bad_row():
    with pytest.raises(rowmill.RunError, match="no 'idd'"):
        documents([{"id": 1, "a": "2020-01-01"}], fields="a", method="shift", subject="idd")


def test_a_shift_beyond_the_calendar_is_a_bad_row():
    with pytest.raises(BadRowError, match="outside the years"):
        masked([date.min, date.max], Type.DATE, method="shift", subject="id")


def test_a_shifted_date_stays_in_a_key_only_beside_its_subject():
    fields = [Field("id", Type.INTEGER), Field("a", Type.DATE)]
    mask = Mask(fields=("a",), method="shift", subject="id", key=KEY)
    assert mask.bind(Schema("t", fields, key=("id", "a")), Context()).schema.key == ("id", "a")
    assert mask.bind(Schema("t", fields, key=("a",)), Context()).schema.key == ()


@given(st.lists(st.none() | st.text(), min_size=1, max_size=6), st.sampled_from(["name", "email"]))
def test_a_fake_depends_on_its_value_alone(values, kind):
    together = masked(values, method="fake", kind=kind)
    assert together == [masked([value], method="fake", kind=kind)[0] for value in values]
    assert [fake is None for fake in together] == [value is None for value in values]


def test_fakes_depend_on_the_key_fit_the_column_and_are_never_the_value():
    names = [f"person {number}" for number in range(500)]
    fakes = masked(names, method="fake", kind="name")
    assert len(set(fakes)) > 450
    assert sum(map(str.__eq__, fakes, masked(names, method="fake", kind="name", key="b"))) < 5
    short = masked(names, sizes={"length": 12}, method="fake", kind="name")
    assert max(map(len, short)) == 12
    assert all(new == old for new, old in zip(short, fakes, strict=True) if len(old) <= 12)
    states = list(set(masked(names, method="fake", kind="state", locale="de_DE")))
    for key in "abcde":
        again = masked(states, method="fake", kind="state", locale="de_DE", key=key)
        assert not any(map(str.__eq__, states, again))


@pytest.mark.parametrize(
    ("kind", "unique", "shape"),
    [
        ("email", None, r"[a-z0-9]+\.[a-z0-9]{13}@example\.com"),
        ("email", False, r"[a-z0-9]+@example\.com"),
        ("phone", None, r"\+1 \d{3} 555 01\d\d"),
        ("phone", True, r"\+999\d{20}"),
    ],
)
def test_fake_emails_and_phones_are_reserved_ones(kind, unique, shape):
    fakes = masked(list(map(str, range(300))), method="fake", kind=kind, unique=unique)
    assert all(re.fullmatch(shape, fake) for fake in fakes)


def test_only_a_unique_column_gets_the_suffix():
    fields = [Field("a", Type.TEXT), Field("b", Type.TEXT)]
    schema = Schema("t", fields, indexes=(Index(("a",), unique=True),))
    step = Mask(fields=("*",), method="fake", kind="first_name", key=KEY).bind(schema, Context())
    result = step.apply(Batch.from_columns(schema, [pl.Series(range(50_000)).cast(pl.String)] * 2))
    assert result.column("a").values.n_unique() == 50_000
    assert result.column("b").values.n_unique() < 1000
    assert step.keeps_distinct("a")
    assert not step.keeps_distinct("b")

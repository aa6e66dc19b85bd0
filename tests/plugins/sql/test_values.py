"""Every value arrives in its one carried form, whatever the server's settings."""

import math
import re
import sqlite3
import struct
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill import Field, Type
from rowmill.toolkit import Column
from support import parse_jsonl, read_jsonl, rowmill_cli, shared_data
from support.servers import mariadb_server, required

TEXTS = [
    "",
    None,
    "NULL",
    "\\N",
    'a\t"b"\\\r\n,c\n',
    "\\.",
    " x ",
    "\ufeffx",
    "x^",
    "😀Größe",
    "\r",
]

POSTGRES = [
    ("numeric", Type.DECIMAL, "0.71428571428571428571", "0.71428571428571428571"),
    ("numeric(38,10)", Type.DECIMAL, "1234567890123456789012345678.0123456789", ...),
    ("numeric", Type.DECIMAL, "NaN", ...),
    ("money", Type.DECIMAL, "1234.56", ...),
    ("bigint", Type.INTEGER, "-9223372036854775808", -(2**63)),
    ("boolean", Type.BOOLEAN, "false", False),
    ("float8", Type.FLOAT, "0.30000000000000004", 0.1 + 0.2),
    ("float8", Type.FLOAT, "-Infinity", -math.inf),
    ("float8", Type.FLOAT, "NaN", math.nan),
    ("real", Type.FLOAT, "0.1", 0.1),
    ("real", Type.FLOAT, "NaN", math.nan),
    ("real", Type.FLOAT, "1234567.875", 1234567.875),
    ("char(5)", Type.TEXT, "DE", ...),
    ("bytea", Type.BYTES, "", b""),
    ("bytea", Type.BYTES, "\\x00ff5c", b"\0\xff\\"),
    ("date", Type.DATE, "0001-01-01", ...),
    ("date", Type.DATE, "2024-03-04", ...),
    ("date", Type.DATE, "0044-03-15 BC", ...),
    ("time", Type.TIME, "24:00:00", ...),
    ("time", Type.TIME, "01:02:03.5", "01:02:03.500000"),
    ("timetz", Type.TIME, "01:02:03.5-02", "01:02:03.500000-02:00"),
    ("timetz", Type.TIME, "01:02:03+00", "01:02:03Z"),
    ("timestamp", Type.TIMESTAMP, "infinity", ...),
    ("timestamp", Type.TIMESTAMP, "2024-03-04 05:06:07.12", "2024-03-04T05:06:07.120000"),
    ("timestamp", Type.TIMESTAMP, "0044-03-15 12:00:00.5 BC", "0044-03-15T12:00:00.500000 BC"),
    ("timestamp", Type.TIMESTAMP, "10000-01-01 00:00:00.5", "10000-01-01T00:00:00.500000"),
    ("timestamptz", Type.TIMESTAMPTZ, "2024-03-04 05:06:07.1+02", "2024-03-04T03:06:07.100000Z"),
    ("timestamptz", Type.TIMESTAMPTZ, "-infinity", ...),
    ("timestamptz", Type.TIMESTAMPTZ, "0044-03-15 12:00:00+00 BC", "0044-03-15T12:00:00Z BC"),
    ("interval", Type.INTERVAL, "1 year 2 days 03:00:00.5", "P1Y2DT3H0.5S"),
    ("uuid", Type.UUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", ...),
    ("json", Type.JSON, '{"n":\n12345678901234567890.123456789}', ...),
    ("jsonb", Type.JSON, "9007199254740993", ...),
    ("jsonb", Type.JSON, "null", ...),
    ("jsonb", Type.JSON, '"hello"', ...),
    ("numeric[]", Type.JSON, "{{1.10,NULL},{3,4}}", "[[1.10,null],[3,4]]"),
    ("text[]", Type.JSON, "{}", "[]"),
    ("int[]", Type.JSON, "[0:1]={7,8}", '"[0:1]={7,8}"'),
    ("mood", Type.TEXT, "glad", ...),
    ("price", Type.DECIMAL, "1.1", "1.10"),
    ("pair", Type.JSON, "(1,x)", '{"n":1,"mail":"x"}'),
    ("inet", Type.TEXT, "192.0.2.1", ...),
    ("daterange", Type.TEXT, "[2024-03-04,2024-03-05)", ...),
]
MARIADB = [
    ("bigint unsigned", Type.INTEGER, "18000000000000000001", 18000000000000000001),
    ("tinyint(1)", Type.INTEGER, "5", 5),
    ("int(6) zerofill", Type.INTEGER, "42", 42),
    ("year", Type.INTEGER, "2024", 2024),
    ("bit(64)", Type.INTEGER, b"\xff" * 8, 2**64 - 1),
    ("decimal(65,30)", Type.DECIMAL, "-" + "1" * 35 + "." + "2" * 30, ...),
    ("decimal(8,2) zerofill", Type.DECIMAL, "0.5", "0.50"),
    ("float", Type.FLOAT, "1234567.875", 1234567.875),
    ("float", Type.FLOAT, "0.1", 0.1),
    ("float(7,2)", Type.FLOAT, "12.34", 12.34),
    ("double", Type.FLOAT, "0.30000000000000004", 0.1 + 0.2),
    ("char(5)", Type.TEXT, "DE", ...),
    ("text character set latin1", Type.TEXT, "Größe", ...),
    ("text collate utf8mb4_bin", Type.TEXT, "😀", ...),
    ("enum('a','b unsigned')", Type.TEXT, "b unsigned", ...),
    ("set('a','b')", Type.TEXT, "a,b", ...),
    ("blob", Type.BYTES, b"", ...),
    ("binary(3)", Type.BYTES, b"\xff", b"\xff\0\0"),
    ("date", Type.DATE, "0000-00-00", ...),
    ("time", Type.TIME, "30:00:00", ...),
    ("time(3)", Type.TIME, "-01:00:00", ...),
    ("time(3)", Type.TIME, "-00:00:00.25", "-00:00:00.250000"),
    ("datetime(6)", Type.TIMESTAMP, "2024-03-04 05:06:07", "2024-03-04T05:06:07"),
    ("timestamp(2) null", Type.TIMESTAMPTZ, "2024-03-04 05:06:07.1", "2024-03-04T05:06:07.100000Z"),
    ("inet6", Type.TEXT, "2001:db8::1", ...),
    ("uuid", Type.UUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", ...),
    ("json", Type.JSON, '{"n": 12345678901234567890.123456789}', ...),
]
SQLITE = [
    ("integer", Type.INTEGER, [2**63 - 1, None], ...),
    ("integer", Type.JSON, [42, "n/a"], ["42", '"n/a"']),
    ("integer", Type.DECIMAL, [2**53 + 1, 1.5], ["9007199254740993", "1.5"]),
    ("integer", Type.TEXT, ["n/a", None], ...),
    ("real", Type.FLOAT, [0.1, -math.inf], ...),
    ("numeric(10,2)", Type.DECIMAL, [1.5, 2], ["1.50", "2.00"]),
    ("numeric(10,2)", Type.DECIMAL, [1e-7, math.inf], ["0.0000001", "Infinity"]),
    ("boolean", Type.BOOLEAN, [0, 1], [False, True]),
    ("boolean", Type.INTEGER, [1, 5], ...),
    ("blob", Type.BYTES, [b"", b"\0"], ...),
    ("", Type.JSON, [1, "1"], ["1", '"1"']),
    ("json", Type.JSON, ['{"n":1.10}', 7], ['{"n":1.10}', "7"]),
    ("json", Type.TEXT, ["{}", "{broken"], ...),
    ("date", Type.DATE, ["2024-03-04", None], ...),
    ("time", Type.TIME, ["05:06:07.000000", "25:00"], ["05:06:07", "25:00"]),
    (
        "datetime",
        Type.TIMESTAMP,
        ["2024-03-04 05:06:07.5", None],
        ["2024-03-04T05:06:07.500000", None],
    ),
    ("datetime", Type.TIMESTAMP, ["2024-03-04 05:06", "soon"], ["2024-03-04T05:06:00", "soon"]),
    (
        "datetime",
        Type.TIMESTAMPTZ,
        ["2024-03-04T05:06:07+02:00", None],
        ["2024-03-04T03:06:07Z", None],
    ),
    ("datetime", Type.INTEGER, [1700000000, None], ...),
]


def create(database, types, rows):
    columns = ", ".join(f"c{index} {kind}" for index, kind in enumerate(types))
    database.execute(f"CREATE TABLE t ({columns})")
    for row in rows:
        database.execute(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(types))})", row)


def check(cases, reader):
    [batch] = reader.read(reader.schemas[0])
    for (native, logical, given_value, wanted), column in zip(cases, batch.columns(), strict=True):
        wanted = given_value if wanted is ... else wanted
        found = (native, column.field.type, repr(column.values.to_list()))
        assert found == (native, logical, repr([wanted, None]))


@pytest.mark.parametrize("options", [{"table": "t"}, {"query": "SELECT * FROM t"}], ids=str)
def test_postgres_values_hold_under_hostile_settings(postgres, opened, options):
    postgres.execute(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(5,2);"
        "CREATE TYPE pair AS (n int, mail text)"
    )
    types, _, values, _ = zip(*POSTGRES, strict=True)
    create(postgres, types, [values, [None] * len(types)])
    for setting in (
        "DateStyle = 'SQL, MDY'",
        "TimeZone = 'Asia/Kathmandu'",
        "extra_float_digits = -3",
        "IntervalStyle = sql_standard",
        "bytea_output = escape",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
    ):
        postgres.execute(f"ALTER DATABASE {postgres.name} SET {setting}")
    check(POSTGRES, opened(postgres.url, **options))


def test_mariadb_values_hold_under_hostile_settings(opened):
    with required(mariadb_server({"default-time-zone": "+00:00"})) as mariadb:
        types, _, values, _ = zip(*MARIADB, strict=True)
        create(mariadb, types, [values, [None] * len(types)])
        mariadb.execute(
            "CREATE VIEW v AS SELECT * FROM t;"
            "SET GLOBAL time_zone = '+05:45', GLOBAL sql_select_limit = 1,"
            "GLOBAL character_set_results = latin1, GLOBAL max_join_size = 1, GLOBAL sql_mode = "
            "'ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL,NO_ZERO_DATE'"
        )
        check(MARIADB, opened(mariadb.url, table="t"))
        check(MARIADB, opened(mariadb.url, query="SELECT * FROM t"))
        check(MARIADB, opened(mariadb.url, table="v"))


@pytest.mark.parametrize("options", [{"table": "t"}, {"query": "SELECT * FROM t"}], ids=str)
def test_sqlite_keeps_what_its_loose_columns_hold(sqlite, opened, options):
    types, _, values, _ = zip(*SQLITE, strict=True)
    create(sqlite, types, zip(*values, strict=True))
    reader = opened(sqlite.url, **options)
    [batch] = reader.read(reader.schemas[0])
    for (native, logical, stored, wanted), column in zip(SQLITE, batch.columns(), strict=True):
        found = (native, column.field.type, column.values.to_list())
        assert found == (native, logical, stored if wanted is ... else wanted)


def test_sqlite_sizes_are_passed_on_only_where_they_hold(sqlite, opened):
    types = ["numeric(4,2)", "numeric(4,2)", "numeric(4,2)", "varchar(2)", "varchar(2)"]
    create(sqlite, types, [[1.25, 1.255, 100, "ab", "abc"]])
    fields = opened(sqlite.url, table="t").schemas[0].fields
    assert [field.scale or field.length for field in fields] == [2, None, None, 2, None]


def test_sqlite_text_in_the_last_row_of_an_integer_column_changes_no_digest(sqlite):
    sqlite.execute(
        "CREATE TABLE t (n integer); WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 "
        "FROM s LIMIT 25000) INSERT INTO t SELECT i FROM s; INSERT INTO t VALUES ('n/a')"
    )
    values = [*range(1, 25001), "n/a"]
    assert [row["n"] for row in rowmill.read("sql", url=sqlite.url, table="t")] == values
    hashed = list(rowmill.read("sql", url=sqlite.url, table="t").add_step("hash", fields=["n"]))
    wanted = list(rowmill.resource([{"n": 42}, {"n": "n/a"}]).add_step("hash", fields=["n"]))
    assert [hashed[41], hashed[-1]] == wanted


@pytest.mark.parametrize("odd", ["x'00'", "CAST(x'6b696dff' AS text)"])
def test_sqlite_names_the_column_that_cannot_be_kept(sqlite, carried, odd):
    sqlite.execute(f"CREATE TABLE t (mail); INSERT INTO t VALUES ('kim'), ({odd})")
    with pytest.raises(rowmill.RowmillError, match="column 'mail'") as raised:
        carried(sqlite.url, table="t")
    assert "kim" not in str(raised.value)


def test_mariadb_json_that_slipped_past_its_check_is_refused(mariadb, carried):
    mariadb.execute(
        "CREATE TABLE t (doc json); SET check_constraint_checks = 0; INSERT INTO t VALUES ('{kim')"
    )
    with pytest.raises(rowmill.RunError, match="column 'doc' holds text that is not valid JSON"):
        carried(mariadb.url, table="t")


def test_awkward_texts_stay_apart_in_a_table_of_one_column(database, carried):
    create(database, ["text"], [[text] for text in [None, *TEXTS, None, None]])
    assert carried(database.url, table="t") == {"c0": [None, *TEXTS, None, None]}


@pytest.mark.parametrize("value", ["NULL::int", "NULL::text", "''", "U&'\\FEFFx'", "'x^'", "'#'"])
def test_postgres_first_values_are_not_mistaken(postgres, carried, value):
    query = f"SELECT {value} AS v FROM generate_series(1, 3)"
    assert carried(postgres.url, query=query)["v"] == [v for (v,) in postgres.execute(query)]


def test_mariadb_values_of_every_length(mariadb, carried):
    """The protocol spells a length in four ways, and cuts rows at 16 MB less one byte."""
    most = 2**24 - 1
    for sizes in ([0, 250, 251, 252, 255, 2**16 - 1, 2**16], [most - 6, most - 5, most, most + 1]):
        rows = " UNION ALL ".join(f"SELECT {size} AS n" for size in sizes)
        found = carried(mariadb.url, query=f"SELECT repeat('x', n) AS x, 7 AS y FROM ({rows}) s")
        assert [len(text) for text in found["x"]] == sizes
        assert found["y"] == [7] * len(sizes)


def test_postgres_usual_and_odd_timestamps_in_one_column(postgres, carried):
    usual = ["2024-03-04T05:06:07", "2024-03-04T05:06:07.500000", "infinity", None]
    odd = ["10000-01-01T00:00:00", "10000-01-01T00:00:00.250000", "0044-03-15T12:00:00 BC"]
    create(postgres, ["timestamp", "timestamptz"], [])
    for texts in (usual, usual + odd):
        zoned = [text and re.sub(r"(?<=\d)( BC)?$", r"Z\1", text, count=1) for text in texts]
        postgres.execute("DELETE FROM t")
        for pair in zip(texts, zoned, strict=True):
            postgres.execute("INSERT INTO t VALUES (%s, %s)", pair)
        assert carried(postgres.url, table="t") == {"c0": texts, "c1": zoned}


def test_postgres_in_another_encoding(postgres, carried):
    postgres.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    latin = type(postgres)(postgres.port, "latin")
    latin.execute('CREATE TABLE "Maße" AS SELECT \'Köln\' AS "Größe"')
    assert carried(latin.url, table="Maße") == {"Größe": ["Köln"]}


def test_one_value_has_one_digest_whatever_the_source(postgres, mariadb, sqlite):
    moment = datetime(2024, 3, 4, 5, 6, 7, 120000)
    row = [42, Decimal("1.10"), 0.1, "é", b"\0\xff", moment, moment.date(), moment.time(), {"a": 1}]
    texts = [42, "1.10", 0.1, "é", b"\0\xff", str(moment), "2024-03-04", "05:06:07.12", '{"a":1}']
    same = ["bigint", "decimal(9,2)", "float4", "char(3)"]
    create(postgres, [*same, "bytea", "timestamp", "date", "time", "jsonb"], [texts])
    create(mariadb, [*same, "blob", "datetime(3)", "date", "time(2)", "json"], [texts])
    create(sqlite, [*same, "blob", "datetime", "date", "time", "json"], [texts])
    document = {f"c{index}": value for index, value in enumerate(row)}
    wanted = list(rowmill.resource([document]).add_step("hash", fields=["*"]))
    for database in (postgres, mariadb, sqlite):
        source = rowmill.read("sql", url=database.url, table="t")
        assert list(source) == [document]
        assert list(source.add_step("hash", fields=["*"])) == wanted


def test_random_rows_arrive_as_python_would_carry_them(database, carried):
    is_postgres = database.scheme == "postgresql"
    types = ["int", "text", "bigint", "double precision", "bytea" if is_postgres else "blob"]
    create(database, [*types, "timestamp" if is_postgres else "datetime(6)"], [])
    logical = [Type.TEXT, Type.INTEGER, Type.FLOAT, Type.BYTES, Type.TIMESTAMP]
    values = [
        st.text(
            st.sampled_from('",\r\n\\. \ufeff') | st.characters(codec="utf-8", min_codepoint=1)
        ),
        st.integers(-(2**63), 2**63 - 1),
        st.floats(allow_nan=False, allow_infinity=False),
        st.binary(),
        st.datetimes(),
    ]

    @settings(max_examples=15)
    @given(st.lists(st.tuples(*(st.none() | each for each in values)), min_size=1, max_size=20))
    def round_trip(rows):
        flat = [
            v for index, row in enumerate(rows) for v in (index, *row[:4], row[4] and str(row[4]))
        ]
        database.execute("DELETE FROM t")
        marks = ", ".join(["(%s, %s, %s, %s, %s, %s)"] * len(rows))
        database.execute(f"INSERT INTO t VALUES {marks}", flat)
        _, *found = carried(database.url, query="SELECT * FROM t ORDER BY c0").values()
        columns = zip(logical, zip(*rows, strict=True), strict=True)
        assert found == [Column.from_python(Field("", t), v).values.to_list() for t, v in columns]

    round_trip()


def test_four_byte_floats_keep_their_value_and_agree(postgres, mariadb, carried):
    packed = [struct.pack("I", bits) for bits in range(0x00800000, 0x7F000000, 4_000_037)]
    numbers = [struct.unpack("f", each)[0] for each in packed]
    for database in (postgres, mariadb):
        create(database, ["float4"], [])
        database.execute(f"INSERT INTO t VALUES {', '.join(['(%s)'] * len(numbers))}", numbers)
    found = carried(postgres.url, table="t")
    assert [struct.pack("f", number) for number in found["c0"]] == packed
    assert carried(mariadb.url, table="t") == found


def test_zoned_timestamps_reach_python_in_utc(postgres):
    [row] = rowmill.read(
        "sql", url=postgres.url, query="SELECT '2024-01-01 01:00+01'::timestamptz t"
    )
    assert row == {"t": datetime(2024, 1, 1, tzinfo=UTC)}


def test_hard_values_reach_json_lines(postgres):
    query = """SELECT 0.71428571428571428571 n, '{"n":\n1.10}'::json doc, 'NaN'::float8 f,
        'infinity'::timestamp t, ''::bytea b, '' e, NULL x, ARRAY[9007199254740993] a"""
    done = rowmill_cli(
        "pipe", "from-sql", "--url", postgres.url, "--query", query, "to-jsonl", "--path", "-"
    )
    assert '"n":1.10' in done.stdout.replace(" ", "")
    assert parse_jsonl(done.stdout) == [
        {"n": Decimal("0.71428571428571428571"), "doc": {"n": Decimal("1.10")}, "f": "NaN"}
        | {"t": "infinity", "b": "", "e": "", "x": None, "a": [9007199254740993]}
    ]


def test_all_of_chinook_exports(tmp_path):
    path = shared_data("chinook/chinook.sqlite")
    source = rowmill.read("sql", url=f"sqlite:///{path}", tables="*")
    source.run(rowmill.destination("jsonl", path=tmp_path / "out"))
    original = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
    tables = original.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    assert len(tables) == 11
    for (table,) in tables:
        cursor = original.execute(f"SELECT * FROM {table}")
        names = [each[0] for each in cursor.description]
        wanted = [dict(zip(names, map(as_json, names, row), strict=True)) for row in cursor]
        assert read_jsonl(tmp_path / "out" / table) == wanted
    original.close()


def as_json(name, value):
    if name.endswith("Date"):
        return value.replace(" ", "T")
    return Decimal(repr(value)) if isinstance(value, float) else value

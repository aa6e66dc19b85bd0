"""The `query` step."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill import Batch, Change, Field, JobError, Op, RunError, Schema, Type
from rowmill.toolkit import encode_json
from support import ROWMILL, parse_jsonl, read_jsonl, rowmill_cli
from support.memory import Batches, Memory, as_columns
from support.strategies import json_values

SALES = Schema(
    "sales",
    [
        Field("who", Type.TEXT),
        Field("fruit", Type.TEXT),
        Field("n", Type.INTEGER),
        Field("price", Type.DECIMAL, precision=10, scale=2),
    ],
)
ROWS = [
    {"who": who, "fruit": fruit, "n": n, "price": Decimal(price)}
    for who, fruit, n, price in [
        ("zoe", "fig", 2, "0.10"),
        ("abe", "lime", 1, "0.20"),
        ("zoe", "lime", 1, "0.20"),
        ("max", "fig", 4, "0.10"),
    ]
]
OPEN = Schema("things", open=True)
both_forms = pytest.mark.parametrize("schema", [SALES, SALES.opened()], ids=["closed", "open"])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The temporary folder, in which no test may leave anything."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    assert not list(folder.iterdir())


def run(sql, *batches, **options):
    output = Memory()
    rowmill.read(Batches(list(batches))).add_step("query", sql=sql, **options).run(output)
    return output


def results(sql, schema=SALES, rows=ROWS):
    """Run a query with each row in a batch of its own."""
    make = Batch.from_documents if schema.open else as_columns
    return run(sql, *[make(schema, [row]) for row in rows] or [make(schema, [])]).rows


def column(logical, values, name="v"):
    return Batch.from_columns(Schema("t", [Field(name, logical)]), [pl.Series(values)])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "SELECT who, sum(n * price) AS owes FROM rows GROUP BY who ORDER BY owes DESC;",
            '[{"who":"zoe","owes":0.40},{"who":"max","owes":0.40},{"who":"abe","owes":0.20}]',
        ),
        (
            "SELECT fruit, sum(N) AS n FROM rows GROUP BY ALL -- a comment",
            '[{"fruit":"fig","n":6},{"fruit":"lime","n":2}]',
        ),
        ("SELECT DISTINCT who FROM rows LIMIT 2", '[{"who":"zoe"},{"who":"abe"}]'),
        ("SELECT DISTINCT ON (fruit) n FROM rows", '[{"n":2},{"n":1}]'),
        ("SELECT DISTINCT who FROM rows ORDER BY ALL LIMIT 1", '[{"who":"abe"}]'),
        ("SELECT count(*) AS n, NULL AS nothing FROM rows", '[{"n":4,"nothing":null}]'),
        ("SELECT list(price) AS l FROM rows WHERE n > 1", '[{"l":[0.10,0.10]}]'),
        ("SELECT who.upper() AS a, 1 AS A FROM rows LIMIT 1", '[{"a":"ZOE","A":1}]'),
        ("SELECT len(json_keys(to_json(r))) AS n FROM rows r LIMIT 1", '[{"n":4}]'),
        (
            "WITH RECURSIVE c(i) AS (SELECT min(n) FROM rows UNION FROM c SELECT 2) FROM c",
            '[{"i":1},{"i":2}]',
        ),
        ("SELECT #3 AS n FROM rows LIMIT 1", '[{"n":2}]'),
        ("SELECT count(*) AS n FROM rows a JOIN rows b USING (who)", '[{"n":6}]'),
        ("SELECT 3 - n AS rowid FROM rows", '[{"rowid":1},{"rowid":2},{"rowid":2},{"rowid":-1}]'),
        (
            "PIVOT rows ON fruit USING sum(n) GROUP BY who ORDER BY who; -- by name",
            '[{"who":"abe","fig":null,"lime":1},{"who":"max","fig":4,"lime":null},'
            '{"who":"zoe","fig":2,"lime":1}]',
        ),
        (
            "SELECT sum(fig) AS figs FROM (PIVOT rows ON fruit USING sum(n) GROUP BY who)",
            '[{"figs":6}]',
        ),
    ],
)
def test_results(sql, expected):
    assert encode_json(results(sql)).decode() == expected


def test_documents_can_be_grouped_and_pivoted():
    sql = "PIVOT rows ON fruit USING sum(N * price) GROUP BY who ORDER BY who DESC LIMIT 1"
    assert encode_json(results(sql, OPEN)) == b'[{"who":"zoe","fig":0.20,"lime":0.20}]'


def test_outputs_learn_the_fields_before_any_row_is_read():
    output = run("SELECT who, sum(price) AS p FROM rows GROUP BY 1", as_columns(SALES, ROWS))
    assert output.schemas == [
        Schema("sales", [Field("who", Type.TEXT), Field("p", Type.DECIMAL, precision=38, scale=2)])
    ]


@both_forms
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT count(*) AS c, sum(n * price) AS s FROM rows", [{"c": 0, "s": None}]),
        ("SELECT upper(who), sum(n) AS n FROM rows GROUP BY 1 ORDER BY n", []),
        ("FROM rows", []),
        ("PIVOT rows ON fruit USING sum(n)", []),
    ],
)
def test_empty_input(sql, expected, schema):
    assert results(sql, schema, []) == expected


@pytest.mark.parametrize(
    ("logical", "values"),
    [
        (Type.BOOLEAN, [True, False]),
        (Type.INTEGER, [-(2**63), 2**63 - 1]),
        (Type.INTEGER, pl.Series([0, 2**64 - 1], dtype=pl.UInt64)),
        (Type.FLOAT, [0.1, -0.0, 5e-324, float("inf"), float("nan")]),
        (Type.DECIMAL, ["0.50", "-1.10", "9" * 36 + ".99"]),
        (Type.TEXT, ["", "a\r\n\x00'\"", "日本"]),
        (Type.BYTES, [b"", b"\x00\xff"]),
        (Type.DATE, ["0001-01-01", "infinity"]),
        (Type.TIME, ["24:00:00", "03:04:05.000100"]),
        (Type.TIMESTAMP, ["2024-01-02T03:04:05", "2024-01-02T03:04:05.120000"]),
        (Type.TIMESTAMPTZ, ["2024-01-02T03:04:05.000001Z", "-infinity"]),
        (Type.INTERVAL, ["P1Y2M3DT-2H-0.5S", "PT100H"]),
        (Type.UUID, ["00000000-0000-4000-8000-00000000000a"]),
        (Type.JSON, ['{"a": 1.10}', "null", f'[{"9" * 30}, "{"9" * 30}", -1e999]']),
    ],
)
def test_values_come_back_unchanged(logical, values):
    values = pl.Series(values).extend_constant(None, 1)
    [batch] = run("FROM rows", column(logical, values, "^v$")).batches
    found = batch.column("^v$")
    assert (found.field.type, repr(found.values.to_list())) == (logical, repr(values.to_list()))


@pytest.mark.parametrize(
    "sql", ["FROM rows", "SELECT DISTINCT V AS w FROM rows", "SELECT * RENAME (v AS w) FROM rows"]
)
@pytest.mark.parametrize(
    "texts", [["1.5", "1.25", "100", "0"], ["10", "2.50", "-0.05"], ["100.0", "0.125"]]
)
def test_decimals_that_pass_through_keep_their_places(sql, texts):
    documents = results(sql, OPEN, [{"v": Decimal(text)} for text in texts])
    columns = run(sql, column(Type.DECIMAL, texts)).rows
    assert [str(v) for row in documents + columns for v in row.values()] == texts * 2


@pytest.mark.parametrize("selected", ["v::DECIMAL(9, 2) AS v", "* REPLACE (v::DECIMAL(9, 2) AS v)"])
def test_a_cast_sets_the_places(selected):
    rows = run(f"SELECT {selected} FROM rows", column(Type.DECIMAL, ["1.5", "1.25", None])).rows
    assert encode_json(rows) == b'[{"v":1.50},{"v":1.25},{"v":null}]'


@pytest.mark.parametrize(
    "sql",
    [
        "PIVOT rows ON fruit USING sum({})",
        "pivot rows on upper(who) /* é */, fruit IN ('fig'), n -- all\nusing max({});",
        "SELECT count(*) FROM (PIVOT (SELECT who, {} AS p FROM rows) ON who)",
        "PIVOT (SELECT who, {} AS p FROM rows) ON who",
    ],
)
def test_a_pivot_rounds_only_when_asked(sql):
    with pytest.raises(JobError, match="would be rounded"):
        results(sql.format("coalesce(price * price, 0.12345::DECIMAL(38, 5))"))
    assert results(sql.format("price::DECIMAL(9, 0)"))


def test_in_an_incremental_job_it_sees_the_new_rows_alone(tmp_path):
    (tmp_path / "job.yaml").write_text(
        "source: {uses: sql, with: {url: 'sqlite:///s.db', table: t, incremental: {cursor: n}}}\n"
        "transform: [{uses: query, with: {sql: SELECT sum(n) AS total FROM rows}}]\n"
        "output: [{uses: jsonl, with: {path: out}}]\n"
    )
    for new in ([1, 2], [], [4]):
        with sqlite3.connect("s.db") as database:
            database.execute("CREATE TABLE IF NOT EXISTS t (n INTEGER PRIMARY KEY)")
            database.executemany("INSERT INTO t VALUES (?)", zip(new))
        rowmill_cli("run", "job.yaml")
    assert read_jsonl(tmp_path / "out" / "t") == [{"total": 3}, {"total": 4}]


def test_long_json_numbers_keep_their_digits():
    long = "12345678901234567890.123456789"
    batch = column(Type.JSON, [f'{{"a":{long},"b":"\\u00312"}}'])
    assert run("SELECT v, v->>'a' AS a FROM rows", batch).rows == [
        {"v": {"a": Decimal(long), "b": "12"}, "a": long}
    ]


@settings(max_examples=8)
@given(st.lists(st.lists(json_values, max_size=2), min_size=1, max_size=4))
def test_documents_come_back_unchanged(values):
    rows = [{"v": value} for value in values]
    assert encode_json(results("FROM rows", OPEN, rows)) == encode_json(rows)


def test_a_column_of_documents_gets_the_type_that_holds_all_its_values():
    rows = [
        {"n": None, "mixed": 1},
        {},
        {"n": 10**20, "mixed": "1", "late": True},
        {"n": 1, "never": None},
        {"n": Decimal("1E-7"), "mixed": [Decimal("1.0")]},
    ]
    sql = "SELECT sum(n) AS n, count(late) AS late, sum(never) AS never FROM rows"
    total = Decimal("100000000000000000001.0000001")
    assert results(sql, OPEN, rows) == [{"n": total, "late": 1, "never": None}]
    mixed = [row["mixed"] for row in results("SELECT mixed FROM rows", OPEN, rows)]
    assert encode_json(mixed) == b'[1,null,"1",null,[1.0]]'
    with pytest.raises(JobError, match="'mixed' is JSON"):
        results("SELECT sum(mixed) FROM rows", OPEN, rows)


KEYS = random.Random(1).choices(range(5_000), k=150_000)
FIRSTS = sorted({key: at for at, key in reversed(list(enumerate(KEYS)))}.values())


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT i FROM rows ORDER BY k DESC", sorted(range(len(KEYS)), key=lambda i: -KEYS[i])),
        ("SELECT i, count(*) OVER (PARTITION BY k) FROM rows", range(len(KEYS))),
        ("FROM rows WHERE k IN (SELECT k FROM rows)", range(len(KEYS))),
        ("FROM rows QUALIFY row_number() OVER (PARTITION BY k ORDER BY rowid) = 1", FIRSTS),
        ("SELECT DISTINCT ON (k) * FROM rows", FIRSTS),
        ("SELECT k, first(i) AS i FROM rows GROUP BY k", FIRSTS),
        ("SELECT unnest([2 * i, 2 * i + 1]) AS i FROM rows", range(2 * len(KEYS))),
    ],
    ids=["ties", "window", "subquery", "qualify", "distinct", "groups", "unnest"],
)
def test_input_order_decides_what_the_query_leaves_open(sql, expected):
    frame = pl.DataFrame({"k": KEYS}).with_row_index("i")
    found = rowmill.resource(frame, name="t").add_step("query", sql=sql).to_polars()
    assert found["i"].to_list() == list(expected)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("DELETE FROM rows", "one SELECT"),
        ("CREATE TABLE t AS PIVOT rows ON who", "one SELECT"),
        ("WITH gone AS (DELETE FROM rows RETURNING *) FROM gone", "one SELECT"),
        ("SELEC who", "not valid SQL"),
        ("SELECT prise FROM rows", "no field 'prise'; did you mean 'price'"),
        ("SELECT * FROM sales", "The input is named rows"),
        ("SELECT who, who FROM rows", "2 fields named 'who'"),
        ("SELECT * FROM 'other.csv'", "no file or network"),
        ("SELECT * FROM read_text('other.csv')", "no file or network"),
        ("SELECT coalesce(price * price, 0.12345::DECIMAL(38, 5)) FROM rows", "would be rounded"),
    ],
)
def test_planning_refuses(sql, message, tmp_path):
    (tmp_path / "other.csv").write_text("a\n1\n")
    source = Batches([as_columns(SALES, ROWS)])
    with pytest.raises(JobError, match=message):
        rowmill.read(source).add_step("query", sql=sql).run(Memory())
    assert not source.demands


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT who::INTEGER FROM rows", "TRY_CAST"),
        ("SELECT error(who) FROM rows", "may quote a value"),
        ("SELECT n / (n - 4) FROM rows", "division by zero"),
        ("PIVOT rows ON who::INTEGER", "TRY_CAST"),
        ("SELECT zoa FROM (PIVOT rows ON who)", "no field 'zoa'"),
        ("SELECT *, count(*) FROM (PIVOT rows ON who GROUP BY n) GROUP BY n", "does not fit"),
        ("PIVOT rows ON if(n = 2, upper(who), who)", "letter case"),
    ],
)
def test_errors_quote_no_value(sql, message):
    with pytest.raises(rowmill.RowmillError, match=message) as caught:
        results(sql)
    assert not any(row["who"] in str(caught.value).lower() for row in ROWS)


@pytest.mark.parametrize(
    ("logical", "good", "bad"),
    [
        (Type.DATE, "2024-01-01", "0000-00-00"),
        (Type.TIME, "01:00:00", "30:00:00"),
        (Type.DECIMAL, "1", "NaN"),
        (Type.TIMESTAMP, "2024-01-01T00:00:00", "2024-01-01T00:00:00.000000001"),
    ],
)
def test_a_value_that_sql_cannot_hold_is_a_bad_row_only_if_it_is_used(logical, good, bad):
    batch = column(logical, [good, bad])
    with pytest.raises(RunError, match=r"row 2.*'v'"):
        run("FROM rows", batch)
    assert run("SELECT count(*) AS n FROM rows", batch).rows == [{"n": 2}]


def test_what_no_sql_column_can_hold():
    with pytest.raises(JobError, match="cannot tell 'mail' from 'Mail'"):
        results("FROM rows", OPEN, [{"mail": 1}, {"Mail": 2}])
    with pytest.raises(RunError, match="more than 38 digits between them"):
        results("FROM rows", OPEN, [{"v": Decimal("1E+30")}, {"v": Decimal("1E-30")}])


def test_a_field_named_rowid_is_like_any_other():
    numbers = random.Random(2).sample(range(-500, 500), 1000)
    found = run("FROM rows", column(Type.INTEGER, numbers, "rowid")).rows
    assert [row["rowid"] for row in found] == numbers


def test_changes_are_refused():
    changes = Batch.from_changes(SALES, [Change(op=Op.INSERT, after=ROWS[0])])
    with pytest.raises(JobError, match="needs the whole input"):
        run("FROM rows", changes)


def test_protection_must_come_first():
    def sales():
        return rowmill.read(Batches([as_columns(SALES, ROWS)])).add_map(dict)

    sql = "SELECT who AS buyer FROM rows GROUP BY who"
    with pytest.raises(JobError, match=r"temporary files would hold values that .*hash"):
        sales().add_step("query", sql=sql).add_step("hash", fields=["buyer"]).run(Memory())
    buyers = sales().add_step("hash", fields=["who"]).add_step("query", sql=sql)
    assert [len(row["buyer"]) for row in buyers] == [64] * 3


@pytest.mark.parametrize(("count", "where"), [(3, "any row"), (12_000, "the first")])
def test_no_row_reaches_the_disk_while_a_rule_may_be_misspelt(count, where, monkeypatch):
    def hashed(rule, *more):
        batches = [Batch.from_documents(OPEN, rows) for rows in ([{"n": 1}] * count, *more)]
        rows = rowmill.read(Batches(batches)).add_step("hash", fields=[rule])
        return list(rows.add_step("query", sql="SELECT count(n) AS n FROM rows"))

    assert count > 3 or hashed("mail", [{"n": 2, "mail": "a"}]) == [{"n": 4}]
    monkeypatch.setattr(tempfile, "tempdir", "missing")  # so that any file would fail
    with pytest.raises(RunError, match="missing"):
        hashed("n")
    with pytest.raises(JobError, match=f"'mial' matches no field in {where}"):
        hashed("mial")


def test_the_summary_preview_and_trace(tmp_path):
    with sqlite3.connect("shop.db") as database:
        database.execute("CREATE TABLE sales (n INTEGER)")
        database.executemany("INSERT INTO sales VALUES (?)", [(n,) for n in range(100)])
    (tmp_path / "job.yaml").write_text(
        "source: {uses: sql, with: {url: 'sqlite:///shop.db', table: sales}}\n"
        "transform: [{uses: query, with: {sql: SELECT sum(n) AS total FROM rows}}]\n"
        "output: [{uses: jsonl, with: {path: '-'}}]\n"
    )
    done = rowmill_cli("run", "job.yaml")
    assert parse_jsonl(done.stdout) == [{"total": 4950}]
    assert "100 read, 1 written, 0 filtered" in done.stderr
    assert "rows in 100, rows out 1" in done.stderr
    [batch] = rowmill.host.stream(
        rowmill.load_jobs(tmp_path / "job.yaml", rowmill.Registry.installed()), limit=2
    )
    assert batch.documents() == [{"total": 4950}]
    assert "  held\n" in rowmill_cli("trace", "job.yaml").stdout


def test_a_sort_larger_than_its_memory_spills_to_a_private_folder(scratch):
    sql = "SELECT i, repeat(md5(i::TEXT), 4) AS t FROM range(700_000) n(i) ORDER BY t"
    rows = rowmill.resource([{}], name="t").add_step("query", sql=sql, memory_megabytes=64)
    batches = rowmill.host.stream([rows.job()])
    last = next(batches).documents()[-1]["t"]
    [folder] = scratch.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert sum(file.stat().st_size for file in folder.iterdir()) > 2**20
    assert last < next(batches).documents()[0]["t"]
    batches.close()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_stopped_run_leaves_nothing(number, scratch, tmp_path):
    (tmp_path / "in.jsonl").write_text("{}\n")
    sql = "SELECT md5(i::TEXT) AS t FROM range(100_000_000) n(i) ORDER BY t"
    command = [ROWMILL, "pipe", "from-jsonl", "--path", "in.jsonl", "query", "--sql", sql]
    command += ["--memory-megabytes", "64", "to-jsonl", "--path", "out.jsonl"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            wait_until(lambda: any(scratch.glob("rowmill-query-*/*")))
            os.killpg(process.pid, number)
            assert b"query" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    wait_until(lambda: not any(scratch.iterdir()))
    assert not (tmp_path / "out.jsonl").exists()

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import dlt
import duckdb
import polars as pl
import pytest

import rowmill
from support import rowmill_cli

DUCKDB = {"destination": "duckdb", "credentials": "out.duckdb", "dataset": "crm"}
SOURCES = """
import dlt

@dlt.source
def crm(count):
    @dlt.resource(primary_key="id")
    def users():
        yield [{"id": n, "email": f"raw{n}@example.com"} for n in range(count)]

    @dlt.transformer(data_from=users, table_name="logins")
    def of_users(page):
        yield [{"Größe": user["id"], "email": user["email"]} for user in page]

    return users, of_users
"""


def in_duckdb(sql):
    with duckdb.connect("out.duckdb") as connection:
        return connection.execute(sql).fetchall()


def load(rows, options=DUCKDB, name="items", **own):
    resource = rowmill.resource(rows, name=name, table_name="items", primary_key="id")
    return resource.run(rowmill.destination("dlt", **options, **own))


@pytest.fixture
def telemetry(api, monkeypatch):
    """Leave dlt's telemetry on for child processes, and return the server that would get it."""
    listener = api(lambda _: {})
    monkeypatch.delenv("RUNTIME__DLTHUB_TELEMETRY")
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY_ENDPOINT", listener.url)
    return listener


def test_a_job_from_dlt_to_dlt_leaves_no_raw_row_and_reports_nothing(scratch, tmp_path, telemetry):
    Path("own.py").write_text(SOURCES)
    job = {
        "source": {"uses": "dlt", "with": {"resource": "own.py:crm", "arguments": {"count": 2}}},
        "transform": [{"uses": "hash", "with": {"fields": ["email"]}}],
        "output": [{"uses": "dlt", "with": DUCKDB}],
    }
    Path("job.yaml").write_text(json.dumps(job))
    done = rowmill_cli("run", tmp_path / "job.yaml", cwd=scratch, env={"TMPDIR": str(scratch)})
    assert telemetry.requests == []
    assert "Größe to gr_e" in done.stderr
    joined = "SELECT id, gr_e FROM crm.users JOIN crm.logins USING (email) ORDER BY id"
    assert in_duckdb(joined) == [(0, 0), (1, 1)]
    assert list(scratch.iterdir()) == []
    assert [f for f in Path().rglob("*") if f.is_file() and b"raw1@" in f.read_bytes()] == []


def test_telemetry_stops_where_the_script_used_dlt_first(telemetry):
    program = f"""import dlt; dlt.pipeline("own")
import rowmill
rowmill.resource([{{"a": 1}}]).run(rowmill.destination("dlt", **{DUCKDB}))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert in_duckdb("SELECT * FROM crm.rows") == [(1,)]
    assert telemetry.requests == []


def test_a_resource_keeps_its_maps_and_ignores_another_pipelines_state():
    @dlt.resource(primary_key="id")
    def events(at=dlt.sources.incremental("id")):  # noqa: B008
        yield [{"id": 1}, {"id": 2}]

    own = dlt.pipeline("own", destination=dlt.destinations.duckdb("own.duckdb"))
    own.extract(events())
    resource = events().add_map(lambda row: row | {"seen": True})
    assert list(rowmill.read("dlt", resource=resource)) == [{"id": n, "seen": True} for n in (1, 2)]
    own.deactivate()


def test_a_used_up_generator_is_refused():
    source = rowmill.read("dlt", resource=dlt.resource(({"n": n} for n in (1, 2)), name="once"))
    assert len(list(source)) == 2
    with pytest.raises(rowmill.JobError, match="read already"):
        list(source)


EXACT = {
    "id": 2**63 - 1,
    "huge": 10**30,
    "price": Decimal("0.12345678901234567891"),
    "tiny": Decimal("1E-7"),
    "ratio": float("inf"),
    "flag": False,
    "blank": "",
    "words": '\uf026 2024-01-01T00:00:00Z "ü",\\N\r\n',
    "blob": b"\x00\xff\\",
    "day": date(1, 1, 1),
    "clock": time(1, 2, 3, 4),
    "naive": datetime(2024, 3, 31, 2, 30, 0, 1),
    "aware": datetime(2024, 1, 1, tzinfo=UTC),
}


@pytest.mark.parametrize("store", ["duckdb", "postgres"])
def test_values_arrive_exactly_in_every_mode(store, postgres):
    options, query = DUCKDB, in_duckdb
    if store == "postgres":
        options = DUCKDB | {"destination": "postgres", "credentials": postgres.url}
        query = postgres.execute
    odd = {"nested": {"a": [Decimal("0.10000000000000000001")]}, "wide": 10**40, "mixed": "1"}
    load([EXACT | odd, {"id": 1, "mixed": 1}], options)
    first, second = query(f"SELECT {', '.join(EXACT)} FROM crm.items ORDER BY id DESC")
    assert [bytes(v) if isinstance(v, memoryview) else v for v in first] == list(EXACT.values())
    assert set(second) == {1, None}
    texts = query("SELECT nested::text, wide, mixed::text FROM crm.items ORDER BY id DESC")
    assert texts[0][0].replace(" ", "") == '{"a":[0.10000000000000000001]}'
    assert [row[1:] for row in texts] == [(str(10**40), '"1"'), (None, "1")]

    load([{"id": 1, "tiny": 2}, {"id": 2, "tiny": 3}, {"id": 1, "tiny": 4}], options, mode="merge")
    assert query("SELECT id, tiny FROM crm.items WHERE id < 9 ORDER BY id") == [(1, 4), (2, 3)]
    assert query("SELECT count(*) FROM crm_rowmill_staging.items") == [(0,)]
    finer = [{"id": 3, "tiny": Decimal("1E-12")}]
    with pytest.raises(rowmill.RunError, match=r"items.tiny is decimal\(38, 9\)"):
        load(finer, options, mode="append")
    with pytest.raises(rowmill.JobError, match="not made by this job"):
        load(finer, options, name="other")
    load(finer, options)
    assert query("SELECT * FROM crm.items") == [(3, Decimal("1E-12"))]
    load([], options)
    assert query("SELECT * FROM crm.items") == []


def test_nothing_is_loaded_before_the_commit_and_the_folder_is_private(scratch):
    load([{"id": 1}])
    modes = []

    def rows():
        yield [{"id": n} for n in range(100)]
        modes.extend(path.stat().st_mode & 0o777 for path in scratch.iterdir())
        raise ValueError

    with pytest.raises(rowmill.RunError):
        load(rows)
    with pytest.raises(rowmill.RunError, match="names both 'aB' and 'a_b'"):
        load([{"aB": 1, "a_b": 2}])
    assert modes == [0o700]
    assert list(scratch.iterdir()) == []
    assert in_duckdb("SELECT * FROM crm.items") == [(1,)]


def test_a_failed_load_quotes_no_row_and_keeps_the_table(postgres, capfd):
    options = DUCKDB | {"destination": "postgres", "credentials": postgres.url}
    load([{"id": 1, "name": "a"}], options)
    postgres.execute("ALTER TABLE crm.items ADD CHECK (length(name) < 3)")
    with pytest.raises(
        rowmill.RunError, match=r"items: CheckViolation: .*items_name_check"
    ) as raised:
        load([{"id": 2, "name": "Quoted"}], options)
    assert "Quoted" not in str(raised.value) + capfd.readouterr().err
    with pytest.raises(rowmill.RunError, match="name holds a NUL"):
        load([{"id": 2, "name": "\0"}], options)
    assert postgres.execute("SELECT * FROM crm.items") == [(1, "a")]


def test_an_incremental_job_merges():
    with closing(sqlite3.connect("in.db", isolation_level=None)) as source:
        source.execute("CREATE TABLE items (id integer PRIMARY KEY, version integer)")
        for rows in ("(1, 1), (2, 1)", "(2, 2), (3, 2)"):
            source.execute(f"REPLACE INTO items VALUES {rows}")
            options = {"url": "sqlite:///in.db", "incremental": {"cursor": "version"}}
            output = rowmill.destination("dlt", destination="duckdb", credentials="out.duckdb")
            pipeline = rowmill.pipeline("sync", destination=output, dataset_name="crm")
            pipeline.run(rowmill.read("sql", table="items", **options))
    assert in_duckdb("SELECT * FROM crm.items ORDER BY id") == [(1, 1), (2, 2), (3, 2)]


def test_a_table_made_empty_takes_rows_later_and_a_narrow_column_is_refused():
    frame = pl.DataFrame({"id": [1], "ratio": [0.123456789012]})
    load(frame.clear())
    load(frame)
    assert in_duckdb("SELECT * FROM crm.items") == [(1, 0.123456789012)]
    in_duckdb("CREATE TABLE crm.narrow (id bigint, ratio real)")
    with pytest.raises(rowmill.RunError, match="ratio is real at the destination"):
        load(frame, table="narrow", mode="append")


def test_files_are_replaced_only_by_the_job_that_made_them():
    options = {"destination": "filesystem", "settings": {"bucket_url": "lake"}, "dataset": "crm"}
    for number in (1, 2):
        load([{"id": number}], options)
    with pytest.raises(rowmill.JobError, match="not made by this job"):
        load([{"id": 3}], options, name="other")
    assert pl.read_parquet("lake/crm/items/*").rows() == [(2,)]


def test_a_dataset_with_the_name_of_dlts_staging_is_left_alone():
    in_duckdb("CREATE SCHEMA crm_staging; CREATE TABLE crm_staging.items AS SELECT 9::bigint AS id")
    load([{"id": 1}])
    assert in_duckdb("SELECT * FROM crm_staging.items") == [(9,)]


@pytest.mark.parametrize("mode", [None, "append", "merge"])
def test_a_dropped_table_is_made_again(mode):
    load([{"id": 1, "name": "a"}], mode=mode)
    in_duckdb("DROP TABLE crm.items")
    load([{"id": 2, "name": "b"}], mode=mode)
    in_duckdb("DROP TABLE crm.items")
    load([{"id": 3, "name": 4}], mode=mode)
    assert in_duckdb("SELECT * FROM crm.items") == [(3, 4)]


@pytest.mark.parametrize(
    ("rows", "mode"),
    [([{"id": 1}], "append"), ([], None), (pl.DataFrame({"id": [1]}).clear(), None)],
)
def test_any_first_load_can_be_replaced_with_other_types(rows, mode):
    load(rows, mode=mode)
    for value in ("a", 2):
        load([{"id": value}], mode="replace")
        assert in_duckdb("SELECT * FROM crm.items") == [(value,)]


@pytest.mark.parametrize("loss", ["TABLE crm.items", "SCHEMA crm CASCADE"])
def test_an_incremental_job_notices_that_its_rows_are_gone(loss):
    job = {
        "source": {"uses": "jsonl", "with": {"path": "items-*.jsonl", "incremental": True}},
        "output": [{"uses": "dlt", "with": DUCKDB}],
    }
    Path("job.yaml").write_text(json.dumps(job))
    for number, text in enumerate(["\n", '{"id": 1}']):  # a first load without rows is no loss
        Path(f"items-{number}.jsonl").write_text(text)
        rowmill_cli("run", "job.yaml")
    in_duckdb(f"DROP {loss}")
    Path("items-2.jsonl").write_text('{"id": 2}')
    assert "rowmill reset" in rowmill_cli("run", "job.yaml", code=2).stderr
    rowmill_cli("reset", "--dir", "job.yaml")
    rowmill_cli("run", "job.yaml")
    assert in_duckdb("SELECT * FROM crm.items ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (DUCKDB | {"settings": {"create_indexs": True}}, "did you mean 'create_indexes'"),
        (DUCKDB | {"credentials": "CRM.duckdb"}, "a file from a dataset of its name"),
        ({"destination": "filesystem", "dataset": "crm"}, "no value for bucket_url; give it"),
        ({"destination": "postgres", "dataset": "crm"}, "no value for credentials.database, "),
    ],
)
def test_a_mistake_in_the_options_is_named(options, message):
    with pytest.raises(rowmill.JobError, match=message):
        load([{"id": 1}], options)


def test_a_renamed_dataset_is_in_the_summary():
    Path("items.jsonl").write_text('{"id": 1}')
    output = ["--destination", "duckdb", "--credentials", "out.duckdb", "--dataset", "My-Data"]
    done = rowmill_cli("pipe", "from-jsonl", "--path", "items.jsonl", "to-dlt", *output)
    assert "renames the dataset My-Data to my_data" in done.stderr
    assert in_duckdb("SELECT * FROM my_data.items") == [(1,)]


def test_a_resources_missing_secret_and_its_own_error_are_named():
    @dlt.resource
    def failing(crm_token: str = dlt.secrets.value):
        yield {"id": 1}
        raise KeyError("Quoted")

    with pytest.raises(rowmill.JobError, match="no value for crm_token; give it in 'arguments'"):
        list(rowmill.read("dlt", resource=failing))
    with pytest.raises(rowmill.RunError, match=r"(?s)KeyError.* in failing") as raised:
        list(rowmill.read("dlt", resource=failing, arguments={"crm_token": "given"}))
    assert "Quoted" not in str(raised.value)

"""What a dlt output leaves of earlier rows, and what it says of a load that fails."""

import tomllib
from pathlib import Path

import duckdb
import pytest

import rowmill
from rowmill import Batch, Context, Schema, Start
from rowmill_dlt.components import DltDestination
from support import ROOT

DUCKDB = {"destination": "duckdb", "credentials": "out.duckdb", "dataset": "crm"}
PEOPLE = Schema("people", key=("id",), open=True)
RAW = [{"id": 1, "phone": "raw-1"}, {"id": 2, "phone": "raw-2"}]


def started(start, mode, schema=PEOPLE, options=DUCKDB):
    load = DltDestination(**options, mode=mode).plan([schema], Context())
    load.start(start, reconciles=False)
    return load


def write(load, rows, schema=PEOPLE):
    load.begin()
    writer = load.writer(schema, 0, Context())
    if rows:
        writer.write(Batch.from_documents(schema, rows))
    load.commit([writer.finish()] if rows else [], Context())


def in_duckdb(sql):
    with duckdb.connect("out.duckdb") as connection:
        return connection.execute(sql).fetchall()


def everything():
    tables = in_duckdb("SELECT table_schema, table_name FROM information_schema.tables")
    return str([in_duckdb(f"SELECT * FROM {dataset}.{name}") for dataset, name in tables])


@pytest.mark.parametrize(("mode", "ids"), [("append", [(2,), (2,)]), ("merge", [(2,)])])
def test_earlier_rows_are_named_until_a_reset_replaces_them(mode, ids, scratch):
    load = started(Start.FULL, mode)
    assert load.leftovers(PEOPLE) is None
    write(load, RAW)
    assert "crm.people" in started(Start.FULL, mode).leftovers(PEOPLE)
    assert started(Start.FULL, "replace").leftovers(PEOPLE) is None
    assert list(scratch.iterdir()) == []
    load = started(Start.RESET, mode)
    assert load.leftovers(PEOPLE) is None
    write(load, [{"id": 2}, {"id": 2}])
    assert in_duckdb("SELECT id FROM crm.people") == ids
    assert "raw-" not in everything()


@pytest.mark.parametrize("rows", [[], [{"n": 1}]])
def test_a_reset_needs_neither_rows_nor_the_old_key(rows):
    by_phone, keyless = Schema("people", key=("phone",), open=True), Schema("people", open=True)
    write(started(Start.FULL, "merge", by_phone), RAW, by_phone)
    write(started(Start.RESET, "append", keyless), rows, keyless)
    assert in_duckdb("SELECT count(*) FROM crm.people") == [(len(rows),)]
    assert "raw-" not in everything()


def test_a_truncation_is_refused():
    load = started(Start.FIRST, "merge")
    load.begin()
    with pytest.raises(rowmill.JobError, match="cannot replace people alone"):
        load.writer(PEOPLE, 0, Context()).write(Batch.truncation(PEOPLE))
    load.abort()


def test_a_reset_spares_a_table_that_the_job_never_loaded():
    in_duckdb("CREATE SCHEMA crm; CREATE TABLE crm.people AS SELECT 9::bigint AS id")
    assert started(Start.FULL, "append").leftovers(PEOPLE) is None
    write(started(Start.RESET, "append"), [{"id": 1}])
    assert in_duckdb("SELECT id FROM crm.people ORDER BY id") == [(1,), (9,)]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("RAISE 'no call to % or %', NEW.phone, NEW.id", "RaiseException: no call to … … or …"),
        ("PERFORM NEW.phone::int", "invalid input syntax for type integer: …"),
    ],
)
def test_a_failed_load_gives_its_cause_and_leaves_no_value(postgres, statement, cause):
    options = DUCKDB | {"destination": "postgres", "credentials": postgres.url}
    write(started(Start.FULL, "merge", options=options), RAW)
    postgres.execute(
        f"CREATE FUNCTION refuse() RETURNS trigger AS $$ BEGIN {statement}; END $$ "
        "LANGUAGE plpgsql; CREATE TRIGGER refuse BEFORE INSERT ON crm.people "
        "FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    with pytest.raises(rowmill.RunError, match=f"the table people: .*{cause};"):
        write(started(Start.FULL, "merge", options=options), [{"id": 77, "phone": "Jo Röe"}])
    assert postgres.execute("SELECT * FROM crm_rowmill_staging.people") == []


def test_a_destination_of_dlts_leads_to_the_plugin(monkeypatch):
    """The metadata is written from the checkout, since the installed one may be older."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    group, folder = "rowmill.destinations.within", Path("site/listed-1.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: listed\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in groups[group].items())]
    (folder / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(folder.parent.absolute())
    with pytest.raises(rowmill.JobError, match="'dlt' with its option destination='bigquery'"):
        rowmill.pipeline("p", destination="bigquery")
    with pytest.raises(rowmill.JobError, match=r"install the plugin that has it$"):
        rowmill.pipeline("p", destination="elsewhere")

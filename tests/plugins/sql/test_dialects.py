"""The hook `rowmill_sql_dialects`, and `check_dialect`."""

import re
import runpy
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import rowmill
import rowmill_sql
from rowmill.testing import ContractError
from rowmill_sql import Dialect, check_dialect
from support import ROOT
from support.environments import Environment, pin_versions, run, with_their_plugins
from support.sql_targets import rows_of, tables_of

EXAMPLE = ROOT / "docs" / "examples" / "psycopg-dialect"


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(EXAMPLE / "rowmill_psycopg" / "dialect.py"))


def url_of(postgres):
    return "psycopg://" + postgres.url.partition("://")[2]


def with_dialect(name="psycopg", **members):
    registry = rowmill.Registry.installed()
    hook = rowmill.hookimpl(lambda _self: {name: Dialect(**members)})
    registry.add("example", type("Plugin", (), {"rowmill_sql_dialects": hook})())
    return registry


def test_the_built_in_dialects_keep_the_contract(target):
    check_dialect(target.url + "?ssl=false" * (target.scheme == "mysql"))
    assert tables_of(target) == ["_rowmill_state"]
    assert rows_of(target, "_rowmill_state") == []


def test_the_defaults_keep_the_contract(postgres, example):
    registry = with_dialect(reader=example.Reader, writer=example.Writer)
    check_dialect(url_of(postgres), schema="odd %s", registry=registry)


def test_a_writer_alone_with_ordinary_tables_as_stages_keeps_it_too(postgres, example):
    registry = with_dialect(writer=type("Writer", (example.Writer,), {"is_server": True}))
    check_dialect(url_of(postgres), schema="odd %s", helper_url=postgres.url, registry=registry)


def test_the_check_names_each_broken_promise(postgres, example):
    class Keyless(example.Reader):
        def primary_key(self, namespace, table):
            return ()

    class Careless(example.Writer):
        def delete_keys(self, table, key, source):
            pass

        def start_transaction(self):
            pass

    with pytest.raises(ContractError) as raised:
        check_dialect(url_of(postgres), registry=with_dialect(reader=Keyless, writer=Careless))
    assert set(raised.value.problems) == {
        "primary key",
        "failed commits",
        "changes and checkpoints",
    }


def test_a_dialect_may_only_read_or_only_write(postgres, example):
    url = url_of(postgres)
    reads, writes = with_dialect(reader=example.Reader), with_dialect(writer=example.Writer)
    check_dialect(url, helper_url=postgres.url, registry=reads)
    with pytest.raises(rowmill.JobError, match="helper_url"):
        check_dialect(url, registry=writes)
    with pytest.raises(ContractError, match="cannot read from psycopg"):
        check_dialect(url, helper_url=url, registry=writes)
    with pytest.raises(ContractError, match="cannot write to psycopg"):
        check_dialect(url, helper_url=url, registry=reads)


def test_replacing_keeps_what_others_attached_to_a_table(postgres, example):
    registry = with_dialect(writer=example.Writer)

    def load(*rows):
        output = rowmill.destination("sql", url=url_of(postgres), key=["id"])
        job = rowmill.resource(list(rows), name="people").job([output], registry=registry)
        rowmill.host.run([job])

    load({"id": 1, "name": "a"}, {"id": 2, "name": "b"})
    postgres.execute("CREATE TABLE notes (id bigint REFERENCES people ON DELETE CASCADE)")
    postgres.execute("INSERT INTO notes VALUES (1); CREATE VIEW names AS SELECT name FROM people")
    load({"id": 1, "name": "c"})
    assert rows_of(postgres, "names") == [("c",)]
    assert rows_of(postgres, "notes") == [(1,)]


@pytest.mark.parametrize(
    ("name", "message"),
    [("sqlite", "provided by both .* and example"), ("other", "no_such_driver:A failed to load")],
)
def test_a_faulty_dialect_is_named(name, message):
    registry = with_dialect(name, reader="no_such_driver:A", writer="no_such_driver:A")
    with pytest.raises((rowmill.JobError, ContractError), match=message):
        check_dialect(f"{name}:///shop", registry=registry)


def test_a_job_imports_only_its_own_driver(sqlite):
    sqlite.execute("CREATE TABLE t (a)")
    code = (
        "import sys, rowmill\n"
        f"list(rowmill.read('sql', url={sqlite.url!r}, table='t'))\n"
        "print(*{'sqlite3', 'psycopg2', 'pymysql', 'duckdb', 'sqlalchemy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["sqlite3"]


def test_the_manual_shows_the_example_and_only_public_names():
    page = (ROOT / "docs" / "writing-a-dialect.md").read_text(encoding="utf-8")
    blocks = re.findall(r'```\w+ title="psycopg-dialect/(.*?)"\n(.*?)```', page, re.S)
    assert len(blocks) == 4
    for path, code in blocks:
        assert (EXAMPLE / path).read_text(encoding="utf-8") == code
    assert all(getattr(rowmill_sql, name) is not None for name in rowmill_sql.__all__)


def test_the_example_works_as_a_plugin_file_and_installed_with_pip(postgres, tmp_path, monkeypatch):
    ignored = shutil.ignore_patterns("__pycache__")
    example, *members = (
        shutil.copytree(member, tmp_path / member.name, ignore=ignored)
        for member in (EXAMPLE, ROOT / "core", *with_their_plugins(ROOT, "sql"))
    )
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or each command compiles anew.
    environment = Environment(tmp_path / "environment", pin_versions(tmp_path / "versions.txt"))
    environment.uv_install("pip", "hatchling", "psycopg[binary]")
    environment.uv_install("--no-build-isolation", *members)
    postgres.execute("CREATE TABLE customers (id integer PRIMARY KEY, name text)")
    postgres.execute("INSERT INTO customers VALUES (1, 'Ada')")

    def run_job(*options, code=0, url=url_of(postgres)):  # noqa: B008
        command = [environment.bin / "rowmill", *options, "run", "job.yaml"]
        return run(*command, cwd=example, code=code, DATABASE_URL=url)

    assert "an unknown database" in run_job(code=2).stderr
    (file := tmp_path / "dialect.py").write_text(
        (example / "rowmill_psycopg" / "dialect.py").read_text()
        + "import rowmill, rowmill_sql\n@rowmill.hookimpl\ndef rowmill_sql_dialects():\n"
        + "    return {'psycopg': rowmill_sql.Dialect(reader=Reader, writer=Writer)}\n"
    )
    run_job("--plugin", file)
    assert rows_of(postgres, "copy.customers") == [(1, "Ada")]

    environment.pip_install("--no-deps", example)
    postgres.execute("INSERT INTO customers VALUES (2, 'Bo'); DELETE FROM customers WHERE id = 1")
    run_job()
    assert rows_of(postgres, "copy.customers") == [(1, "Ada"), (2, "Bo")]
    refused = run_job(code=1, url=url_of(postgres).replace(postgres.name, postgres.password))
    assert "cannot connect" in refused.stderr
    assert postgres.password not in refused.stderr

"""The manual's resuming source and its destination that takes changes."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from runpy import run_path

import pytest

import rowmill
from rowmill.testing import check_destination, check_source
from support import ROOT, example, rowmill_cli

FOLDER = ROOT / "docs/examples/journal-to-sqlite"
PLUGINS = ["--plugin", "journal.py", "--plugin", "documents.py"]


@pytest.fixture
def project(monkeypatch):
    monkeypatch.chdir(example(FOLDER.name))
    monkeypatch.syspath_prepend(Path.cwd())


def append(*entries):
    with Path("people.jsonl").open("a") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in entries)


def stored(path="mirror.sqlite", table="people"):
    with closing(sqlite3.connect(path)) as db:
        bodies = db.execute("SELECT body FROM rows WHERE name = ? ORDER BY key", [table])
        return [json.loads(body) for (body,) in bodies]


def run(code=0):
    return rowmill_cli("run", "mirror.yaml", *PLUGINS, code=code).stderr


def test_the_source_keeps_the_contract(project):
    from journal import Journal

    def add_rows():
        append({"op": "insert", "after": {"id": 9, "name": None}})
        return [{"id": 9, "name": None}]

    expected = [json.loads(line)["after"] for line in Path("people.jsonl").read_text().splitlines()]
    Path("empty.jsonl").touch()
    options, empty = {"path": "people.jsonl"}, {"path": "empty.jsonl"}
    check_source(Journal, options, expected=expected, empty=empty, add_rows=add_rows)


def test_the_destination_keeps_the_contract(project):
    from documents import Documents

    def read_back(folder, table):
        return stored(folder / "out.sqlite", table)

    check_destination(Documents, {"path": "out.sqlite"}, read_back=read_back)


def test_a_job_resumes_and_mirrors_each_kind_of_change(project):
    assert "2 read" in run()
    assert stored() == [{"id": 1, "name": "Ada Stone"}, {"id": 2, "name": "Bo Rivers"}]

    append(*map(json.loads, Path("more.jsonl").read_text().splitlines()))
    assert "2 read" in run()
    assert stored() == [{"id": 3, "name": "Ada Woods"}]

    # A run that fails publishes neither its truncation nor its checkpoint.
    cy = {"id": 4, "name": "Cy Fields"}
    append({"op": "truncate"}, {"op": "insert", "after": cy | {"phone": "555 0104"}})
    good = Path("people.jsonl").read_bytes()
    append({"op": "insert"})
    assert f"people.jsonl, byte {len(good)}" in run(code=1)
    assert stored() == [{"id": 3, "name": "Ada Woods"}]

    Path("people.jsonl").write_bytes(good + b'{"op": "ins')  # still being written
    run()
    assert stored() == [cy]

    Path("people.jsonl").write_bytes((FOLDER / "people.jsonl").read_bytes())
    assert "rowmill reset" in run(code=1)
    rowmill_cli("reset", "--dir", "mirror.yaml", *PLUGINS)
    run()
    assert [row["id"] for row in stored()] == [1, 2]


def test_the_destination_keeps_fields_that_an_update_leaves_out():
    documents = run_path(FOLDER / "documents.py")["Documents"](path=Path("mirror.sqlite"))
    schema, context = rowmill.Schema("people", key=("id",), open=True), rowmill.Context()
    op, unchanged = rowmill.Op, frozenset({"bio"})
    changes = [
        rowmill.Change(op=op.INSERT, after={"id": 1, "bio": "long"}),
        rowmill.Change(op=op.UPDATE, after={"id": 1, "age": 3}, unchanged=unchanged),
        rowmill.Change(op=op.DELETE, before={"id": 1}),  # how the engine sends a changed key
        rowmill.Change(op=op.UPDATE, after={"id": 2, "age": 4}, unchanged=unchanged),
    ]
    load = documents.plan([schema], context)
    load.start(rowmill.Start.FIRST, reconciles=False)
    load.begin()
    load.writer(schema, 0, context).write(rowmill.Batch.from_changes(schema, changes))
    load.commit([], context)
    assert stored() == [{"id": 2, "age": 4, "bio": "long"}]


def test_the_page_shows_the_files_as_they_are():
    page = (ROOT / "docs/writing-connectors.md").read_text()
    shown = dict(re.findall(r'(?s)```\w+ title="(.+?)"\n(.*?)```', page))
    assert {"journal.py", "documents.py", "mirror.yaml"} <= shown.keys()
    assert shown == {name: (FOLDER / name).read_text() for name in shown}

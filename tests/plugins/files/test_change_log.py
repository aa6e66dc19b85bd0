"""A change stream written as a log."""

import json
from pathlib import Path

import attrs
import pytest

import rowmill
from rowmill import Batch, Change, Field, Op, Schema, Type
from support import parse_jsonl, read_jsonl
from support.memory import Batches, as_columns

FIELDS = [Field("id", Type.INTEGER, nullable=False), Field("bio", Type.TEXT, nullable=False)]
SCHEMA = Schema("t", FIELDS, key=("id",))
LOG = [
    {"_op": "snapshot", "_unchanged": None, "id": 1, "bio": "a"},
    {"_op": "insert", "_unchanged": None, "id": 2, "bio": "b"},
    {"_op": "update", "_unchanged": ["bio"], "id": 1},
    {"_op": "before", "_unchanged": None, "id": 2, "bio": "b"},
    {"_op": "update", "_unchanged": None, "id": 2, "bio": None},
    {"_op": "delete", "_unchanged": None, "id": 1},
    {"_op": "truncate", "_unchanged": None},
]


def stream():
    changes = [
        Change(op=Op.INSERT, after={"id": 2, "bio": "b"}),
        Change(op=Op.UPDATE, after={"id": 1}, unchanged=frozenset({"bio"})),
        Change(op=Op.UPDATE, before={"id": 2, "bio": "b"}, after={"id": 2, "bio": None}),
        Change(op=Op.DELETE, before={"id": 1}, before_is_key_only=True),
    ]
    snapshot = as_columns(SCHEMA, [{"id": 1, "bio": "a"}])
    batches = [snapshot, Batch.from_changes(SCHEMA, changes), Batch.truncation(SCHEMA)]
    return rowmill.read(Batches(batches))


def test_json_lines_leave_out_what_is_not_known(disk, capfd):
    stream().run(disk.to())
    stream().run(disk.to("-"))
    assert read_jsonl(Path("out/t")) == parse_jsonl(capfd.readouterr().out) == LOG
    assert json.loads(Path("out/_rowmill.json").read_text())["tables"]["t"]["key"] == []


@pytest.mark.parametrize(("uses", "listed"), [("parquet", ["bio"]), ("csv", '["bio"]')])
def test_columns_name_what_is_unchanged(disk, uses, listed):
    stream().run(disk.to(uses=uses))
    expected = [{"id": None, "bio": None, **row} for row in LOG]
    expected[2]["_unchanged"] = listed
    assert list(disk.read(uses=uses)) == expected


def test_changes_in_columns_are_logged_alike(disk):
    logged = [entry for entry in LOG[1:5] if not entry["_unchanged"]]
    batch = as_columns(SCHEMA, [{"id": entry["id"], "bio": entry["bio"]} for entry in logged])
    marks = [rowmill.toolkit.Mark(Op(entry["_op"])) for entry in logged]
    marked = attrs.evolve(batch, marks=marks, positions=batch.positions.gather([0, 1, 1]))
    rowmill.read(Batches([marked])).run(disk.to())
    assert read_jsonl(Path("out/t")) == logged


@pytest.mark.parametrize("is_open", [False, True])
def test_a_sources_own_fields_step_aside(disk, is_open):
    row = {"_op": "a", "__op": "b", "op": "c"}
    schema = Schema("t", [Field(name, Type.TEXT) for name in row], open=is_open)
    batch = Batch.from_changes(schema, [Change(op=Op.INSERT, after=row)])
    rowmill.read(Batches([batch])).run(disk.to())
    logged = {"_op": "insert", "_unchanged": None, "__op": "a", "___op": "b", "op": "c"}
    assert read_jsonl(Path("out/t")) == [logged]
    rowmill.resource([row], name="t").run(disk.to("plain"))
    assert read_jsonl(Path("plain/t")) == [row]

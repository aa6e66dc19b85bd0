"""RDI's transforms, against results computed by its open source engine, datayoga-core 1.137.0."""

import json
from pathlib import Path

import attrs
import pytest

import rowmill
from rowmill import Batch, Schema, Type
from rowmill.toolkit import Column
from support.memory import Memory, as_columns
from support.rdi import jmespath, job, load, write_folder

LINES = Path(__file__).with_name("rdi-transforms.jsonl").read_text(encoding="utf-8").split("\n")
CASES = [json.loads(line) for line in LINES if line]
SCALARS = {Type.BOOLEAN, Type.INTEGER, Type.FLOAT, Type.TEXT}


def forms(rows):
    """Yield the rows as one batch, one by one, and as columns if a table could hold them."""
    schema = Schema("t", open=True)
    yield [Batch.from_documents(schema, rows)]
    yield [Batch.from_documents(schema, [row]) for row in rows]
    fields = [Column.infer(name, [row.get(name) for row in rows]).field for name in rows[0]]
    if all(list(row) == list(rows[0]) for row in rows) and {f.type for f in fields} <= SCALARS:
        yield [as_columns(Schema("t", fields), rows)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, redis):
    for key, held in case.get("redis", {}).items():
        if held["type"] == "hash":
            redis.client.hset(key, mapping=held["value"])
        else:
            redis.client.set(key, held["value"])
    everything = job("*", *case["transform"], output={"key": jmespath("'k'")})
    folder = write_folder(redis, {"case": everything})
    for batches in forms(case["input"]):
        [loaded] = load(folder, *batches)
        loaded = attrs.evolve(
            loaded,
            steps=tuple(step for step in loaded.steps if not step.implied),
            outputs=(attrs.evolve(loaded.outputs[0], component=Memory()),),
        )
        events = []
        results = list(rowmill.host.stream([loaded], on_event=events.append))
        # As text, 1, 1.0, True and "1" differ, as do two orders of the fields.
        assert repr([row for b in results for row in b.documents()]) == repr(case["expected"])
        places = [event.place for event in events if isinstance(event, rowmill.events.RowRejected)]
        assert sorted(places) == [f"t, row {index + 1}" for index in case["rejected"]]

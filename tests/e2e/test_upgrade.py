"""What a release stored goes on with no reload: in a folder, a SQL table, Redis and `.rowmill/`."""

import json
from pathlib import Path

import pytest

from support import read_jsonl, released, rowmill_cli
from support.live import sync, write_job
from support.sql_targets import FileDatabase, rows_of

STATES = sorted((Path(__file__).parent / "released").glob("*/*.json"))


def on_this_server(position, uses, database):
    """Give a stored position the numbers that this server has for the same moment."""
    if uses == "sql":
        return position
    source = uses, {"url": database.url, "table": "t", **released.SOURCES[uses]}
    sync(write_job(source, [("jsonl", {"path": "out/"})], path="probe/job.yaml"))
    now = released.position_in("probe/out")
    if uses == "mysql_cdc":
        return position | {name: now[name] for name in ("server", "file", "file_created", "offset")}
    numbers = {name: now["tables"]["t"][name] for name in ("files", "membership", "versions")}
    return position | {"lsn": now["lsn"], "tables": {"t": position["tables"]["t"] | numbers}}


@pytest.fixture(params=STATES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def upgraded(request, redis):
    uses, stored = request.param.stem, json.loads(request.param.read_text())
    server = request.getfixturevalue("logging_mariadb" if uses == "mysql_cdc" else "logical")
    database = released.filled(server, uses)
    released.restore(stored, on_this_server(stored["position"], uses, database), redis)
    return database, released.job_of(uses, database, redis)


def test_released_state_goes_on_and_then_follows_a_migration(upgraded, redis):
    (database, job), copy = upgraded, FileDatabase("sqlite", Path("copy.sqlite"))
    accepted, digest = Path("job.accepted").read_text(), redis.value("t:id:1")["email"]
    database.execute("INSERT INTO t VALUES (3, 'kim@example.test', '3', 'pro', 3)")

    text = job.read_text()
    job.write_text(text.replace('["email"]', '["email", "plan"]'))
    assert "protecting steps changed" in rowmill_cli("run", job, code=2).stderr
    job.write_text(text)

    [printed] = map(json.loads, rowmill_cli("run", job).stdout.splitlines())
    assert (printed["id"], printed["email"]) == (3, digest)
    assert [row["id"] for row in read_jsonl(Path("out/t"))] == [1, 2, 3]
    assert rows_of(copy, "t", "id, email")[::2] == [(1, digest), (3, digest)]
    assert sorted(redis.contents()) == ["t:id:1", "t:id:2", "t:id:3"]
    assert Path("job.accepted").read_text() == accepted

    database.execute("ALTER TABLE t DROP plan; ALTER TABLE t ADD ssn int DEFAULT 5")
    job.write_text(text.replace('["email"]', '["email", "ssn"]'))
    rowmill_cli("run", job)
    assert [len(row) for row in rows_of(copy, "t")] == [5] * 3
    assert {len(row["ssn"]) for row in redis.contents().values()} == {64}
    assert not any("plan" in row for row in redis.contents().values())

"""What is created in the server, what it must allow, and what happens when the slot fails."""

import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

import rowmill
from rowmill import JobError, RunError
from rowmill_redis.load import RedisLoad
from support import read_jsonl, rowmill_cli
from support.live import jobs_of, notes_of, sync, write_job
from support.servers import free_port


def created(database):
    return database.execute("""
        SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
        UNION ALL SELECT pubname FROM pg_publication""")


def statements_asked_by(path):
    with pytest.raises(JobError) as raised:
        sync(path)
    return re.findall(r"run this[^:]*: (.*);", str(raised.value))


def test_only_a_run_creates_anything_and_reset_drop_removes_it(users, job):
    path = job()
    rowmill_cli("check", path)
    assert "Ann" in rowmill_cli("preview", path).stdout
    assert created(users) == []
    assert "created the replication slot" in rowmill_cli("run", path).stderr
    [standing] = rowmill.host.checkpoint_statuses(jobs_of(path)[0])
    assert created(users) == [(standing.facts["slot"],)] * 2
    assert {"lag", "log held by the slot"} <= standing.facts.keys()
    rowmill.host.reset(jobs_of(path), drop=True)
    assert created(users) == []


def test_the_slot_is_dropped_even_if_the_output_is_gone(users, job):
    sync(job())
    path = job(outputs=[("redis", {"url": f"redis://127.0.0.1:{free_port()}"})])
    with pytest.raises(RunError, match="cannot reach Redis"):
        rowmill.host.reset(jobs_of(path))
    assert len(created(users)) == 2
    with pytest.raises(RunError, match=r"cannot reach Redis.*\nNo output was reset"):
        rowmill.host.reset(jobs_of(path), drop=True)
    assert created(users) == []


def test_a_server_without_a_logical_log_is_told_how_to_get_one(postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY)")
    source = ("postgres_cdc", {"url": postgres.url, "table": "t"})
    path = write_job(source, [("jsonl", {"path": "out/"})])
    assert statements_asked_by(path) == ["ALTER SYSTEM SET wal_level = logical"]
    assert created(postgres) == []


def test_the_statements_that_it_asks_for_are_enough(users, job, redis):
    users.execute("""
        CREATE ROLE reader LOGIN PASSWORD 'secret'; GRANT SELECT ON users TO reader;
        ALTER TABLE users ENABLE ROW LEVEL SECURITY, SET UNLOGGED""")
    url = f"postgresql://reader:secret@{users.host}:{users.port}/{users.name}"
    path = job(("filter", {"expression": "age > `18`"}), url=url)
    statements = statements_asked_by(path)
    assert len(statements) == 5
    assert "ALTER TABLE public.users REPLICA IDENTITY FULL" in statements
    for statement in sorted(statements):
        users.execute(statement)
    sync(path)
    users.execute("UPDATE users SET age = 40 - age")
    sync(path)
    assert redis.contents().keys() == {"users:id:2"}


def test_an_update_brings_back_a_row_that_expired(users, job, redis):
    users.execute("UPDATE users SET bio = repeat('b', 9000)")
    path = job(outputs=[("redis", {"url": redis.url, "expire": 600})])
    [statement] = statements_asked_by(path)
    users.execute(statement)
    sync(path)
    redis.client.pexpire("users:id:1", 0)
    users.execute("UPDATE users SET age = 31 WHERE id = 1")
    sync(path)
    assert redis.value("users:id:1") == {"id": "1", "name": "Ann", "age": "31", "bio": "b" * 9000}


def test_part_of_an_evicted_row_is_reported(users, job, redis):
    users.execute("UPDATE users SET bio = repeat('b', 9000)")
    sync(path := job())
    redis.client.delete("users:id:1")
    users.execute("UPDATE users SET age = 31 WHERE id = 1")
    assert "missing until 'rowmill reset'" in notes_of(sync(path))
    assert redis.contents().keys() == {"users:id:2"}


def test_a_run_that_fails_still_announces_its_slot(users, job, redis):
    redis.client.set("users:id:1", "theirs")
    assert "created the replication slot" in rowmill_cli("run", job(), code=1).stderr


def test_a_source_that_goes_just_after_a_commit_is_no_fault_of_a_listener(users, job, monkeypatch):
    def describe(*_):
        raise rowmill.TransientError("lost the connection")

    monkeypatch.setattr("rowmill_cdc_postgres.reader.LogReader.describe", describe)
    assert sync(job()).total.written == 2


def test_a_table_without_a_key_is_not_published_until_its_writes_are_safe(logical, job):
    logical.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    path = job(outputs=[("jsonl", {"path": "out/"})])
    [statement] = statements_asked_by(path)
    logical.execute("UPDATE t SET a = 2")
    logical.execute(statement)
    sync(path)
    logical.execute("DELETE FROM t")
    sync(path)
    assert [row["a"] for row in read_jsonl(Path("out/t"))] == [2, 2]


@pytest.mark.parametrize(
    ("definition", "options", "message"),
    [
        ("VIEW t AS SELECT 1 AS id", {}, "has no log"),
        ("TABLE t (id int PRIMARY KEY DEFERRABLE)", {}, "NOT DEFERRABLE"),
        ("TABLE t (id int) PARTITION BY LIST (id)", {}, "new partition would fail"),
        ("TABLE t (id int PRIMARY KEY, a int)", {"columns": ["a"]}, "include the primary key"),
        ("TABLE t (id int PRIMARY KEY); CREATE TABLE u () INHERITS (t)", {}, "inherit from t"),
        ("TABLE t (id int PRIMARY KEY)", {"slot": "x'; --"}, "lower-case letters"),
    ],
)
def test_what_cannot_be_followed_is_refused(logical, job, definition, options, message):
    logical.execute(f"CREATE {definition}")
    with pytest.raises(JobError, match=message):
        sync(job(tables=["t"], **options))


@pytest.mark.parametrize(
    "damage",
    [
        ["SELECT pg_drop_replication_slot('mine')"],
        [
            "SELECT pg_drop_replication_slot('mine')",
            "SELECT pg_create_logical_replication_slot('mine', 'pgoutput')",
        ],
        ["DROP PUBLICATION mine"],
    ],
    ids=["dropped", "made anew", "no publication"],
)
def test_a_lost_slot_stops_the_run_until_a_reset(users, job, redis, damage):
    sync(path := job(slot="mine"))
    for statement in ["INSERT INTO users VALUES (3)", *damage]:
        users.execute(statement)
    with pytest.raises(RunError, match=r"mine .* changes may be missing; run 'rowmill reset'"):
        sync(path)
    rowmill.host.reset(jobs_of(path))
    sync(path)
    assert len(redis.contents()) == 3


def test_an_idle_table_lets_the_server_release_its_log(users, job):
    sync(path := job(tables=["users"], slot="idle"))
    users.execute("CREATE TABLE busy AS SELECT generate_series(1, 1000)")
    [(end,)] = users.execute("SELECT pg_current_wal_lsn()")
    sync(path)
    asked = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE slot_name = 'idle'"
    assert users.execute(asked, [end]) == [(True,)]


def test_a_slow_output_outlasts_the_servers_patience(users, job, redis):
    sync(path := job())
    users.execute(f"ALTER DATABASE {users.name} SET wal_sender_timeout = '100ms'")
    users.execute("INSERT INTO users VALUES (3)")
    sync(path, on_event=lambda event: time.sleep(0.5 * isinstance(event, rowmill.events.BatchRead)))
    assert len(redis.contents()) == 3


def test_each_project_has_a_slot_that_moves_with_it(users, job):
    outputs = [("jsonl", {"path": "out/"})]
    for folder in "ab":
        sync(job(outputs=outputs, path=f"{folder}/job.yaml"))
    assert len(set(created(users))) == 2
    shutil.move("a", "moved")
    users.execute("INSERT INTO users VALUES (3)")
    moved = Path("moved/job.yaml").absolute()
    assert sync(moved).tables["users"].read == 1
    rowmill.host.reset(jobs_of(moved), drop=True)
    assert len(created(users)) == 2


def test_a_snapshot_that_was_cut_short_leaves_nothing_stale(users, job, redis):
    def fail_at_the_end(event):
        if isinstance(event, rowmill.events.Progress):
            while len(redis.contents()) < 2:
                time.sleep(0.01)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sync(path := job(), on_event=fail_at_the_end)
    users.execute("DELETE FROM users WHERE id = 1; UPDATE users SET id = 3")
    sync(path)
    assert redis.contents().keys() == {"users:id:3"}


@pytest.mark.parametrize("is_snapshot", [True, False], ids=["snapshot", "changes"])
def test_outputs_meet_again_after_only_one_committed(users, job, redis, monkeypatch, is_snapshot):
    def die(*_):
        raise KeyboardInterrupt

    target = replace(users, name="postgres").new_database()
    path = job(outputs=[("sql", {"url": target.url}), ("redis", {"url": redis.url})])
    if not is_snapshot:
        sync(path)
    users.execute("INSERT INTO users VALUES (3)")
    with monkeypatch.context() as patch:
        patch.setattr(RedisLoad, "commit", die)
        with pytest.raises(KeyboardInterrupt):
            sync(path)
    assert len(target.execute("SELECT id FROM users")) == 3
    users.execute("DELETE FROM users WHERE id = 3; UPDATE users SET id = 4 WHERE id = 2")
    sync(path)
    assert redis.contents().keys() == {"users:id:1", "users:id:4"}
    assert target.execute("SELECT id FROM users ORDER BY 1") == [(1,), (4,)]


def test_sql_follows_truncations_and_changed_columns(users, job):
    target = replace(users, name="postgres").new_database()
    sync(path := job(outputs=[("sql", {"url": target.url})]))
    for statement in (
        "TRUNCATE users; INSERT INTO users VALUES (5), (6), (7)",
        "DELETE FROM users WHERE id = 5; ALTER TABLE users ADD n int NOT NULL DEFAULT 7",
        "UPDATE users SET n = 8 WHERE id = 6; ALTER TABLE users ALTER n TYPE int USING n * 2",
        "UPDATE users SET id = 1, n = 9 WHERE id = 7; ALTER TABLE users DROP age",
    ):
        users.execute(statement)
        sync(path)
        columns = "id, n" if " n " in statement else "id"
        query = f"SELECT {columns} FROM users ORDER BY 1"
        assert target.execute(query) == users.execute(query)


def test_an_output_that_joins_later_meets_the_others(users, job, redis):
    target = replace(users, name="postgres").new_database()
    sync(job())
    users.execute("DELETE FROM users WHERE id = 1; INSERT INTO users VALUES (3)")
    path = job(outputs=[("redis", {"url": redis.url}), ("sql", {"url": target.url})])
    sync(path)
    users.execute("UPDATE users SET id = 4 WHERE id = 2")
    sync(path)
    assert redis.contents().keys() == {"users:id:3", "users:id:4"}
    assert target.execute("SELECT id FROM users ORDER BY 1") == [(3,), (4,)]

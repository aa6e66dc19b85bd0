"""Whenever a run is killed, and whether or not its local state survives, the next one is right.

CRASH_KILLS=200 sets the number of kills, CRASH_SEED their moments; add -s to see where they fell.
"""

import hmac
import json
import math
import os
import random
import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import rowmill
from rowmill.host import run
from support import KEY, parse_jsonl, read_jsonl, rowmill_cli
from support.crashing import PHASES, crasher
from support.sql_targets import database_of, tables_of

CASES = [
    ("file", "replace"),
    ("folder", "replace"),
    ("folder", "append"),
    ("postgres", "replace"),
    ("postgres", "append"),
    ("postgres", "merge"),
    ("mariadb", "replace"),
    ("mariadb", "merge"),
    ("sqlite", "append"),
    ("redis", "merge"),
]
if IS_LONG := "CRASH_KILLS" in os.environ:
    CASES += [("mariadb", "append"), ("sqlite", "replace"), ("sqlite", "merge")]
    CASES += [("duckdb", "replace"), ("duckdb", "append"), ("duckdb", "merge")]
    CASES += [("s3", "replace"), ("s3", "append")]
KILLS = math.ceil(int(os.environ["CRASH_KILLS"]) / len(CASES)) if IS_LONG else 3


@pytest.fixture(scope="module")
def crash():
    with crasher() as crash:
        yield crash


class Shop:
    """Two tables that keep changing, with late rows, ties and NULL cursors among the new ones."""

    def __init__(self, database, chance):
        self.database, self.chance = database, chance
        self.now, self.last_id = datetime(2024, 5, 1), 0
        for table in "ab":
            database.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, email text, ts timestamp)")

    def change(self, *, updates, deletes):
        chance, statements = self.chance, []
        earlier = [None, self.now, self.now - timedelta(minutes=5)]
        self.now += timedelta(hours=chance.choice([1, 5]))
        for table in "ab":
            share = f"id % 9 = {chance.randrange(9)}"
            if updates:
                changes = f"email = email || '!', ts = '{self.now}'"
                statements.append(f"UPDATE {table} SET {changes} WHERE {share}")
            if deletes:
                statements.append(f"DELETE FROM {table} WHERE id % 17 = {chance.randrange(17)}")
            for moment in [self.now, *chance.choices([*earlier, self.now], k=12)]:
                self.last_id += 1
                ts = f"'{moment}'" if moment else "NULL"
                values = f"{self.last_id}, 'user{self.last_id}@example.test', {ts}"
                statements.append(f"INSERT INTO {table} VALUES ({values})")
        self.database.execute(";".join(statements))

    def hashed(self, tables):
        return sorted(
            (id, hmac.digest(KEY.encode(), email.encode(), "sha256").hex())
            for table in tables
            for id, email in self.database.execute(f"SELECT id, email FROM {table}")
        )


def target(request, kind, mode):
    """Return an output, and a function that reads its ids and emails without rowmill."""

    def pairs(rows):
        return [(int(row["id"]), row["email"]) for row in rows]

    if kind == "file":
        path = Path("out.jsonl")
        return {"uses": "jsonl", "with": {"path": str(path)}}, lambda: pairs(read_jsonl(path))
    if kind == "folder":
        output = {"uses": "jsonl", "with": {"path": "out"}}
        return output, lambda: pairs(read_jsonl(Path("out/a")) + read_jsonl(Path("out/b")))
    if kind == "s3":
        bucket = request.getfixturevalue("bucket")
        return {"uses": "jsonl", "with": bucket.options("out")}, lambda: pairs(
            row
            for key in bucket.keys()  # noqa: SIM118
            if key.startswith(("out/a/", "out/b/"))
            for row in parse_jsonl(bucket.get(key).decode())
        )
    if kind == "redis":
        redis = request.getfixturevalue("redis")
        output = {"uses": "redis", "with": {"url": redis.url}}
        return output, lambda: pairs(redis.contents().values())
    database = database_of(request, kind)
    if kind == "postgres":
        database = database.new_database()

    def read():
        assert len(tables_of(database)) == 3, "only the state stays beside the two tables"
        return database.execute("SELECT id, email FROM a UNION ALL SELECT id, email FROM b")

    return {"uses": "sql", "with": {"url": database.url, "mode": mode}}, read


def write_job(source, output):
    steps = [{"uses": "hash", "with": {"fields": ["email"]}}]
    job = {"source": {"uses": "sql", "with": source}, "transform": steps, "output": [output]}
    Path("job.yaml").write_text(json.dumps(job))
    return rowmill.load_jobs(Path("job.yaml"), rowmill.Registry.installed())


@pytest.mark.parametrize(("kind", "mode"), CASES)
def test_the_run_after_a_kill_gives_exactly_the_source(request, postgres, crash, kind, mode):
    chance = random.Random(f"{os.environ.get('CRASH_SEED', '1')} {kind} {mode}")
    shop, tables = Shop(postgres, chance), ["a"] if kind == "file" else ["a", "b"]
    updates, deletes = mode != "append", mode != "append" and kind != "redis"
    source = {"url": postgres.url, "tables": tables}
    if mode != "replace":
        source["incremental"] = {"cursor": "ts", "deletes": "reconcile" if deletes else "ignore"}
    output, read = target(request, kind, mode)
    jobs = write_job(source, output)
    others = chance.sample(["plan", "finish", "move"], 3) if IS_LONG else []
    others = others or [PHASES[CASES.index((kind, mode)) % 4]]
    phases = ["commit", "commit", others[0], "commit", "move", "commit", *others[1:], "commit"]
    lengths, landed = {"plan": 30, "move": 40, "finish": 12}, Counter()
    for number in range(KILLS):
        phase = phases[number % len(phases)]
        shop.change(updates=updates, deletes=deletes)
        if chance.random() < 0.2:
            rowmill.host.reset(jobs)
        # The first kill in a commit falls at its end, which tells how many moments it has.
        moment = chance.randrange(lengths[phase]) if phase in lengths else 10**9
        if (reached := crash(Path("job.yaml").absolute(), phase, moment)) <= moment:
            lengths[phase] = max(reached, 1)
        if loses_state := number % 2 == CASES.index((kind, mode)) // 4 % 2:
            shutil.rmtree(".rowmill", ignore_errors=True)
        if chance.random() < 0.5:
            shop.change(updates=updates, deletes=deletes)
        run(jobs)
        assert sorted(read()) == shop.hashed(tables), (number, phase, moment, loses_state)
        landed[phase if reached > moment else f"end of {phase}"] += 1
        landed["without local state"] += loses_state
    print(f"\nkills, {kind} {mode}: {json.dumps(landed)}")


def test_a_run_without_new_rows_completes_a_killed_commit(request, postgres, crash):
    shop = Shop(postgres, random.Random(1))
    output, read = target(request, "folder", "append")
    source = {"url": postgres.url, "tables": ["a", "b"], "incremental": {"cursor": "ts"}}
    jobs, moment = write_job(source, output), 10**9
    shop.change(updates=False, deletes=False)
    run(jobs)
    while True:  # backwards, to where the old files are still there
        shop.change(updates=False, deletes=False)
        run(jobs)
        rowmill.host.reset(jobs)
        moment = crash(Path("job.yaml").absolute(), "commit", moment) - 12
        is_half_done = len(read()) != len(shop.hashed("ab"))
        assert run(jobs).written == 0
        assert sorted(read()) == shop.hashed("ab")
        if is_half_done:
            break


@pytest.mark.parametrize("kind", ["folder", "postgres"])
def test_a_second_run_is_refused(request, postgres, kind):
    shop = Shop(postgres, random.Random(1))
    shop.change(updates=False, deletes=False)
    output, read = target(request, kind, "append")
    source = {"url": postgres.url, "tables": ["a", "b"], "incremental": {"cursor": "ts"}}
    jobs, refusals = write_job(source, output), []

    def meanwhile(event):
        if isinstance(event, rowmill.events.BatchRead) and not refusals:
            refusals.append(rowmill_cli("run", "job.yaml", code=1).stderr)

    run(jobs, on_event=meanwhile)
    assert "is running already" in refusals[0]
    assert sorted(read()) == shop.hashed("ab")

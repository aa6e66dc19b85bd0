"""When jobs with real sources and outputs get workers, and what ends the workers."""

import signal
import subprocess
import threading
from pathlib import Path

import pytest

import rowmill
from rowmill.engine.moving import parallelism
from support import ROWMILL, read_jsonl, rowmill_cli
from support.dividing import (
    HASH,
    from_sql,
    make_people,
    python_step,
    refusal,
    run_job,
    workers_of,
    write_job,
)
from support.redis_servers import wait_until

ROWS = [{"id": number, "email": f"p{number}@example.com"} for number in range(9_000)]
OUT = rowmill.destination("jsonl", path="out.jsonl")


def activity(report):
    return next((each for each in report.jobs[0].activities if each.label == "workers"), None)


def test_what_cannot_be_divided_runs_in_one_process_and_is_named():
    total = rowmill.resource(ROWS).add_step("query", sql="SELECT count(*) AS n FROM rows")
    [note] = activity(total.run(OUT, workers=2)).notes
    assert "step 1 (query): it needs the whole input" in note
    assert read_jsonl(Path("out.jsonl")) == [{"n": 9_000}]

    lock = threading.Lock()
    report = rowmill.resource(ROWS).add_filter(lambda row: lock).run(OUT, workers=2)
    assert "cannot be sent to a worker" in activity(report).notes[0]
    assert report.written == 9_000


@pytest.fixture
def large_job(monkeypatch):
    """Files that count as large, on a machine that counts as having four cores."""
    monkeypatch.setattr(parallelism, "_DOCUMENT_BYTES_PER_WORKER", 2**18)
    monkeypatch.setattr(parallelism, "usable_cores", lambda: 4)
    for name in "ab":
        rowmill.resource(ROWS).run(rowmill.destination("jsonl", path=f"in/{name}.jsonl"))
    return rowmill.read("jsonl", path="in/*.jsonl")


def test_by_default_a_large_job_gets_workers(large_job):
    report = large_job.add_step("hash", fields=["email"]).run(OUT)
    assert (activity(report).counts, report.written) == ({"at once": 2, "tasks": 2}, 18_000)


def test_by_default_a_function_sees_every_row(large_job):
    seen = set()
    report = large_job.add_filter(lambda row: not (row["id"] in seen or seen.add(row["id"]))).run(
        OUT
    )
    assert (activity(report), report.written, len(seen)) == (None, 9_000, 9_000)


def test_a_small_job_gets_no_workers(postgres):
    write_job(make_people(postgres))
    assert workers_of(run_job()) == {}


def test_a_user_with_one_connection_and_some_columns_still_gets_every_row(postgres):
    source, name = make_people(postgres), f"few_{postgres.name}"
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{postgres.password}'")
    postgres.execute(f"GRANT SELECT (id, email) ON people TO {name}")
    source["with"] |= {"url": postgres.url.replace("rowmill", name, 1), "columns": ["id", "email"]}
    write_job(source)
    assert workers_of(run_job("--workers", 2))["tasks"] > 1
    expected = Path("out.jsonl").read_bytes()
    assert expected.count(b"\n") == 20_000
    postgres.execute(f"ALTER ROLE {name} CONNECTION LIMIT 1")
    [note] = run_job("--workers", 2)["activities"]["workers"]["notes"]
    assert "too many connections" in note
    assert Path("out.jsonl").read_bytes() == expected


def test_a_row_that_kills_every_worker_fails_the_run(postgres):
    step = python_step("import os\ndef step(row): return row if row['id'] != 9 else os._exit(7)")
    write_job(make_people(postgres), [step])
    assert "3 workers died at the same rows, the last with exit code 7" in refusal(
        "--workers", 2, code=1
    )
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda each: each.name)
def test_workers_end_with_the_run(postgres, ending):
    code = (
        "import os, time\ndef step(row):\n    open(f'{os.getpid()}.pid', 'w')\n    time.sleep(99)"
    )
    write_job(make_people(postgres), [HASH, python_step(code)])
    with subprocess.Popen(
        [ROWMILL, "run", "job.yaml", "--workers", "2"], stderr=subprocess.PIPE
    ) as run:
        wait_until(lambda: len(list(Path().glob("*.pid"))) == 2)
        run.send_signal(ending)
        _, errors = run.communicate(timeout=30)  # the workers hold the pipe open while they live
    assert b"Traceback" not in errors
    assert not Path("out.jsonl").exists()
    assert ending is signal.SIGKILL or not list(Path().glob(".rowmill-*"))


def test_flags_that_do_not_go_together(postgres):
    write_job(make_people(postgres, 1))
    assert "--follow works in one process" in refusal("--workers", 2, "--follow")
    assert "from 1 to 256" in refusal("--workers", 10_000)
    assert "no runner named 'desk'" in refusal("--runner", "desk")


def test_pipe_takes_workers(postgres):
    make_people(postgres)
    source = ["from-sql", "--url", postgres.url, "--table", "people"]
    done = rowmill_cli("pipe", *source, "to-jsonl", "--path", "out.jsonl", "--workers", 2)
    assert "workers: at once 2" in done.stderr
    assert len(read_jsonl(Path("out.jsonl"))) == 20_000


def test_outputs_that_depend_on_order_are_written_by_one_process(postgres, redis):
    postgres.execute(
        """CREATE TABLE a (id int PRIMARY KEY, k int, pad text) PARTITION BY HASH (id);
        CREATE TABLE a0 PARTITION OF a FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE a1 PARTITION OF a FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO a SELECT n, n % 100, repeat('x', 99) FROM generate_series(1, 9000) n;
        CREATE TABLE b AS TABLE a; ANALYZE"""
    )
    key = {"uses": "template", "with": {"template": "c:{id}"}}
    merging = {"uses": "redis", "with": {"url": redis.url, "key": key, "on_update": "merge"}}
    for tables, outputs, reason in (
        (["a"], [from_sql(postgres.new_database(), mode="merge", key="k")], "in another order"),
        (["a", "b"], [merging], "only one process can write"),
        (["a", "b"], [merging | {"tables": [name]} for name in "ab"], "order matters"),
    ):
        write_job(from_sql(postgres, tables=tables), [], outputs)
        [note] = run_job("--workers", 2)["activities"]["workers"]["notes"]
        assert reason in note

"""Checkpoints live in Redis, beside the rows that they describe."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import rowmill
from rowmill.host import run
from support.live import sync, write_job
from support.redis_jobs import template
from support.rounds import Numbers


def job(redis, end, *templates, name="job"):
    outputs = [
        rowmill.destination("redis", url=redis.url, key=template(text))
        for text in templates or ["n:{n}"]
    ]
    return rowmill.read(Numbers(end)).job(outputs, name=name)


def test_each_job_and_output_resumes_from_one_reserved_key(redis):
    assert run([job(redis, 2)]).written == 2
    assert run([job(redis, 3)]).written == 1
    assert run([job(redis, 3, name="other")]).written == 3
    assert run([job(redis, 3, "n:{n}", "m:{n}")]).written == 3
    assert sorted(redis.contents()) == ["m:0", "m:1", "m:2", "n:0", "n:1", "n:2"]
    assert redis.client.keys("rowmill:*") == [b"rowmill:checkpoints"]
    assert redis.client.hlen("rowmill:checkpoints") == 3


def project(redis, folder, database, *numbers):
    source = {"url": f"sqlite:///{database}", "table": "t", "incremental": {"cursor": "n"}}
    path = write_job(("sql", source), [("redis", {"url": redis.url})], path=f"{folder}/job.yaml")
    with closing(sqlite3.connect(Path(folder, database))) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS t (n INTEGER PRIMARY KEY)")
        connection.executemany("INSERT INTO t VALUES (?)", zip(numbers))
    return path


def test_a_namesake_is_refused_but_a_moved_job_resumes(redis):
    sync(project(redis, "one", "a.db", 10, 20))
    with pytest.raises(rowmill.RunError, match=r"belongs to the job 'job' in \S+one; give.*delete"):
        sync(project(redis, "two", "a.db", 1))
    shutil.move("one", "moved")
    with pytest.raises(rowmill.RunError, match=r"belongs to the job.*rowmill reset"):
        sync(project(redis, "three", "b.db", 1))  # as if on another machine
    assert sync(project(redis, "moved", "a.db", 30)).total.written == 1
    assert sorted(redis.contents()) == ["t:n:10", "t:n:20", "t:n:30"]


def test_an_emptied_server_gets_every_row_again(redis):
    run([job(redis, 2)])
    redis.client.flushdb()
    assert run([job(redis, 2)]).written == 2


def test_after_a_reset_a_stale_key_stops_the_run_until_it_is_deleted(redis):
    run([job(redis, 3)])
    rowmill.host.reset([job(redis, 2)])
    with pytest.raises(rowmill.RunError, match=r"delete the hash keys that match n:\*"):
        run([job(redis, 2)])
    assert redis.client.delete("n:2") == 1
    assert run([job(redis, 2)]).written == 2


def test_a_full_load_ends_the_checkpoint(redis):
    run([job(redis, 2)])
    output = rowmill.destination("redis", url=redis.url, key=template("n:{n}"))
    run([rowmill.resource([{"n": 0}], name="t").job([output], name="job")])
    assert not redis.client.exists("rowmill:checkpoints")


def test_a_reserved_key_of_another_type_stops_the_run(redis):
    redis.client.set("rowmill:checkpoints", "mine")
    with pytest.raises(rowmill.RunError, match="rowmill:checkpoints: it is in use"):
        run([job(redis, 2)])
    assert redis.contents() == {}

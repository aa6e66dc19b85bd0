"""A rule that is added later leaves no raw value, whatever else has changed with it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rowmill import JobError
from support import rowmill_cli
from support.live import sync, write_job

URL = "sqlite:///shop.sqlite"
HASH = ("hash", {"fields": ["email"]})


def execute(script):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(script)


def by_cursor(*tables):
    return "sql", {"url": URL, "tables": tables, "incremental": {"cursor": "id"}}


def written():
    return "".join(path.read_text() for path in Path("out").glob("*/*.jsonl"))


@pytest.fixture(autouse=True)
def shop(isolated):
    for table in ("users", "staff"):
        execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, email TEXT)")
        execute(f"INSERT INTO {table} VALUES (1, 'kim@example.test'), (2, 'lee@example.test')")


@pytest.mark.parametrize("first", ["email", "copy"])
def test_a_rule_for_the_other_copy_of_a_field_stops_the_run(first):
    copy = ("add_field", {"field": "copy", "expression": "reverse(email)", "language": "jmespath"})
    source, out = by_cursor("users"), [("jsonl", {"path": "out/"})]
    sync(write_job(source, out, [copy, ("hash", {"fields": [first]})]))
    assert "@" in written()
    with pytest.raises(JobError, match="protecting steps changed"):
        sync(write_job(source, out, [copy, ("hash", {"fields": ["email", "copy"]})]))


def test_a_table_that_missed_the_reset_needs_one_when_it_comes_back():
    out = [("jsonl", {"path": "out/"})]
    sync(write_job(by_cursor("users", "staff"), out))
    job = write_job(by_cursor("users"), out, [HASH], new_fields="allow")
    rowmill_cli("reset")
    sync(job)
    job = write_job(by_cursor("users", "staff"), out, [HASH], new_fields="allow")
    with pytest.raises(JobError, match="protecting steps changed"):
        sync(job)
    rowmill_cli("reset")
    sync(job)
    assert written().count("\n") == 4
    assert "@" not in written()


def test_a_rule_is_noticed_although_redis_gets_another_mapping(redis):
    source = by_cursor("users")
    sync(write_job(source, [("redis", {"url": redis.url, "mapping": ["id", "email"]})]))
    execute("DELETE FROM users WHERE id = 2")
    options, drop = {"url": redis.url, "mapping": ["id"]}, [("drop", {"fields": ["email"]})]
    with pytest.raises(JobError, match=r"lack the new protection of 'email'.*users:id:\*"):
        sync(write_job(source, [("redis", options)], drop))
    sync(write_job(source, [("redis", options | {"mode": "replace"})], drop))
    assert redis.contents() == {"users:id:1": {"id": "1"}}


def test_a_reset_does_not_excuse_raw_rows_under_an_expression_key(redis):
    expression = {"expression": "concat(['u:', to_string(id)])", "language": "jmespath"}
    out = [("redis", {"url": redis.url, "key": {"uses": "expression", "with": expression}})]
    redis.client.hset("cart:1", mapping={"id": 1, "item": "pear"})
    sync(write_job(by_cursor("users"), out))
    execute("DELETE FROM users WHERE id = 2")
    job = write_job(by_cursor("users"), out, [HASH])
    rowmill_cli("reset")
    with pytest.raises(JobError, match=r"lack the new protection of 'email'.*delete them"):
        sync(job)
    redis.client.delete("u:1", "u:2")
    sync(job)
    assert redis.contents().keys() == {"cart:1", "u:1"}
    assert "@" not in str(redis.contents())


@pytest.mark.parametrize("header", ["id,contact", "id,email,contact"])
def test_a_column_that_is_renamed_in_a_later_file_stops_the_run(header):
    source = "csv", {"path": "in/*.csv", "incremental": True}
    job = write_job(source, [("jsonl", {"path": "out/"})], [HASH], new_fields="allow")
    Path("in").mkdir()
    Path("in/1.csv").write_text("id,email\n1,kim@example.test\n")
    sync(job)
    if "email" in header:  # only added, so it passes
        Path("in/2.csv").write_text(f"{header}\n2,lee@example.test,post\n")
    else:
        Path("in/2.csv").write_text(f"{header}\n2,lee@example.test\n")
        with pytest.raises(JobError, match="lost the protected 'email' and gained 'contact'"):
            sync(job)
        assert "@" not in written()
        rowmill_cli("check", "--accept", "job.yaml")
    assert sync(job).total.written == 1

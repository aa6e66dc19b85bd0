"""A job whose rules change goes on if its earlier rows are not concerned, and else stops."""

import json
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import rowmill
from rowmill import JobError
from support import read_jsonl, rowmill_cli
from support.live import jobs_of, sync, write_job

FULL = ("sql", {"url": "sqlite:///shop.sqlite", "tables": "*"})
CURSOR = ("sql", FULL[1] | {"incremental": {"cursor": "id"}})
FOLDER = ("jsonl", {"path": "out/"})
PHONE = "202 555 0142"


def execute(script):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(script)


@pytest.fixture(autouse=True)
def shop(isolated):
    execute(f"""
        CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT, phone TEXT);
        INSERT INTO users VALUES (1, 'kim@example.test', '{PHONE}')""")


def hashing(*fields, **options):
    return "hash", {"fields": fields, **options}


def dropping(*fields):
    return "drop", {"fields": fields}


def users(place="out/users"):
    return read_jsonl(Path(place))


@pytest.mark.parametrize(
    ("migration", "steps"),
    [
        ("ALTER TABLE users ADD ssn TEXT", [hashing("email", "ssn")]),
        ("ALTER TABLE users ADD ssn TEXT", [dropping("ssn"), hashing("email")]),
        ("ALTER TABLE users ADD ssn TEXT", [hashing("email"), hashing("ssn", key="another")]),
        ("ALTER TABLE users RENAME email TO mail", [hashing("mail")]),
        ("ALTER TABLE users DROP email", []),
        ("CREATE TABLE staff (id INTEGER PRIMARY KEY, pay)", [hashing("email"), hashing("pay")]),
        ("", [hashing("e*")]),
    ],
)
def test_a_rule_for_a_field_that_was_never_delivered_needs_no_reset(migration, steps):
    sync(write_job(CURSOR, [FOLDER], [hashing("email")], new_fields="allow"))
    execute(f"{migration}; INSERT INTO users (id) VALUES (2)")
    sync(write_job(CURSOR, [FOLDER], steps, new_fields="allow"))
    assert [row["id"] for row in users()] == [1, 2]


def test_a_dropped_field_may_be_hashed_but_does_not_start_to_pass_raw():
    sync(write_job(CURSOR, [FOLDER], [dropping("email", "phone")]))
    execute("INSERT INTO users VALUES (2, 'lee@example.test', '1')")
    with pytest.raises(JobError, match="protecting steps changed"):
        sync(write_job(CURSOR, [FOLDER], [dropping("email")]))
    sync(write_job(CURSOR, [FOLDER], [dropping("email"), hashing("phone")]))
    assert [len(row.get("phone", "")) for row in users()] == [0, 64]


RENAMED = ("rename_field", {"from_field": "phone", "to_field": "tel"})
MAPPED = ("map", {"expression": {"id": "id", "email": "email", "tel": "phone"}})


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ([], [dropping("phone")], "protecting steps changed"),
        ([], [RENAMED, hashing("tel")], "protecting steps changed"),
        ([], [MAPPED, hashing("tel")], "protecting steps changed"),
        ([hashing("email")], [hashing("*")], "protecting steps changed"),
        ([hashing("email")], [hashing("email", lowercase=True)], "protecting steps changed"),
        (
            [hashing("email", key="one"), hashing("phone", key="two")],
            [hashing("email", key="two"), hashing("phone", key="one")],
            "the key changed",
        ),
        ([hashing("email"), RENAMED], [RENAMED, hashing("email")], "the job's steps changed"),
    ],
)
def test_other_treatment_of_a_delivered_field_stops(before, after, message):
    sync(write_job(CURSOR, [FOLDER], before))
    with pytest.raises(JobError, match=message):
        sync(write_job(CURSOR, [FOLDER], after))


def test_documents_take_a_rule_for_a_field_that_the_guard_held_back():
    def run(*rules):
        source = ("jsonl", {"path": "in/*.jsonl", "table": "users", "incremental": True})
        sync(write_job(source, [FOLDER], [hashing(*rules)]))

    row = {"email": "kim@example.test", "profile": {"city": "Bonn"}}
    Path("in").mkdir()
    Path("in/1.jsonl").write_text(f"{json.dumps(row)}\n" * 2)
    run("email")
    Path("in/2.jsonl").write_text(json.dumps(row | {"profile": {"ssn": "078-05-1120"}}))
    with pytest.raises(JobError, match=r"profile\.ssn"):
        run("email")
    for rules in (["email", "profile"], ["profile.ssn"], ["email", "profile.ssn", "**.city"]):
        with pytest.raises(JobError, match="protecting steps changed"):
            run(*rules)
    run("email", "profile.ssn")
    assert [len(row["profile"].get("ssn", "")) for row in users()] == [0, 0, 64]


def test_a_changed_lambda_stops():
    pipeline = rowmill.pipeline("p", "jsonl", dataset_name="out")

    def run(keeps):
        return pipeline.run(rowmill.read(CURSOR[0], **CURSOR[1]).add_filter(keeps))

    above, below = (lambda row: row["id"] > 1), (lambda row: row["id"] < 1)
    run(above)
    run(lambda row: row["id"] > 1)
    with pytest.raises(JobError, match="steps changed"):
        run(below)


@pytest.mark.parametrize("path", ["out/", "out/users.jsonl"])
def test_a_full_load_that_appends_stops_for_a_new_rule_until_it_is_reset(path):
    output = ("jsonl", {"path": path, "mode": "append"})
    place = "out/users" if path == "out/" else path
    sync(job := write_job(FULL, [output]))
    assert "nothing to reset" in rowmill_cli("reset", "--dir", job).stdout
    sync(job)
    write_job(FULL, [output], [dropping("phone")])
    with pytest.raises(JobError, match=r"earlier rows of users .* 'phone'.*rowmill reset"):
        sync(job)
    assert [row["phone"] for row in users(place)] == [PHONE] * 2
    assert "replaces what it holds of users" in rowmill_cli("reset", "--dir", job).stdout
    sync(job)
    sync(job)
    assert users(place) == [{"id": 1, "email": "kim@example.test"}] * 2


def test_a_full_load_that_replaces_takes_any_rule_and_one_that_starts_to_append_does_not():
    sync(write_job(FULL, [FOLDER]))
    appending = ("jsonl", {"path": "out/", "mode": "append"})
    with pytest.raises(JobError, match="'phone'"):
        sync(write_job(FULL, [appending], [dropping("phone")]))
    sync(write_job(FULL, [FOLDER], [dropping("phone")]))
    sync(write_job(FULL, [appending], [dropping("phone")]))
    assert users() == [{"id": 1, "email": "kim@example.test"}] * 2


def test_an_output_that_joins_standard_output_gets_every_row():
    stdout, pipe = ("jsonl", {"path": "-"}), ("jsonl", {"path": "pipe"})
    assert rowmill_cli("run", write_job(CURSOR, [stdout])).stdout.count("\n") == 1
    execute("INSERT INTO users (id) VALUES (2)")
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        piped = pool.submit(Path("pipe").read_text)
        printed = rowmill_cli("run", write_job(CURSOR, [stdout, pipe])).stdout
    assert (printed.count("\n"), piped.result().count("\n")) == (1, 2)


def test_resetting_one_table_replaces_only_its_files():
    execute("CREATE TABLE notes (id INTEGER PRIMARY KEY); INSERT INTO notes VALUES (1)")
    sync(job := write_job(CURSOR, [FOLDER]))
    execute("UPDATE users SET id = 2; UPDATE notes SET id = 2")
    sync(job)
    assert (
        "did you mean 'users'"
        in rowmill_cli("reset", "--dir", job, "--table", "user", code=2).stderr
    )
    told = rowmill_cli("reset", "--dir", job, "--table", "users").stdout
    assert "loads users again" in told
    assert "replaces what it holds of users," in told
    assert [sync(job).total.read for _ in range(2)] == [1, 0]
    assert [[row["id"] for row in users(f"out/{t}")] for t in ("users", "notes")] == [[2], [1, 2]]
    execute("DELETE FROM users")
    rowmill.host.reset(jobs_of(job), tables=["users"])
    sync(job)
    assert users() == []


def test_earlier_rejects_lose_a_key_that_gains_a_rule():
    cast = ("cast", {"field": "phone", "to": "date"})
    for steps, keys in [([cast], [1]), ([cast, hashing("email")], [1, 1])]:
        sync(job := write_job(FULL, [FOLDER], steps, on_error="reject"))
        assert [each["key"]["id"] for each in rowmill.host.saved_rejects(*jobs_of(job))] == keys
    sync(write_job(FULL, [FOLDER], [cast, hashing("email", "id")], on_error="reject"))
    *earlier, last = (each["key"] for each in rowmill.host.saved_rejects(*jobs_of(job)))
    assert (earlier, len(last["id"])) == ([None, None], 64)

"""Inputs on which a protecting job could leak without a word. test_canary.py makes parts fail."""

import hmac
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rowmill import JobError, RowmillError, RunError
from support import KEY, read_jsonl, rowmill_cli
from support.live import sync, write_job

EMAIL = "kim@example.test"
OUT = ("jsonl", {"path": "out/"})
USERS = {"url": "sqlite:///shop.sqlite", "table": "users"}
NEW_USERS = ("sql", {**USERS, "incremental": {"cursor": "id"}})


def digest(text, key=KEY):
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()


def hashing(*fields, **options):
    return [("hash", {"fields": fields, **options})]


def execute(script):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(script)


def users():
    return read_jsonl(Path("out/users"))


def from_file(name, text):
    Path(f"users.{name}").write_text(text, encoding="utf-8")
    return name, {"path": f"users.{name}"}


@pytest.fixture(autouse=True)
def shop(isolated):
    execute("CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT, notes TEXT)")
    execute(f"INSERT INTO users VALUES (42, '{EMAIL}', 'new')")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (
            "transform: [{uses: hash, with: {fields: [emial]}}]\n"
            "output: {uses: jsonl, with: {path: out/}}",
            "job.yaml:2: step 1 (hash): the rule 'emial' matches no field of users; "
            "did you mean 'email'?",
        ),
        (
            "output:\n- {uses: jsonl, with: {path: out/}}\n- {uses: hash, with: {fields: [email]}}",
            "job.yaml:4: output 2 (hash): no destination named 'hash'",
        ),
        (
            "output:\n  uses: jsonl\n  with: {path: out/}\n  transform: [{uses: hash}]",
            "job.yaml:5: output 1 (jsonl): unknown key 'transform'",
        ),
    ],
)
def test_a_misspelt_or_misplaced_rule_writes_nothing(rest, message):
    Path("job.yaml").write_text(f"source: {json.dumps({'uses': 'sql', 'with': USERS})}\n{rest}")
    assert message in rowmill_cli("run", "job.yaml", code=2).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("header", ["Email,n", " email,n", "\ufeffemail,n", "^a$,n"])
def test_any_spelling_of_a_column_is_protected(header):
    rule = "^a$" if "$" in header else "email"
    sync(write_job(from_file("csv", f"{header}\n{EMAIL},1\n"), [OUT], hashing(rule)))
    assert next(iter(users()[0].values())) == digest(EMAIL)


def test_a_column_that_appears_twice_is_protected_twice_or_refused():
    sync(write_job(from_file("csv", "email,EMAIL\na,b\n"), [OUT], hashing("email")))
    assert list(users()[0].values()) == [digest("a"), digest("b")]
    Path("job.accepted").unlink()
    for name, text in [("csv", "email,email\na,b\n"), ("jsonl", '{"email":"a","email":"b"}\n')]:
        with pytest.raises(RowmillError, match=r"2 (fields|columns) named|repeat|twice"):
            sync(write_job(from_file(name, text), [OUT], hashing("email")))


def test_each_field_is_hashed_from_its_own_value():
    execute("INSERT INTO users VALUES (43, NULL, '')")
    sync(write_job(("sql", USERS), [OUT], hashing("email", "notes")))
    assert [(row["email"], row["notes"]) for row in users()] == [
        (digest(EMAIL), digest("new")),
        (None, digest("")),
    ]


def test_a_key_is_needed_and_decides_the_digest(monkeypatch):
    monkeypatch.delenv("ROWMILL_KEY")
    with pytest.raises(JobError, match="there is no key; make one with"):
        sync(write_job(("sql", USERS), [OUT], hashing("email")))
    for key in ("one key", "another"):
        sync(write_job(("sql", USERS), [OUT], hashing("email", key=key)))
        assert users()[0]["email"] == digest(EMAIL, key)


def test_an_integer_has_one_digest_from_every_source(postgres):
    postgres.execute("CREATE TABLE users AS SELECT 42 AS id")
    sources = [("sql", {**USERS, "url": postgres.url}), ("sql", USERS)]
    for source in [*sources, from_file("csv", "id\n42\n"), from_file("jsonl", '{"id":42}\n')]:
        sync(write_job(source, [OUT], hashing("id"), new_fields="allow"))
        assert users()[0]["id"] == digest("42")


def test_in_a_json_column_only_the_rules_field_changes(postgres):
    postgres.execute(f"""CREATE TABLE users AS SELECT '{{"mail":"{EMAIL}","n":1.10}}'::json doc""")
    sync(write_job(("sql", {**USERS, "url": postgres.url}), [OUT], hashing("doc.mail")))
    [file] = Path("out/users").glob("*.jsonl")
    assert file.read_text() == f'{{"doc":{{"mail":"{digest(EMAIL)}","n":1.10}}}}\n'


def test_a_protected_cursor_is_refused():
    with pytest.raises(JobError, match="cursor"):
        sync(write_job(NEW_USERS, [OUT], hashing("id")))
    assert not Path("out").exists()


def test_a_protected_key_is_raw_in_no_key_state_or_reject(redis):
    execute(f"""
        CREATE TABLE logins (email TEXT PRIMARY KEY, n INTEGER, age TEXT);
        INSERT INTO logins VALUES ('{EMAIL}', 1, '7'), ('lee@example.test', 1, 'x')""")
    source = ("sql", {**USERS, "table": "logins", "incremental": {"cursor": "n"}})
    steps = [("cast", {"field": "age", "to": "integer"}), *hashing("email")]
    report = sync(write_job(source, [("redis", {"url": redis.url})], steps, on_error="reject"))
    assert read_jsonl(Path(report.rejects_file))[0]["key"] == {"email": digest("lee@example.test")}
    client = redis.client
    assert client.exists(f"logins:email:{digest(EMAIL)}")
    stored = [f"{key!r} {redis.value(key)}" for key in client.scan_iter()]
    saved = [path.read_text() for path in Path(".rowmill").rglob("*") if path.is_file()]
    assert "example.test" not in str([stored, saved])


def test_a_column_added_upstream_stops_the_run():
    sync(job := write_job(("sql", USERS), [OUT], hashing("email")))
    execute("ALTER TABLE users ADD tax_no TEXT")
    with pytest.raises(JobError, match="'tax_no'"):
        sync(job)


def test_a_rule_added_to_an_incremental_job_demands_a_reset():
    sync(write_job(NEW_USERS, [OUT]))
    with pytest.raises(JobError, match=r"protected differently.*rowmill reset"):
        sync(write_job(NEW_USERS, [OUT], hashing("email")))


def test_a_hashed_email_that_recurs_stops_the_run():
    execute("UPDATE users SET notes = 'wrote from ' || email")
    with pytest.raises(RunError, match="'email' recurs in 'notes'"):
        sync(write_job(("sql", USERS), [OUT], hashing("email")))
    assert not list(Path("out").rglob("*.jsonl"))


def test_null_for_a_not_null_column_is_refused_at_planning(postgres):
    postgres.execute("CREATE TABLE users (id bigint, email text NOT NULL, notes text)")
    output = ("sql", {"url": postgres.url, "mode": "append"})
    job = write_job(
        ("sql", USERS),
        [output],
        [("add_field", {"field": "email", "expression": "`null`", "language": "jmespath"})],
    )
    assert "'email'" in rowmill_cli("check", job, code=2).stderr


def test_the_sample_project_passes_the_guards_twice():
    rowmill_cli("init", "sample")
    assert [sync(Path("sample")).total.written for _ in range(2)] == [20, 20]

"""`status`, `reset` and the history of runs."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import rowmill
from rowmill.cli.reset import reset
from rowmill.host import run
from rowmill_ops import commands, history
from support import read_jsonl, rowmill_cli
from support.sql_targets import FileDatabase

JOB = """
source:
  uses: sql
  with: {url: "sqlite:///shop.sqlite", table: t, incremental: {cursor: id}}
transform:
  - {uses: hash, with: {fields: [email]}}
output:
  - {uses: jsonl, with: {path: out}}
"""


@pytest.fixture
def shop():
    Path("shop.yaml").write_text(JOB)
    database = FileDatabase("sqlite", Path("shop.sqlite"))
    database.execute("CREATE TABLE t (id int, email text); INSERT INTO t VALUES (7, 'kim@x.test')")
    return database


def jobs():
    return rowmill.load_jobs(Path(), rowmill.Registry.installed())


def invoke(command, *arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False).output


def test_status_shows_runs_and_checkpoints(shop):
    assert "no runs are recorded" in invoke(commands.status)
    assert "no checkpoint; the next run loads everything" in invoke(commands.status)
    assert not Path(".rowmill").exists()
    run(jobs())
    shop.execute("INSERT INTO t VALUES (8, 'a'), (9, 'b')")
    run(jobs())
    status = json.loads(rowmill_cli("status", "--json").stdout)
    assert [(each["status"], each["written"]) for each in status["runs"]] == [
        ("done", 2),
        ("done", 1),
    ]
    [checkpoint] = status["checkpoints"]
    assert checkpoint["next_run"] == "resume"
    assert checkpoint["position"]["t"].startswith("id up to 9;")
    assert "t: id up to 9" in invoke(commands.status, "-n", "1")
    assert not any("kim@" in p.read_text() for p in Path(".rowmill").rglob("*.json"))


def test_status_is_useful_when_the_source_is_down(shop):
    run(jobs())
    shop.path.unlink()
    with pytest.raises(rowmill.JobError):
        run(jobs())
    shown = invoke(commands.status)
    for text in ("the last run failed", "no SQLite file", "cannot be read now", "t: id up to 7"):
        assert text in shown


def test_reset_has_the_next_run_replace_the_rows(shop):
    run(jobs())
    shop.execute("UPDATE t SET id = -90000")
    assert "shop: reset" in rowmill_cli("reset", "--job", "shop").stdout
    assert "reset; the next run" in invoke(commands.status)
    run(jobs())
    assert [row["id"] for row in read_jsonl(Path("out/t"))] == [-90000]
    with pytest.raises(rowmill.JobError, match="did you mean 'shop'"):
        invoke(reset, "--job", "shpo")


@pytest.mark.parametrize("flags", [(), ("--drop",)])
def test_drop_reaches_the_source(shop, monkeypatch, flags):
    told = []
    monkeypatch.setattr(rowmill.Reader, "reset", lambda self, *, drop: told.append(drop))
    invoke(reset, *flags)
    assert told == [bool(flags)]


def test_a_full_load_has_nothing_to_reset(shop):
    Path("shop.yaml").write_text(JOB.replace(", incremental: {cursor: id}", ""))
    assert "nothing to reset" in invoke(reset)
    assert "each run loads everything" in invoke(commands.status)


def test_the_history_is_bounded_and_may_be_damaged(shop, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 2)
    [job] = jobs()
    rowmill.host.LocalState(job).create("history.json").write_text("{")
    for _ in range(3):
        run([job])
    assert [each["written"] for each in history.runs(job)] == [0, 0]


def test_a_job_that_does_not_remember_leaves_no_history():
    rowmill.resource([{"n": 1}], name="t").run(rowmill.destination("jsonl", path="t.jsonl"))
    assert not Path(".rowmill").exists()

"""`deploy`, `trace`, `status` and metrics, with a follower that polls a SQLite table."""

import json
import signal
import sqlite3
import stat
import urllib.request
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import attrs
import polars as pl
import pytest
from click.testing import CliRunner
from prometheus_client import generate_latest

import rowmill
from rowmill.cli import command_line
from rowmill_ops import control_client, control_server, metrics
from rowmill_ops.job_stats import JobStats
from support import parse_jsonl, read_jsonl
from support.following import eventually, following, started
from support.redis_servers import redis_server
from support.rounds import NUMBERS
from support.servers import free_port, required

HASH = {"uses": "hash", "with": {"fields": ["email"]}}
RENAME = {"uses": "rename_field", "with": {"from_field": "age", "to_field": "years"}}
SOURCE = {"url": "sqlite:///shop.db", "table": "users", "incremental": {"cursor": "id"}}


class Project:
    def __init__(self, name="project"):
        self.path = Path(name).absolute()
        self.path.mkdir(parents=True)
        self.sql("CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT, age INTEGER)")
        self.write(HASH)
        self.insert(1)

    def sql(self, statement):
        with closing(sqlite3.connect(self.path / "shop.db", timeout=60)) as database, database:
            database.execute(statement)

    def insert(self, number):
        self.sql(f"INSERT INTO users VALUES ({number}, 'secret{number}@x.test', 30)")

    def write(self, *steps, name="users", **settings):
        output = [{"uses": "jsonl", "with": {"path": f"out/{name}/"}}]
        job = {"source": {"uses": "sql", "with": SOURCE}, "transform": steps, "output": output}
        (self.path / f"{name}.yaml").write_text(json.dumps(job | settings))

    def rows(self, count):
        """Wait until so many rows are written, and return them."""
        folder = self.path / "out/users/users"
        eventually(lambda: folder.exists() and len(read_jsonl(folder)) == count)
        return read_jsonl(folder)

    def follow(self, **settings):
        jobs = rowmill.load_jobs(self.path, rowmill.Registry.installed())
        return following(jobs, path=self.path, **settings)

    def command(self, name, *more, code=0):
        result = CliRunner(catch_exceptions=False).invoke(
            command_line(), [name, "--dir", str(self.path), *more]
        )
        assert result.exit_code == code, (result.output, result.exception)
        return result.output

    def trace(self, meanwhile, **request):
        """Return the first record that a trace shows."""
        request = {"seconds": 90, "limit": 1, "only_rejected": False, "as_json": True, **request}
        lines = control_client.trace(
            control_client.find(self.path, []), request, lambda _: meanwhile()
        )
        return json.loads(next(lines))


@pytest.fixture
def project():
    return Project()


def test_deploy_switches_the_steps_and_a_bad_folder_changes_nothing(project):
    with project.follow():
        project.rows(1)
        project.write(HASH, RENAME)
        assert "users: deployed; its new steps apply to later rows" in project.command("deploy")
        for steps, words in [
            ([HASH, {"uses": "drop", "with": {"fields": ["aeg"]}}], "did you mean 'age'"),
            ([RENAME], "rowmill reset"),
            ([{"uses": "hsah"}], "did you mean 'hash'"),
        ]:
            project.write(*steps)
            refusal = project.command("deploy", code=2)
            assert words in refusal
            assert "The follower goes on with the jobs that it had." in refusal
        project.insert(2)
        first, second = project.rows(2)
        assert "following: process" in project.command("status")
    assert (first["age"], second["years"], len(second["email"])) == (30, 30, 64)


@pytest.mark.parametrize("reference", ["steps.py:tag", "deployed_steps:tag"])
def test_an_edited_function_runs_only_once_it_is_deployed(project, reference):
    file = project.path / f"{reference.split(':')[0].removesuffix('.py')}.py"
    file.write_text("def tag(row):\n    return row | {'tag': 'old'}\n")
    project.write({"uses": "python", "with": {"map": reference}})
    with project.follow():
        project.rows(1)
        file.write_text("def tag(row):\n    return row | {'tag': 'newer'}\n")
        project.insert(2)
        project.rows(2)
        assert "apply to later rows" in project.command("deploy")
        project.insert(3)
        assert [row["tag"] for row in project.rows(3)] == ["old", "old", "newer"]


def test_deploy_takes_all_that_the_follower_runs(project):
    project.write(name="other")
    with project.follow():
        project.rows(1)
        one = project.command("deploy", "--dir", str(project.path / "users.yaml"), code=2)
        assert f"the follower runs all of {project.path}" in one
        (project.path / "other.yaml").unlink()
        project.write(name="third")
        assert "other: stopped" in project.command("deploy")
        states = parse_jsonl(project.command("status", "--json"))
        assert [each["follower"]["job"] for each in states] == ["third", "users"]


def test_deploy_without_a_follower_says_how_to_start_one_and_then_holds(project):
    with project.follow():
        project.rows(1)
    project.write(HASH, RENAME)
    assert f"Start one with: rowmill run --follow {project.path}" in project.command("deploy")
    assert "no follower is running" in project.command("status")
    project.insert(2)
    with project.follow():
        assert project.rows(2)[1]["years"] == 30


def test_a_trace_is_redacted_private_and_leaves_nothing_even_under_a_long_path():
    project = Project("a-long-name-" * 15)
    with project.follow():
        project.rows(1)
        [socket] = project.path.glob(".rowmill/jobs/users/live/socket")
        assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
        record = project.trace(lambda: project.insert(2))
        assert record["record"] == {"id": 2, "email": "<hidden>", "age": 30}
        assert record["result"] == project.rows(2)[1:]
        assert "secret" not in json.dumps(record)
    assert not socket.exists()
    saved = [path for path in project.path.glob(".rowmill/**/*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes() for path in saved)


def test_a_trace_ends_after_its_seconds_and_is_then_detached(project):
    with project.follow():
        project.rows(1)
        result = CliRunner().invoke(command_line(), ["trace", str(project.path), "--seconds=0.2"])
        assert "No record was committed in that time." in result.output
        assert [each._traces for each in control_server._job_servers.values()] == [set()]
        result = CliRunner().invoke(command_line(), ["trace", str(project.path), "--sample"])
        assert "record  id: 1, email: <hidden>" in result.output


def test_a_follower_that_shows_sensitive_text_keeps_it_to_its_terminal(project):
    (project.path / "steps.py").write_text("def check(row):\n    int(row['email'])\n")
    project.write({"uses": "python", "with": {"map": "steps.py:check"}}, on_error="reject")
    with project.follow(show_sensitive=True):
        record = project.trace(lambda: project.insert(2), only_rejected=True)
    assert record["outcome"] == "rejected"
    assert "secret" not in json.dumps(record)


def test_metrics_are_served_on_loopback_when_asked_for(project):
    (project.path / ".env").write_text(f"ROWMILL_METRICS={(port := free_port())}\n")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape():
        with direct.open(f"http://127.0.0.1:{port}/metrics") as page:
            return page.read().decode()

    with project.follow():
        project.rows(1)
        eventually(lambda: 'rowmill_following{pipeline="users"} 1.0\n' in scrape())
        assert (
            'rowmill_rows_total{outcome="written",pipeline="users",table="users"} 1.0\n' in scrape()
        )
        with pytest.raises(OSError, match="404") as refusal:
            direct.open(f"http://127.0.0.1:{port}/")
        refusal.value.close()
    with pytest.raises(OSError, match="refused"):
        scrape()
    assert metrics._address("9464") == ("127.0.0.1", 9464)
    with pytest.raises(rowmill.JobError, match="must be a port"):
        metrics._address("yes")


def test_lag_is_the_age_of_the_newest_change_and_unknown_during_an_outage():
    class Late(rowmill.Source, rowmill.Reader):
        resumes = yields_changes = True
        schemas = (NUMBERS,)

        def open(self, context):
            return self

        def read(self, partition):
            if (ages := rounds.pop(0) if rounds else None) is None:
                raise rowmill.TransientError("lost")
            changes = [rowmill.Change(op=rowmill.Op.INSERT, after={"n": age}) for age in ages]
            times = pl.Series([datetime.now(UTC) - timedelta(hours=age) for age in ages])
            yield attrs.evolve(rowmill.Batch.from_changes(NUMBERS, changes), committed_at=times)

        def acknowledge(self):
            return rowmill.toolkit.Next.ROUND

    def on_event(event):
        if isinstance(event, rowmill.Following):
            seen.append(JobStats(event.job, event.follower))
        seen[0].on_event(event)
        if isinstance(event, rowmill.events.Committed | rowmill.events.Retrying):
            lag = seen[0].snapshot()["lag_seconds"]
            seen.append(lag and round(lag / 3600))

    rounds, seen = [[3, 2], []], []
    job = rowmill.read(Late()).job([rowmill.destination("jsonl", path="out/")])
    with following([job], on_event=on_event):
        eventually(lambda: len(seen) > 3)
    assert seen[1:4] == [2, 0, None]


def test_a_name_cannot_break_out_of_its_label():
    job = {"job": 'a"}\\\nb', "state": "loading", "retries": 0, "last_commit": None, "tables": {}}
    page = generate_latest(metrics.JobCollector(lambda: [job])).decode()
    assert r'rowmill_following{pipeline="a\"}\\\nb"} 0.0' in page.split("\n")


def test_the_command_outlasts_an_outage_of_redis_and_stops_on_a_signal(project):
    port = free_port()
    options = {"url": f"redis://127.0.0.1:{port}", "retry_seconds": 0}
    project.write(HASH, output=[{"uses": "redis", "with": options}])
    with started("run", "--follow", "--poll-seconds=0.05", project.path) as follower:
        follower.says("Trying again in 0.5 s.")
        assert "reconnecting: process" in project.command("status")
        for times in (1, 2):
            with required(redis_server({"port": port})) as redis:
                follower.says("users: following", times)
                assert list(redis.contents()) == ["users:id:1"]
            follower.says("Trying again in 0.5 s.", times + 1)
        assert follower.stop() == 0


def test_a_pipe_is_followed_until_ctrl_c(project, monkeypatch):
    monkeypatch.chdir(project.path)
    source = "from-sql --url sqlite:///shop.db --table users --incremental.cursor id"
    rest = "to-jsonl --path out/users/ --follow --poll-seconds 0.05"
    with started("pipe", *source.split(), *rest.split()) as follower:
        follower.says("pipe: following")
        project.insert(2)
        project.rows(2)
        assert follower.stop(signal.SIGINT) == 0
    assert "pipe: 2 read, 2 written" in follower.stderr

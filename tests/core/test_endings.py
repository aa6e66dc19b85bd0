"""Exit code 0 means that the output is there, and a signal is never dropped."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import rowmill
from rowmill.host import run
from support import ROWMILL, read_jsonl, rowmill_cli
from support.following import eventually
from support.live import write_job
from support.memory import Memory
from support.rounds import Numbers
from support.terminal import in_background

PLUGIN = """
import os, signal
import rowmill
from rowmill.cli import progress

progress._SECONDS_BETWEEN_LINES = 0

@rowmill.hookimpl
def rowmill_on_event(event):
    if isinstance(event, rowmill.events.Committed) and "STOP" in os.environ:
        signal.raise_signal(signal.SIGTERM)
"""
ROWS = [{"id": 1, "email": "ada@example.test"}]


def job(output="out.jsonl", steps=(), *, path="job.yaml", follows=False, **more):
    Path("plugin.py").write_text(PLUGIN)
    Path("in.jsonl").write_text(json.dumps(ROWS[0]) + "\n")
    source = {"path": str(Path("in.jsonl").absolute())}
    source |= {"incremental": True, "min_age_seconds": 0} if follows else {}
    return write_job(("jsonl", source), [("jsonl", {"path": output})], steps, path=path, **more)


@contextmanager
def unread_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as file:
        yield file


def exit_code(*arguments, redirect=""):
    """Run with both streams on a pipe whose reader has gone, unless they are redirected."""
    command = ["sh", "-c", f'exec "$@" {redirect}', "sh", ROWMILL, "--plugin", "plugin.py"]
    with unread_pipe() as pipe:
        return subprocess.run([*command, *arguments], stdout=pipe, stderr=pipe).returncode


@pytest.mark.parametrize("redirect", ["", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_run_finishes_though_nobody_reads_its_progress(redirect):
    assert exit_code("run", job(), redirect=redirect) == 0
    assert read_jsonl(Path("out.jsonl")) == ROWS


def test_a_failure_keeps_its_exit_code():
    steps = [("cast", {"field": "email", "to": "integer"})]
    assert exit_code("run", "--json", job(steps=steps)) == 1
    assert exit_code("run", job(steps=steps, on_error="reject")) == 3
    assert exit_code("test", job(tests=[{"given": ROWS, "expected": []}])) == 1


def test_an_audit_gives_its_verdict():
    path = job(steps=[("hash", {"fields": ["email"]})])
    Path("out.jsonl").write_text(Path("in.jsonl").read_text())
    assert exit_code("audit", path, "--html", "audit.html") == 1
    assert Path("audit.html").exists()


def test_a_stream_that_was_never_open_is_no_success():
    assert exit_code("run", job("-"), redirect=">&-") == 1
    assert exit_code("check", job(), redirect=">/dev/full") == 1
    Path("out.jsonl").write_text("old\n")
    pipe = "pipe from-jsonl --path - to-jsonl --path out.jsonl"
    assert exit_code(*pipe.split(), redirect="<&-") == 1
    assert Path("out.jsonl").read_text() == "old\n"


def test_a_follower_goes_on_without_its_log():
    with (
        unread_pipe() as pipe,
        in_background(
            "run", job("out/", follows=True), "--follow", "--poll-seconds", 0.05, stderr=pipe
        ) as process,
    ):
        eventually(lambda: process.poll() is not None or list(Path().glob("out/in/*.jsonl")))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.terminate()
        assert process.wait(60) == 0
    assert read_jsonl(Path("out/in")) == ROWS


def test_a_follower_fails_if_a_closed_pipe_stops_its_other_jobs():
    job("-", path="jobs/a.yaml", follows=True)
    job("out/", path="jobs/b.yaml", follows=True)
    assert exit_code("run", "jobs", "--follow") == 1


class Signalled(Memory):
    def __init__(self, number, error=None):
        super().__init__()
        self.number, self.error, self.commits = number, error, 0

    def start(self, start, *, reconciles):
        pass

    def commit(self, receipts, context):
        signal.raise_signal(self.number)
        self.commits += 1
        if self.error:
            raise self.error


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def number(request):
    usual = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    signal.signal(request.param, usual)


@pytest.mark.parametrize(("end", "exits_after"), [(5, True), (5, False), (2, False)])
def test_a_signal_during_a_commit_takes_effect_after_it(number, end, exits_after):
    output, events = Signalled(number), []
    numbers = rowmill.read(Numbers(end, round_rows=2)).job([output], remembers=True)
    with pytest.raises(KeyboardInterrupt):
        run([numbers], on_event=events.append, exits_after=exits_after)
    assert output.commits == 1
    assert events[-1].report.tables["t"].written == 2
    assert (events[-1].failure is None) == (end == 2)


def test_a_commit_that_fails_after_a_signal_is_not_tried_again(number):
    output = Signalled(number, rowmill.TransientError("lost"))
    with pytest.raises(KeyboardInterrupt):
        run([rowmill.read(Numbers(5)).job([output], remembers=True)], exits_after=True)
    assert output.commits == 1


def test_a_command_whose_last_commit_is_signalled_has_succeeded():
    done = rowmill_cli("--plugin", "plugin.py", "run", job(), env={"STOP": "1"})
    assert "1 written" in done.stderr

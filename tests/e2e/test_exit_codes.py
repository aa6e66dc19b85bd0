"""The exit codes of commands with real plugins, when standard streams are closed or full."""

import subprocess
from pathlib import Path

import pytest

from support import ROWMILL, read_jsonl
from support.closed_streams import ROWS, exit_code, job, unread_pipe
from support.following import eventually
from support.terminal import in_background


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


@pytest.mark.parametrize("limit", [6, 7, 8])
def test_too_few_file_descriptors(limit):
    Path("a.csv").write_text("id,email\n1,ada@example.test\n")
    pipe = (
        "pipe --on-error reject from-csv --path a.csv hash --fields email to-jsonl --path o.jsonl"
    )
    command = ["sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh", ROWMILL, *pipe.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Too many open files; raise the limit on open files" in done.stderr

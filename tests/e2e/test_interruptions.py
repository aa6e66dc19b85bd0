"""Signals and closed pipes end a run cleanly, and leave its JSON Lines output as it was."""

import json
import signal
import time
from pathlib import Path

import pytest

from support.function_jobs import files, job
from support.terminal import in_background, wait_until


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_ends_cleanly_and_keeps_the_old_output(stop):
    Path("out.jsonl").write_text("old\n")
    with in_background("run", job("endless")) as process:
        wait_until(Path("started").exists)
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert errors == "Interrupted; unfinished files and tables were discarded.\n"
    assert Path("out.jsonl").read_text() == "old\n"
    assert files() == {"job.yaml", "functions.py", "out.jsonl", "started"}


def test_ctrl_c_ends_a_wait_for_input():
    command = "pipe from-jsonl --path - to-jsonl --path -"
    with in_background(*command.split()) as process:
        print('{"id":1}', file=process.stdin, flush=True)
        assert process.stdout.readline() == '{"id":1}\n'
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 130


def test_ctrl_c_ends_a_wait_for_a_reader_who_takes_no_more():
    Path("in.jsonl").write_text('{"name":"more than a pipe holds"}\n' * 9_000)
    command = "pipe from-jsonl --path in.jsonl to-jsonl --path out.jsonl to-jsonl --path -"
    with in_background(*command.split()) as process:
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 130
    assert files() == {"in.jsonl"}


def test_a_closed_pipe_ends_the_run_quietly():
    with in_background("run", job("endless", path="-")) as process:
        assert json.loads(process.stdout.readline())["id"] == 0
        process.stdout.close()
        assert (process.wait(timeout=60), process.stderr.read()) == (0, "")


def test_a_closed_pipe_does_not_pass_for_success_if_another_output_was_lost():
    job("endless", path="-")
    command = "pipe from-python --function functions.py:endless to-jsonl --path - to-jsonl --path"
    with in_background(*command.split(), "kept.jsonl") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(timeout=60) == 1
        assert "the other outputs" in process.stderr.read()

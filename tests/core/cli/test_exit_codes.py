"""Exit code 0 means that the output is there, and a signal is never dropped."""

import signal
from pathlib import Path

import pytest

import rowmill
from rowmill.host import run
from support import read_jsonl, rowmill_cli
from support.closed_streams import ROWS, exit_code, job
from support.memory import Memory
from support.rounds import Numbers


@pytest.mark.parametrize("redirect", ["", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_run_finishes_though_nobody_reads_its_progress(redirect):
    assert exit_code("run", job(), redirect=redirect) == 0
    assert read_jsonl(Path("out.jsonl")) == ROWS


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

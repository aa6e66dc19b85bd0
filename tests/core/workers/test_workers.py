"""Worker processes on this machine: when they are used, and what ends them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rowmill
from support import read_jsonl

pytestmark = pytest.mark.slow

ROWS = [{"id": number, "email": f"p{number}@example.com"} for number in range(9_000)]


def output():
    return rowmill.destination("jsonl", path="out.jsonl")


def test_functions_get_processes_when_only_the_run_can_read():
    people = rowmill.resource(iter(ROWS)).add_map(lambda row: row | {"process": os.getpid()})
    report = people.add_filter(lambda row: row["id"] % 3).run(output(), workers=2)
    rows = read_jsonl(Path("out.jsonl"))
    assert [row["id"] for row in rows] == [number for number in range(9_000) if number % 3]
    assert len({row["process"] for row in rows} - {os.getpid()}) == 2
    assert (report.read, report.written, report.filtered) == (9_000, 6_000, 3_000)


def test_a_bad_row_has_its_place_in_the_whole_input():
    people = rowmill.resource(ROWS).add_map(lambda row: {"n": 1 / (row["id"] - 7_000)})
    with pytest.raises(rowmill.RunError, match="row 7001: ZeroDivisionError"):
        people.run(output(), workers=2)


def test_a_script_is_not_run_again_by_its_workers():
    Path("script.py").write_text(
        "import rowmill\nprint('started')\ndef double(row): return {'n': 2 * row['n']}\n"
        "rows = rowmill.resource([{'n': 1}]).add_map(double)\n"
        "rows.run(rowmill.destination('jsonl', path='out.jsonl'), workers=2)"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert (done.stdout, read_jsonl(Path("out.jsonl"))) == ("started\n", [{"n": 2}])

"""The time left is shown only once the rows so far say something about it."""

import rowmill
from rowmill.cli.progress import _Pace
from rowmill.engine.reporting.events import Progress


def shown(*moments):
    pace, job = _Pace(), rowmill.resource([]).job()
    return [pace.describe(Progress(job, read, 1_000_000), now) for now, read in moments]


def test_a_slow_start_and_tiny_tables_give_no_estimate():
    assert shown((0, 0), (6, 10), (7, 20), (16, 500_010)) == [
        "0 rows",
        "10 rows",
        "20 rows, 10 a second",
        "500,010 rows, 50,000 a second, 0:00:10 left",
    ]


def test_a_retry_is_timed_afresh():
    texts = shown((0, 10), (5, 900_000), (60, 100_000), (61, 200_000))
    assert texts[-1] == "200,000 rows, 100,000 a second, 0:00:08 left"

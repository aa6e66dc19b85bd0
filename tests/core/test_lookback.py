"""`Lookback` gives a source of documents a cursor that loses no tie and no late record."""

import json
from datetime import UTC, datetime

import pytest

from rowmill import Demand, JobError, RunError
from rowmill.toolkit import Lookback


def read(records, since=None, cursor="at"):
    """Return the new records and the stored position, as a reader's round would."""
    window = Lookback(Demand(since=since), "t", cursor, request="users", values=10)
    new = [record for record in records if window.is_new(record)]
    return new, json.loads(json.dumps(window.position()))


def test_ties_late_records_and_changes_arrive_once():
    first = [{"id": 1, "at": 80}, {"id": 2, "at": 95}, {"id": 3, "at": 100}]
    new, position = read(first)
    assert new == first
    assert Lookback(Demand(since=position), "t", "at", request="users").after == "90"
    later = [{"id": 4, "at": 100}, {"id": 5, "at": 91}, {"id": 2, "at": 101}]
    new, position = read(first + later, position)
    assert new == later
    assert read(first + later, position)[0] == []


@pytest.mark.parametrize(
    ("value", "after"),
    [(datetime(2020, 1, 1, 12, tzinfo=UTC), "2020-01-01 11:00:00+00:00"), (99.5, "90")],
)
def test_a_cursor_may_be_a_datetime_or_a_float(value, after):
    _, position = read([{"at": value}])
    assert Lookback.describe(position) == {"next run reads after": after}
    assert read([{"at": value}], position)[0] == []


def test_a_position_that_does_not_fit_stops_the_job():
    _, position = read([{"at": 1}])
    with pytest.raises(JobError, match="changed; run 'rowmill reset'"):
        read([], position, cursor="id")
    with pytest.raises(RunError, match="newer rowmill"):
        read([], position | {"version": 2})
    with pytest.raises(RunError, match="is damaged"):
        read([], position | {"known": 5})

"""Resuming: each output gets every row once, and a changed job stops."""

import itertools
from pathlib import Path

import pytest

import rowmill
from rowmill import Start
from rowmill.engine.state import locked
from rowmill.host import run
from support import KEY
from support.checkpoints import Log, Store, hashed


def test_each_run_delivers_what_is_new_and_an_idle_run_commits_nothing():
    store = Store()
    assert [hashed(Log(end)).run(store).written for end in (3, 5, 5)] == [3, 2, 0]
    assert (store.ids, store.commits) == ([0, 1, 2, 3, 4], 2)
    assert KEY not in store.text


def test_a_long_backlog_is_committed_and_acknowledged_as_it_goes():
    log, store = Log(5, round_rows=2), Store()
    report = hashed(log).run(store)
    assert (log.acknowledged, store.ids) == ([2, 4, 5], [0, 1, 2, 3, 4])
    assert (report.read, report.jobs[0].activities[1].counts) == (5, {"email": 5})


@pytest.mark.parametrize("failing", list(itertools.product(range(3), repeat=2)))
def test_outputs_that_fail_apart_each_catch_up(failing):
    stores = [Store(), Store(), Store()]
    for end, index in zip((2, 4), failing, strict=True):
        stores[index].error = rowmill.RunError("no")
        with pytest.raises(rowmill.RunError):
            hashed(log := Log(end)).run(*stores)
        assert log.acknowledged == []
    hashed(Log(6)).run(*stores)
    assert [store.ids for store in stores] == [[0, 1, 2, 3, 4, 5]] * 3
    assert hashed(Log(7)).run(*stores).read == 1


def keep(row):
    return row


def keep_with_a_change(row):
    return {**row}


keep_with_a_change.__name__ = "keep"


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (lambda log: hashed(log, fields=["email", "id"]).add_map(keep), "protecting steps changed"),
        (lambda log: rowmill.read(log).add_map(keep), "protecting steps changed"),
        (lambda log: hashed(log, key="another").add_map(keep), "the key changed"),
        (hashed, "the job's steps changed"),
        (lambda log: hashed(log).add_map(keep_with_a_change), "the job's steps changed"),
    ],
)
def test_a_changed_job_stops_until_it_is_reset(changed, message):
    store = Store()
    hashed(Log(2)).add_map(keep).run(store)
    with pytest.raises(rowmill.JobError, match=f"{message}.*rowmill reset"):
        changed(Log(3)).run(store)
    rowmill.host.reset([changed(Log(3)).job([store])])
    assert store.ids == [0, 1]
    assert changed(Log(3)).run(store).written == 3
    assert store.starts[-2:] == [Start.RESET, Start.RESUME]


def test_spelling_out_a_default_changes_nothing():
    store = Store()
    hashed(Log(2)).run(store)
    assert hashed(Log(3), length=64, key=KEY).run(store).written == 1


@pytest.mark.parametrize(("text", "message"), [('{"version": 99}', "newer"), ("{", "damaged")])
def test_an_unreadable_checkpoint_stops_the_run(text, message):
    store = Store()
    store.text = text
    with pytest.raises(rowmill.RunError, match=message):
        hashed(Log(3)).run(store)
    rowmill.host.reset([hashed(Log(3)).job([store])])
    assert hashed(Log(3)).run(store).written == 3


def test_an_output_without_a_store_keeps_its_checkpoint_beside_the_job():
    store = Store()
    store.checkpoints = None
    with pytest.raises(rowmill.JobError, match="no place for a checkpoint"):
        hashed(Log(2)).run(store)
    assert [rowmill.pipeline("p", store).run(hashed(Log(end))).written for end in (2, 3)] == [2, 1]
    assert Path(".rowmill").stat().st_mode & 0o077 == 0


def test_statuses_describe_each_output():
    stores = [Store(), Store()]
    hashed(Log(2)).run(stores[0])
    found = rowmill.host.checkpoint_statuses(hashed(Log(2)).job(stores))
    assert [(s.start, s.facts) for s in found] == [(Start.RESUME, {"next": "2"}), (Start.FIRST, {})]


def test_the_source_learns_which_fields_are_protected():
    readers = []
    job = rowmill.read(Log(1)).add_step("umlaut").add_step("drop", keep="id").job([Store()])
    run(
        [job],
        on_event=lambda e: isinstance(e, rowmill.events.Committed) and readers.append(e.reader),
    )
    assert [readers[0].demand.protects("t", name) for name in ("id", "email")] == [False, True]


def test_a_lost_connection_is_retried_up_to_the_limit(monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    store = Store()
    store.error = rowmill.TransientError("lost")
    assert hashed(Log(2, outages=2)).run(store).written == 2
    assert (store.ids, waits) == ([0, 1], [0.5, 1, 2])
    with pytest.raises(rowmill.TransientError, match="refused"):
        hashed(Log(2, outages=5)).run(store)


def test_rows_that_cannot_be_read_again_are_not_retried():
    store = Store()
    store.error = rowmill.TransientError("lost")
    with pytest.raises(rowmill.TransientError):
        rowmill.resource(iter([{"id": 1}])).run(store)


def test_a_second_run_is_refused():
    job = hashed(Log(1)).job([Store()], remembers=True)
    with locked([job]), pytest.raises(rowmill.RunError, match="is running already"):
        run([job])
    assert run([job]).written == 1

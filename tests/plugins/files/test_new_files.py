"""`incremental` on a file source."""

import json
import os
import random
import threading
import time
from pathlib import Path

import pytest

import rowmill
from rowmill import JobError, RunError
from rowmill_files import InputFile
from rowmill_files.new_files import LoadedFiles
from support import rowmill_cli

LONG_AGO = 1_000_000_000


def deliver(files, name, *numbers, at=LONG_AGO):
    files.place.put(f"in/t/{name}.jsonl", b"".join(b'{"n":%d}\n' % n for n in numbers))
    if (path := Path(f"in/t/{name}.jsonl")).exists():
        os.utime(path, (at, at))


def new(files, path="in/t/*.jsonl", **options):
    return files.read(path, incremental=True, **options)


@pytest.mark.parametrize("path", ["in", "in/t/*.jsonl"])
def test_only_new_files_are_read_whatever_their_names_and_times(files, path):
    def load():
        return new(files, path).run(files.to()).written

    Path("in").mkdir()
    with pytest.raises(JobError, match="check 'path'"):
        load()
    deliver(files, "b", 1)
    assert (load(), load()) == (1, 0)
    deliver(files, "a", 2, at=LONG_AGO - 9)
    deliver(files, "b", 1, at=LONG_AGO + 9)  # the same again
    assert load() == 1
    for name in "ab":
        files.place.remove(f"in/t/{name}.jsonl")
    assert load() == 0
    deliver(files, "a", 2)  # it comes back
    deliver(files, "b", 3)  # its name is used anew
    assert load() == 1
    assert files.numbers() == [1, 2, 3]


def test_a_changed_file_stops_the_job_until_a_reset(files):
    deliver(files, "a", 1)
    new(files).run(files.to())
    deliver(files, "a", 1, 2)
    with pytest.raises(JobError, match=r"a.jsonl has changed.*rowmill reset"):
        new(files).run(files.to())
    rowmill.host.reset([new(files).job([files.to()])])
    new(files).run(files.to())
    assert files.numbers() == [1, 2]


def test_a_rowmill_folder_gives_its_appended_parts_and_no_replaced_one(files):
    def write(number, mode):
        rowmill.resource([{"n": number}], name="t").run(files.to("in", mode=mode))

    for number in range(2):
        write(number, "append")
        assert new(files, "in").run(files.to()).written == 1
    write(10, "replace")
    with pytest.raises(JobError, match="has changed"):
        new(files, "in").run(files.to())
    assert files.numbers() == [0, 1]


def test_outputs_that_stand_apart_each_catch_up(disk):
    deliver(disk, "a", 1)
    new(disk).run(disk.to())
    deliver(disk, "b", 2)
    new(disk).run(disk.to(), disk.to("late"))
    assert disk.numbers() == disk.numbers("late") == [1, 2]


def test_files_may_come_in_any_order_and_be_renamed_or_removed(disk):
    chance, present = random.Random(5), []
    for number in range(12):
        deliver(disk, name := chance.getrandbits(32), number, at=LONG_AGO + chance.randrange(9))
        present.append(Path(f"in/t/{name}.jsonl"))
        new(disk).run(disk.to())
        old = present.pop(chance.randrange(len(present)))
        if chance.random() < 0.3:
            old.unlink()
        else:
            present.append(old.rename(old.with_stem(f"renamed-{number}")))
    assert disk.numbers() == list(range(12))


def test_unfinished_files_wait_for_a_later_run(disk):
    def keep_writing():
        with Path("in/t/growing.jsonl").open("ab", buffering=0) as file:
            while not stop.wait(0.01):
                file.write(b"\n")

    deliver(disk, "empty")
    deliver(disk, "growing", 2, at=time.time())
    deliver(disk, "old", 1)
    stop = threading.Event()
    (writer := threading.Thread(target=keep_writing)).start()
    try:
        assert new(disk).run(disk.to()).written == 1
    finally:
        stop.set()
        writer.join()
    deliver(disk, "empty", 3)
    deliver(disk, "growing", 2, at=time.time() - 30)
    assert new(disk, min_age_seconds=600).run(disk.to()).written == 1
    assert new(disk).run(disk.to()).written == 1
    assert disk.numbers() == [1, 3, 2]


def test_a_file_that_grows_after_it_was_found_publishes_nothing(disk, monkeypatch):
    def take_then_grow(*args):
        taken = take(*args)
        deliver(disk, "a", 1, 2)
        return taken

    deliver(disk, "a", 1)
    take = LoadedFiles.take_new
    monkeypatch.setattr(LoadedFiles, "take_new", take_then_grow)
    with pytest.raises(RunError, match="changed while it was read"):
        new(disk).run(disk.to())
    assert not Path("out").exists()


def test_the_position_is_small_and_stays_readable():
    found = [InputFile(name="", path=Path(f"/in/{n}"), etag=str(n)) for n in range(1000)]
    loaded = LoadedFiles.decode(None, Path("/"))
    loaded.take_new(found, [])
    assert len(json.dumps(loaded.encode())) < 22 * len(found)
    pinned = LoadedFiles.decode({"version": 1, "files": "qbArX8giG6ZKMfNTX+zrZg=="}, Path("/"))
    assert pinned.take_new(found[:2], []) == {found[1]}


def test_standard_input_is_refused():
    done = rowmill_cli(
        "pipe", "from-jsonl", "--path=-", "--incremental", "to-jsonl", "--path=out", code=2
    )
    assert "can be read only once" in done.stderr

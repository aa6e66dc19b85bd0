"""Incremental loads into a folder, on a disk and in a store, and into standard output."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pytest

import rowmill
from rowmill import Batch, Context, JobError, RunError
from rowmill.host import run
from rowmill_jsonl.destination import JsonlDestination
from support import read_jsonl
from support.rounds import NUMBERS, Numbers


def load(output, end, **options):
    return rowmill.read(Numbers(end, **options)).run(output)


def reset(output):
    rowmill.host.reset([rowmill.read(Numbers(0)).job([output])])


def as_another_job(output, number):
    rowmill.resource([{"n": number}], name="t").run(output)


def notes(report):
    return " ".join(note for each in report.jobs[0].activities for note in each.notes)


@pytest.mark.parametrize("uses", ["jsonl", "csv", "parquet"])
def test_each_run_adds_what_is_new(files, uses):
    output = files.to(uses=uses)
    assert [load(output, end, round_rows=2).written for end in (3, 4, 4)] == [3, 1, 0]
    assert (files.numbers(uses=uses), len(files.parts())) == ([0, 1, 2, 3], 3)


@pytest.mark.parametrize(("mode", "kept"), [(None, []), ("replace", []), ("append", [9])])
def test_the_first_load_and_a_reset_replace_by_mode(files, mode, kept):
    run([rowmill.resource([{"n": 9}], name="t").job([files.to()], name="Numbers")])
    output = files.to(mode=mode)
    load(output, 2)
    report = load(output, 3)
    assert files.numbers() == [*kept, 0, 1, 2]
    assert ("were appended" in notes(report)) == (mode == "replace")
    reset(output)
    load(output, 2)
    assert files.numbers() == files.numbers_without_manifest() == [0, 1]


def test_another_jobs_rows_stay_until_it_replaces_the_table(files):
    load(files.to(), 1)
    as_another_job(files.to(mode="append"), 9)
    load(files.to(), 2)
    assert files.numbers() == [0, 9, 1]
    reset(files.to())
    load(files.to(), 2)
    assert files.numbers() == files.numbers_without_manifest() == [9, 0, 1]
    as_another_job(files.to(mode="replace"), 8)
    with pytest.raises(JobError, match="was written by the job 't'"):
        load(files.to(), 3)
    load(files.to(mode="append"), 3)
    assert files.numbers() == [8, 0, 1, 2]


@pytest.mark.parametrize("mode", [None, "append"])
def test_a_checkpoint_whose_files_were_removed_does_not_count(files, mode):
    load(files.to(mode=mode), 3, round_rows=1)
    for part in files.parts():
        files.place.remove(part)
    assert "started over" in notes(load(files.to(mode=mode), 4))
    assert files.numbers() == files.numbers_without_manifest() == [0, 1, 2, 3]
    assert load(files.to(mode=mode), 4).written == 0


def test_the_remaining_files_are_replaced_only_after_a_reset(files):
    load(files.to(), 2, round_rows=1)
    files.place.remove(files.parts()[0])
    with pytest.raises(JobError, match=r"part-000001.* was removed.*rowmill reset"):
        load(files.to(), 3)
    assert files.numbers_without_manifest() == [1]
    reset(files.to())
    load(files.to(), 3)
    assert files.numbers() == files.numbers_without_manifest() == [0, 1, 2]


def test_outputs_that_share_a_folder_have_a_checkpoint_each(disk):
    def job(*selections):
        source = {"uses": "jsonl", "with": {"path": "in", "incremental": True}}
        outputs = [{"uses": "jsonl", "with": {"path": "out"}, "tables": s} for s in selections]
        Path("job.yaml").write_text(json.dumps({"source": source, "output": outputs}))
        return rowmill.load_jobs(Path("job.yaml"), rowmill.Registry.installed())

    for number in range(2):
        for table in "ab":
            disk.place.put(name := f"in/{table}/{number}.jsonl", b'{"n":%d}' % number)
            os.utime(name, (1, 1))
        run(job(["a"], ["b"]))
    with pytest.raises(JobError, match=r"'tables' changed.*rowmill reset"):
        run(job(["a", "b"]))
    assert disk.numbers("out/a") == disk.numbers("out/b") == [0, 1]
    rowmill.host.reset(job(["a", "b"]))
    assert [run(job(["a", "b"])).written for _ in range(2)] == [4, 0]
    assert disk.numbers("out/a") == disk.numbers("out/b") == [0, 1]


@pytest.mark.parametrize("before", [0, 2])
def test_of_two_runs_from_one_checkpoint_only_one_commits(files, before):
    if before:
        load(files.to(), before)
    with pytest.raises(RunError, match="another run of this job wrote"):
        load(files.to(), 5, meanwhile=lambda: load(files.to(), 4))
    assert files.numbers() == files.numbers_without_manifest() == [0, 1, 2, 3]


def test_what_files_cannot_do_is_refused_before_any_write(files):
    with pytest.raises(JobError, match=r"single file.*to a folder"):
        load(files.to("o.jsonl"), 1)
    with pytest.raises(JobError, match="deletes: reconcile"):
        load(files.to(), 1, reconciles=True)
    assert files.place.keys() == []
    load(files.to(), 1)
    with pytest.raises(JobError, match=r"another format.*rowmill reset"):
        load(files.to(uses="csv"), 2)


def test_a_round_adds_a_few_bytes_to_the_manifest(disk):
    load(disk.to(), 12, round_rows=1)
    [series] = json.loads(Path("out/_rowmill.json").read_text())["tables"]["t"]["files"]
    assert (len(series["sizes"]), disk.numbers()) == (12, list(range(12)))


def test_a_run_may_die_at_any_step_of_any_round(disk, monkeypatch):
    def after_a_copy(step):
        def copy_then_step(*args, **kwargs):
            if Path("out").exists():
                deaths.append(shutil.copytree("out", f"died-{len(deaths)}"))
            return step(*args, **kwargs)

        return copy_then_step

    deaths = []
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        load(disk.to(), 2, round_rows=1)
    assert len(deaths) > 10
    for folder in deaths:
        load(disk.to(folder), 3)
        assert [row["n"] for row in read_jsonl(Path(folder, "t"))] == [0, 1, 2]


def test_a_load_and_its_receipts_pickle(files):
    context = Context()
    planned = JsonlDestination(**files.place.options("out")).plan([NUMBERS], context)
    planned.begin()
    receipts = []
    for part in range(2):
        writer = pickle.loads(pickle.dumps(planned)).writer(NUMBERS, part, context)
        writer.write(Batch.from_documents(NUMBERS, [{"n": part}]))
        receipts.append(pickle.loads(pickle.dumps(writer.finish())))
    planned.commit(receipts, context)
    assert files.numbers() == [0, 1]


@pytest.mark.parametrize(
    ("uses", "first", "second"),
    [("jsonl", '{"n":0}\n{"n":1}\n', '{"n":2}\n'), ("csv", "n\n0\n1\n", "n\n2\n")],
)
def test_standard_output_resumes_with_one_header_a_run(uses, first, second, capfd):
    pipeline = rowmill.pipeline("p", rowmill.destination(uses, path="-"))
    for end, expected in ((2, first), (3, second), (3, "")):
        pipeline.run(rowmill.read(Numbers(end, round_rows=1)))
        assert capfd.readouterr().out == expected


def test_parquet_on_standard_output_takes_one_round(capfdbinary):
    pipeline = rowmill.pipeline("p", rowmill.destination("parquet", path="-"))
    with pytest.raises(RunError, match="cannot go on after its end"):
        pipeline.run(rowmill.read(Numbers(2, round_rows=1)))
    Path("o.parquet").write_bytes(capfdbinary.readouterr().out)
    assert list(rowmill.read("parquet", path="o.parquet")) == [{"n": 0}]

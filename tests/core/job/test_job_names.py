"""A job's name finds its state, which is its own and private."""

import json
from pathlib import Path

import pytest

import rowmill
from rowmill.host import run
from support import read_jsonl
from support.live import jobs_of, sync, write_job
from support.memory import Memory

BAD_NAMES = ["", " ", ".", "..", "a/b", "../a", "a\\b", "a\nb"]


def job(name):
    Path("in.jsonl").write_text('{"id":1}\n')
    return write_job(("jsonl", {"path": "in.jsonl"}), [("jsonl", {"path": "out.jsonl"})], name=name)


@pytest.mark.parametrize("name", BAD_NAMES)
def test_a_bad_name_is_refused(name):
    with pytest.raises(rowmill.JobError, match=r"job\.yaml:1: 'name': "):
        jobs_of(job(name))
    with pytest.raises(rowmill.JobError, match="name"):
        rowmill.pipeline(name, Memory())
    with pytest.raises(rowmill.JobError, match="name"):
        rowmill.resource([]).with_name(name)
    assert not Path(".rowmill").exists()


def test_no_job_has_a_blank_name():
    with pytest.raises(rowmill.JobError, match="cannot be a job's name"):
        rowmill.resource([]).job(name="")


def test_a_name_with_a_slash_goes_on_if_it_has_state():
    Path(".rowmill/jobs/team%2Fusers").mkdir(parents=True)
    Path(".rowmill/jobs/team%2Fshop.rows").mkdir()
    assert sync(job("team/users")).tables["in"].written == 1
    assert rowmill.pipeline("team/shop", Memory()).run([{"id": 1}]).written == 1


@pytest.mark.parametrize("exists", [False, True])
def test_state_folders_are_private(exists):
    if exists:
        Path(".rowmill").mkdir()
        Path(".rowmill").chmod(0o755)
    sync(job("users"))
    for folder in (".rowmill", ".rowmill/jobs", ".rowmill/jobs/users"):
        assert Path(folder).stat().st_mode & 0o777 == 0o700
    assert Path(".rowmill/.gitignore").read_text() == "*\n"


def test_two_jobs_of_one_name_are_not_taken_for_another_run():
    with pytest.raises(rowmill.JobError, match="two jobs are named 'users'"):
        run(jobs_of(job("users")) + jobs_of(job("users")))


def files(*names, **options):
    for name in names:
        if not (path := Path(f"{name}.jsonl")).exists():
            path.write_text(json.dumps({"id": name}) + "\n")
    return [rowmill.read("jsonl", path=f"{name}.jsonl", **options) for name in names]


def test_two_reads_of_one_source_both_load():
    report = rowmill.pipeline("p", "jsonl", "out").run(files("a", "b"))
    assert [job.name for job in report.jobs] == ["p.jsonl", "p.jsonl.2"]
    assert [read_jsonl(Path("out", name)) for name in "ab"] == [[{"id": "a"}], [{"id": "b"}]]


def test_a_source_may_hold_two_reads_under_their_own_names():
    a, b = files("a", "b")
    group = rowmill.source(lambda: [a, b.with_name("b")])()
    assert (list(group.jsonl), list(group.b)) == ([{"id": "a"}], [{"id": "b"}])

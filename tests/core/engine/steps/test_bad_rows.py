"""`on_error`, and what a message or a reject may say."""

import hmac
import logging
import stat
import sys
from pathlib import Path

import polars as pl
import pytest

import rowmill
from support import KEY, read_jsonl
from support.memory import Memory

EMAIL = "kim@example.test"
ROWS = [{"email": "ok@example.test", "n": 1}, {"email": EMAIL, "n": 2}, {"email": "z@z", "n": 3}]


class Picky(rowmill.ValueTransform):
    protects = True

    def apply(self, values, field):
        return values.replace_strict({1: "one", 3: "three"})


def quoting(row):
    if row["n"] == 2:
        raise FileNotFoundError(2, "No such file", row["email"])
    return row


def exiting(row):
    return sys.exit(row["email"]) if row["n"] == 2 else row


class Refusing(Memory):
    def write(self, batch):
        raise ValueError(f"duplicate key {EMAIL}")


def failing_source():
    yield ROWS[0]
    raise OSError(5, EMAIL)


@pytest.mark.parametrize(
    ("resource", "output", "place"),
    [
        (
            lambda: rowmill.resource(ROWS).add_map(quoting),
            Memory,
            "map quoting): rows, row 2: FileNotFoundError [2]",
        ),
        (lambda: rowmill.resource(ROWS).add_map(exiting), Memory, "row 2: SystemExit"),
        (lambda: rowmill.resource(failing_source), Memory, "resource failing_source: OSError"),
        (
            lambda: rowmill.resource(pl.DataFrame(ROWS)).add_step("drop", fields="email"),
            Refusing,
            "output 1 (Refusing): ValueError",
        ),
    ],
)
def test_an_error_on_rows_shows_its_place_and_stack_but_not_its_text(
    resource, output, place, caplog
):
    output = output()
    with pytest.raises(rowmill.RunError) as caught:
        resource().run(output)
    logging.error("failed", exc_info=caught.value)
    assert place in str(caught.value)
    assert f"at {__file__}:" in str(caught.value)
    assert EMAIL not in caplog.text
    assert caught.value.__context__ is None
    assert (output.aborted, output.committed) == (True, False)


def test_show_sensitive_lifts_the_hiding_but_not_in_rejects():
    with pytest.raises(rowmill.RunError, match=EMAIL):
        rowmill.resource(ROWS).add_map(quoting).run(Memory(), show_sensitive=True)
    report = (
        rowmill.resource(ROWS)
        .add_map(quoting)
        .run(Memory(), on_error="reject", show_sensitive=True)
    )
    assert EMAIL not in Path(report.jobs[0].rejects_file).read_text()


def test_a_job_with_nothing_to_protect_shows_the_text():
    with pytest.raises(rowmill.RunError, match="duplicate key"):
        rowmill.resource(pl.DataFrame(ROWS)).run(Refusing())


@pytest.mark.parametrize("rows", [ROWS, pl.DataFrame(ROWS)], ids=["documents", "columns"])
def test_a_failing_batch_is_narrowed_to_its_row_and_column(rows):
    with pytest.raises(rowmill.RunError, match="row 2: field 'n': InvalidOperationError"):
        rowmill.resource(rows).add_step(Picky(fields=("n",))).run(Memory())


@pytest.mark.parametrize("rows", [ROWS, pl.DataFrame(ROWS)], ids=["documents", "columns"])
def test_a_reject_holds_the_transformed_key_and_good_rows_go_on(rows, tmp_path):
    resource = rowmill.resource(rows, primary_key="email").add_step(Picky(fields=("n",)))
    output = Memory()
    report = resource.add_step("hash", fields="email").run(output, on_error="reject")
    assert [row["n"] for row in output.rows] == ["one", "three"]
    assert (report.read, report.written, report.filtered, report.rejected) == (3, 2, 0, 1)
    assert [activity.counts for activity in report.jobs[0].activities[1:3]] == [
        {"n": 2},
        {"email": 2},
    ]
    path = Path(report.jobs[0].rejects_file)
    [reject] = read_jsonl(path)
    assert reject["key"] == {"email": hmac.new(KEY.encode(), EMAIL.encode(), "sha256").hexdigest()}
    assert (reject["table"], reject["position"], reject["step"]) == (
        "rows",
        "rows, row 2",
        "step 1 (Picky)",
    )
    assert EMAIL not in path.read_text()
    assert stat.S_IMODE((tmp_path / ".rowmill").stat().st_mode) == 0o700


def test_a_key_that_only_a_function_could_protect_is_left_out():
    resource = rowmill.resource(ROWS, primary_key="email").add_map(quoting)
    report = resource.run(Memory(), on_error="reject")
    assert read_jsonl(Path(report.jobs[0].rejects_file))[0]["key"] is None


def test_a_function_sees_each_row_once_even_when_one_fails():
    seen = []
    resource = rowmill.resource(pl.DataFrame(ROWS)).add_map(
        lambda row: seen.append(row["n"]) or quoting(row)
    )
    resource.run(Memory(), on_error="reject")
    assert seen == [1, 2, 3]


def test_the_summary_counts_rows_filtered_after_a_yield_map():
    resource = rowmill.resource(ROWS).add_yield_map(
        lambda row: [{"n": n} for n in range(1, row["n"])]
    )
    report = resource.add_filter(lambda row: row["n"] == 1).run(Memory())
    assert (report.read, report.written, report.filtered) == (3, 2, 2)

"""The commands that look into a pipeline, on rowmill's own job files."""

import hashlib
import hmac
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill import Batch, Change, Field, Op, Schema, Type
from rowmill.cli import command_line
from rowmill_drop.transform import Drop
from rowmill_ops import tracing
from rowmill_ops.visibility import HIDDEN, Visible
from support import KEY, ROOT, parse_jsonl, rowmill_cli
from support.memory import Batches, Memory
from support.terminal import on_terminal

EMAIL = "kim@example.test"
PEOPLE = [
    {"id": 1, "email": EMAIL, "age": 58, "home": {"city": "Bonn", "pin": "7391"}},
    {"id": 2, "email": "lee@example.test", "age": 17, "home": {"city": "Graz", "pin": "8264"}},
    {"id": 3, "email": "max@example.test", "age": "old", "home": {"city": "Linz", "pin": "5550"}},
]
ADULTS = {"uses": "filter", "with": {"language": "jmespath", "expression": "age > `18`"}}
RENAME = {"uses": "rename_field", "with": {"from_field": "age", "to_field": "years"}}
HASH = {"uses": "hash", "with": {"fields": ["email"]}}
DROP = {"uses": "drop", "with": {"fields": ["home.pin"]}}


def write_job(*steps, rows=PEOPLE, name="people", **settings):
    Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    job = {
        "source": {"uses": "jsonl", "with": {"path": f"{name}.jsonl"}},
        "transform": steps,
        "output": [{"uses": "jsonl", "with": {"path": f"out/{name}.jsonl"}}],
    }
    Path(f"{name}.yaml").write_text(json.dumps(job | settings))


def command(*args, code=0):
    result = CliRunner().invoke(command_line(), args, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_trace_shows_each_step_and_writes_nothing():
    write_job(ADULTS, RENAME)
    passed, filtered, rejected = parse_jsonl(command("trace", "--json").stdout)
    assert passed["record"] == PEOPLE[0]
    assert [step["changes"] for step in passed["steps"]] == [
        [],
        [{"field": "age", "from": 58}, {"field": "years", "to": 58}],
    ]
    assert passed["steps"][0]["microseconds"] > 0
    assert (filtered["outcome"], len(filtered["steps"])) == ("filtered", 1)
    assert (rejected["outcome"], rejected["position"][-6:]) == ("rejected", "line 3")
    assert rejected["reason"]
    assert "    - age: 58\n    + years: 58\n" in command("trace").stdout
    assert sorted(path.name for path in Path().iterdir()) == ["people.jsonl", "people.yaml"]


def test_trace_takes_a_limit_and_finds_late_rejects():
    write_job(ADULTS, rows=[{"age": 30}] * 25_000 + [{"age": "old"}])
    assert len(parse_jsonl(command("trace", "--json", "-n", "2").stdout)) == 2
    [late] = parse_jsonl(command("trace", "--json", "--rejected").stdout)
    assert late["position"].endswith("line 25001")


@pytest.mark.parametrize("flags", [(), ("--json",), ("--show-sensitive",)])
def test_trace_shows_only_values_that_reach_the_output(flags):
    copy = {"field": "copy", "language": "jmespath", "expression": "upper(email)"}
    forget = {"uses": "remove_field", "with": {"field": "copy"}}
    write_job({"uses": "add_field", "with": copy}, forget, HASH, DROP, ADULTS)
    shown = command("trace", *flags).output
    assert hmac.new(KEY.encode(), EMAIL.encode(), hashlib.sha256).hexdigest() in shown
    assert "Bonn" in shown
    for value in ("example.test", "7391", "pin", "graz", "linz"):
        assert value not in shown.lower()


def test_show_sensitive_works_on_a_terminal():
    write_job(HASH)
    assert EMAIL not in on_terminal("trace")
    assert EMAIL in on_terminal("trace", "--show-sensitive")


def test_a_misspelt_rule_stops_the_trace_before_it_shows_a_value():
    write_job({"uses": "hash", "with": {"fields": ["emial"]}})
    shown = command("trace", code=2).output
    assert "did you mean 'email'" in shown
    assert EMAIL not in shown


def test_an_equal_value_elsewhere_does_not_give_a_dropped_one_away():
    write_job({"uses": "drop", "with": {"fields": ["ill"]}}, rows=[{"ill": True, "paid": True}])
    [record] = parse_jsonl(command("trace", "--json").stdout)
    assert record["record"] == {"ill": HIDDEN, "paid": True}


def test_the_old_image_of_a_change_is_protected_too():
    fields = [Field("id", Type.INTEGER), Field("email", Type.TEXT), Field("age", Type.INTEGER)]
    old, new = ({"id": 1, "email": EMAIL, "age": age} for age in (1, 2))
    changes = [Change(op=Op.UPDATE, before=old, after=new), Change(op=Op.DELETE, before=new)]
    batch = Batch.from_changes(Schema("people", fields, key=("id",)), changes)
    job = rowmill.Job(
        name="people",
        source=rowmill.host.JobSource(uses="memory", label="source", component=Batches([batch])),
        steps=(rowmill.host.JobStep(uses="drop", label="drop", component=Drop(fields=("email",))),),
        outputs=(rowmill.host.JobOutput(uses="memory", label="output", component=Memory()),),
    )
    update, delete = tracing.trace_jobs([job], limit=5)
    assert (update["operation"], delete["operation"]) == ("update", "delete")
    assert update["before"] == {**old, "email": HIDDEN}
    assert update["record"] == delete["record"] == {**new, "email": HIDDEN}


def leaves(value, path=()):
    if isinstance(value, dict):
        return {leaf for name, item in value.items() for leaf in leaves(item, (*path, name))}
    return set() if value is HIDDEN else {(path, repr(value))}


names = st.sampled_from("abc")
values = st.recursive(st.sampled_from([1, True, "x", None]), lambda v: st.dictionaries(names, v))


@given(st.lists(st.dictionaries(names, values), min_size=2, max_size=4))
def test_a_value_is_shown_exactly_if_it_keeps_its_place_to_the_end(rows):
    visible = Visible()
    for old, new in zip(rows[-2::-1], rows[::-1], strict=False):
        visible = visible.before([old], [new])
    assert leaves(visible.row(rows[0])) == set.intersection(*map(leaves, rows))


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_nothing_acts_on_the_terminal(flags):
    row = {"\x1b]0;title\x07": "\x1b[2J\x9b1m\u202e\r\x7f"}
    write_job(rows=[row])
    shown = command("trace", *flags).stdout
    assert shown.replace("\n", "").isprintable()
    assert "\\u001b[2J\\u009b1m\\u202e" in shown


def test_rejected_lists_the_newest_first():
    assert "No rejected" in (write_job(ADULTS) or command("rejected")).stderr
    write_job(HASH, ADULTS, rows=[{"email": EMAIL, "age": "old"}] * 3, on_error="reject")
    write_job(ADULTS, name="pets", on_error="reject")
    command("run", code=3)

    def lines(*flags):
        records = parse_jsonl(command("rejected", "--json", *flags).stdout)
        return [f"{record['job']} {record['position'][-1]}" for record in records]

    assert lines() == ["pets 3", "people 3", "people 2", "people 1"]
    assert lines("--oldest", "-n", "2") == ["people 1", "people 2"]
    assert lines("--job", "pets") == lines("--table", "PETS") == ["pets 3"]
    shown = rowmill_cli("rejected", "--dir", ".", "-n", "3")
    assert "step 2 (filter)" in shown.stdout
    assert EMAIL not in shown.stdout
    assert "3 of 4" in shown.stderr
    assert "did you mean 'pets'" in command("rejected", "--job", "pet", code=2).stderr


def test_jobs_are_listed_and_described_without_secrets_or_a_connection():
    url = "postgresql://kim:pa55-word@127.0.0.1:1/shop"
    write_job(ADULTS, HASH, source={"uses": "sql", "with": {"url": url, "table": "customers"}})
    header, row = (line.split() for line in command("list-jobs").stdout.splitlines())
    assert dict(zip(header, row, strict=False)) == {
        "NAME": "people",
        "SERVER": "127.0.0.1:1",
        "DB": "shop",
        "SCHEMA": "-",
        "TABLE": "customers",
        "TRANSFORMS": "2",
        "FILTER": "yes",
        "KEY": "no",
        "TARGETS": "jsonl",
    }
    for flags in ((), ("--json",)):
        shown = command("describe-job", "people", *flags).stdout
        assert "age > `18`" in shown
        assert "postgresql://kim:***@127.0.0.1:1/shop" in shown
        assert KEY not in shown
    assert "did you mean 'people'" in command("describe-job", "peple", code=2).stderr


def test_a_secret_that_was_not_given_is_not_described():
    write_job(ADULTS, output=[{"uses": "jsonl", "with": {"path": "out"}}])
    [described] = parse_jsonl(command("describe-job", "people", "--json").stdout)
    assert described["output"][0]["with"] == {"path": "out"}


def test_key_builders_and_languages_are_described_by_name():
    redis = {"url": "redis://127.0.0.1:1"}
    write_job(ADULTS, output=[{"uses": "redis", "with": redis}])
    assert parse_jsonl(command("list-jobs", "--json").stdout)[0]["key"] is False

    key = {"uses": "expression", "with": {"expression": "id", "language": "sql"}}
    write_job(ADULTS, output=[{"uses": "redis", "with": redis | {"key": key}}])
    [described] = parse_jsonl(command("describe-job", "people", "--json").stdout)
    assert described["transform"][0]["with"] == {"expression": "age > `18`"}
    assert described["output"][0]["with"] == redis | {"key": key}


def test_commands_that_do_not_connect_need_no_variables(monkeypatch):
    monkeypatch.delenv("ROWMILL_KEY")
    output = {"url": "redis://:pa55-word@${NO_HOST}", "retry_seconds": "${NO_SECONDS}"}
    write_job(HASH, output=[{"uses": "redis", "with": output}])
    assert "redis ${NO_HOST}" in command("list-jobs").stdout
    assert "redis://:***@${NO_HOST}" in command("describe-job", "people").stdout
    assert "No rejected" in command("rejected").stderr
    assert "NO_HOST is not set" in command("trace", code=2).stderr

    folder = str(ROOT / "docs/examples/mariadb-to-redis")
    assert "${SOURCE_DB_HOST}" in command("describe-job", "job-1", "--dir", folder).stdout

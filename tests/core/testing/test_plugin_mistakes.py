"""Mistakes of a plugin's author that would leak or lose rows without a word."""

import pytest

import rowmill
from rowmill import Batch, Change, Field, Op, Schema, Type, component, option, testing
from rowmill.toolkit import Match
from support import read_jsonl, rowmill_cli
from support.memory import Memory

NUMBERS = Schema("t", [Field("id", Type.INTEGER)], key=("id",))


def problems(check, *arguments, **keywords):
    with pytest.raises(testing.ContractError) as caught:
        check(*arguments, **keywords)
    return caught.value.problems


@component
class Blank(rowmill.Transform):
    """Empties a text."""

    field: str = option("The field.")
    fault: str = option("What it does wrong.", default="")
    protects = True

    def bind(self, schema, context):
        return BlankStep(self.field, self.fault, schema, context)


class BlankStep(rowmill.Step):
    def __init__(self, field, fault, schema, context):
        self.field, self.fault, self.schema, self.context = field, fault, schema, context
        if fault != "has no rule":
            self.rules = {field: Match.FOUND if fault == "claims a match" else Match.POSSIBLE}

    def apply(self, batch):
        name, rows = self.field, batch.documents()
        hits = len(rows) if self.fault == "counts all rows" else sum(name in row for row in rows)
        self.context.count(name, hits)
        rows = [row | {name: ""} if name in row else row for row in rows]
        return batch.with_documents(self.schema, rows)


@pytest.mark.parametrize("staged", [True, False])
def test_a_count_of_zero_is_no_match(staged):
    output = Memory(staged)
    resource = rowmill.resource([{"email": "ada@example.test"}]).add_step(Blank(field="emial"))
    with pytest.raises(rowmill.JobError, match=r"'emial' matches no field.*did you mean 'email'"):
        resource.run(output)
    assert output.rows == []


@pytest.mark.parametrize("workers", [1, 2])
def test_a_field_that_is_always_null_is_a_match(workers, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"email":null}\n' * 3)
    stages = "from-jsonl --path in.jsonl hash --fields email to-jsonl --path out.jsonl"
    done = rowmill_cli("pipe", "--workers", workers, *stages.split())
    assert ("at once 2" in done.stderr) == (workers == 2)
    assert read_jsonl(tmp_path / "out.jsonl") == [{"email": None}] * 3


@pytest.mark.parametrize("fault", ["has no rule", "claims a match", "counts all rows"])
def test_check_transform_tries_a_misspelt_field(fault):
    testing.check_transform(Blank, {"field": "email"})
    found = problems(testing.check_transform, Blank, {"field": "email", "fault": fault})
    assert set(found) == {"misspelt fields"}


@component
class Counting(rowmill.Source):
    """Gives the numbers in a list."""

    fault: str = option("What it does wrong.", default="")
    changes: bool = option("Whether it is a change stream.", default=False)

    def open(self, context):
        return CountingReader(self.fault, self.changes)


ORIGIN = []


class CountingReader(rowmill.Reader):
    schemas = (NUMBERS,)

    def __init__(self, fault, changes):
        self.fault, self.yields_changes, self.rereads = fault, changes, True
        if fault != "does not resume":
            self.resumes = True

    def partitions(self, demand):
        rereads = "t" in demand.reread and self.fault != "ignores reread"
        self.truncates = rereads and self.yields_changes != (self.fault == "wrong truncation")
        return [0 if rereads else demand.since or 0]

    def read(self, partition):
        if self.truncates:
            yield Batch.truncation(NUMBERS)
        if not (rows := ORIGIN[partition:]):
            return
        if self.yields_changes:
            yield Batch.from_changes(NUMBERS, [Change(op=Op.INSERT, after=row) for row in rows])
        else:
            yield Batch.from_documents(NUMBERS, rows)

    def position(self):
        return len(ORIGIN)


def check_counting(source=Counting, **options):
    ORIGIN[:] = [{"id": 1}, {"id": 2}]

    def add_rows():
        ORIGIN.append({"id": 3})
        return ORIGIN[2:]

    testing.check_source(source, options, expected=ORIGIN[:], add_rows=add_rows)


@pytest.mark.parametrize("changes", [False, True])
@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("does not resume", "resuming"),
        ("ignores reread", "rereading"),
        ("wrong truncation", "rereading"),
    ],
)
def test_check_source_tries_resuming_and_rereading(fault, check, changes):
    check_counting(changes=changes)
    assert set(problems(check_counting, fault=fault, changes=changes)) == {check}


def with_members(base, **members):
    return type(base.__name__, (base,), {"__doc__": base.__doc__, **members})


@pytest.mark.parametrize(
    ("name", "value"),
    [("resumes", True), ("locations", ["a"]), ("acknowledge", lambda self: None)],
)
def test_a_reader_s_member_on_a_source(name, value):
    source = with_members(Counting, **{name: value})
    found = problems(check_counting, source, fault="does not resume")
    assert f"`{name}` is set on the Source" in found["misplaced members"]


def test_a_load_s_member_on_a_destination():
    jsonl = rowmill.Registry.installed().find(rowmill.Kind.DESTINATION, "jsonl")
    found = problems(
        testing.check_destination,
        with_members(jsonl, rows_expire=True),
        {"path": "out.jsonl"},
        read_back=lambda folder, table: read_jsonl(folder / "out.jsonl"),
    )
    assert "`rows_expire` is set on the Destination" in found["misplaced members"]


def test_members_that_a_transform_and_its_step_have_swapped(monkeypatch):
    monkeypatch.setattr(BlankStep, "protects", True, raising=False)
    monkeypatch.delattr(Blank, "protects")
    monkeypatch.setattr(Blank, "volatile", True, raising=False)
    found = problems(testing.check_transform, Blank, {"field": "email"})["misplaced members"]
    assert "`protects` is set on the Step" in found
    assert "`volatile` is set on the Transform" in found

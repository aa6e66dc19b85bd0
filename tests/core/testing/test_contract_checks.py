"""Components that are broken on purpose fail the check that is meant to catch them."""

import subprocess
import sys

import polars as pl
import pytest

import rowmill
from rowmill import Batch, Field, Schema, Type, component, option, testing
from support import read_jsonl

ROWS = [{"id": 1}, {"id": 2}]


@component
class Faulty(rowmill.Transform):
    """Passes rows on, with one fault."""

    fault: str = option("What it does wrong.")
    key: str = option("A secret.", default="", secret=True)

    def bind(self, schema, context):
        if self.fault == "notes its secret":
            context.note(f"connected with {self.key}")
        return FaultyStep(self.fault, schema)

    def __reduce_ex__(self, protocol):
        return (lambda: self, ()) if self.fault == "no pickle" else super().__reduce_ex__(protocol)


class FaultyStep(rowmill.Step):
    def __init__(self, fault, schema):
        self.fault, self.schema, self.seen = fault, schema, 0

    def apply(self, batch):
        rows = batch.documents()
        self.seen += len(rows)
        match self.fault:
            case "trips on null":
                [row["name"].upper() for row in rows]
            case "quotes a value" if not str(rows[0]["name"]).isascii():
                raise rowmill.BadRowError(f"cannot take {rows[0]['name']}")
            case "only ASCII":
                str(rows).encode("ascii")
            case "only columns" if not batch.is_columnar:
                return batch.head(0)
            case "first of each batch":
                return batch.head(1)
            case "changes its input":
                rows[0]["age"] = 1
            case "wrong type" if batch.is_columnar:
                text = (each.values.cast(pl.String) for each in batch.columns())
                return batch.with_columns(self.schema, text)
            case "undeclared field":
                return batch.with_documents(self.schema, [row | {"new": 1} for row in rows])
        return batch

    def finish(self):
        if self.fault == "needs rows":
            assert self.seen
        return ()


def failed(check, *arguments, **keywords):
    with pytest.raises(testing.ContractError) as caught:
        check(*arguments, **keywords)
    assert "hunter2" not in str(caught.value)
    return set(caught.value.problems)


def test_without_their_faults_they_pass():
    testing.check_transform(Faulty, {"fault": "none", "key": "hunter2"})
    testing.check_source(FaultySource, {"fault": "none"}, expected=ROWS, empty={"fault": "empty"})
    testing.check_destination(FaultyFile, {"fault": "none"}, read_back=read_back)
    testing.check_key_builder(FaultyKeys, {"fault": "none"}, expected=list("12345"))


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("trips on null", "nulls"),
        ("only ASCII", "unicode"),
        ("quotes a value", "error messages"),
        ("only columns", "batch forms"),
        ("first of each batch", "batch sizes"),
        ("changes its input", "input stays unchanged"),
        ("wrong type", "declared schema"),
        ("undeclared field", "declared schema"),
        ("needs rows", "empty input"),
        ("no pickle", "pickling"),
        ("notes its secret", "secrets"),
    ],
)
def test_a_broken_transform(fault, check):
    assert check in failed(testing.check_transform, Faulty, {"fault": fault, "key": "hunter2"})


@component
class Idle(rowmill.ValueTransform):
    """Claims to protect."""

    password: str = option("Not declared as a secret.", default="")
    protects = True

    def apply(self, values, field):
        return values


def test_all_faults_are_reported_at_once():
    found = failed(testing.check_transform, Idle, {"fields": ["email"]}, expected=[])
    assert found == {"options", "protection", "expected rows"}


@component
class FaultySource(rowmill.Source):
    """Gives two rows, with one fault."""

    fault: str = option("What it does wrong.")
    token: str = option("A secret.", default="hunter2", secret=True)

    def open(self, context):
        return FaultyReader(self.fault, self.token)


class FaultyReader(rowmill.Reader):
    resumes = True

    def __init__(self, fault, token):
        self.fault, self.token = fault, token
        more = [Field("name", Type.TEXT)] * (fault == "missing field")
        self.schemas = [Schema("t", [Field("id", Type.INTEGER), *more])]

    def partitions(self, demand):
        if demand.since and self.fault != "reads all again":
            return []
        return [(lambda: 0) if self.fault == "no pickle" else 0]

    def read(self, partition):
        rows = {"empty": [], "loses a row": ROWS[:1]}.get(self.fault, ROWS)
        yield Batch.from_documents(self.schemas[0], rows)

    def position(self):
        return {"odd position": {1, 2}, "saves its secret": self.token}.get(self.fault, 1)


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("loses a row", "expected rows"),
        ("missing field", "declared schema"),
        ("no pickle", "pickling"),
        ("odd position", "position"),
        ("reads all again", "resuming"),
        ("saves its secret", "secrets"),
    ],
)
def test_a_broken_source(fault, check):
    options = {"fault": fault, "token": "hunter2"}
    assert check in failed(testing.check_source, FaultySource, options, expected=ROWS)


@component
class FaultyFile(rowmill.Destination):
    """Writes a file, with one fault."""

    fault: str = option("What it does wrong.")

    def plan(self, schemas, context):
        if self.fault == "writes in plan":
            (context.directory / "out").touch()
        return FaultyLoad(self.fault, context.directory)


class FaultyLoad(rowmill.Load, rowmill.Writer):
    def __init__(self, fault, folder):
        self.fault, self.out = fault, folder / "out"
        self.draft = self.out if fault == "stages nothing" else folder / "draft"
        self.writes_elsewhere = True
        self.unpicklable = (lambda: 0) if fault == "no pickle" else None
        self.accepts_changes, self.keeps = fault == "ignores marks", False

    def __setstate__(self, state):
        vars(self).update(state, is_copy=True)

    def start(self, start, *, reconciles):
        self.keeps = start is rowmill.Start.RESUME and self.fault == "ignores marks"
        if self.fault not in ("forgets earlier rounds", "ignores marks"):
            super().start(start, reconciles=reconciles)

    def merges(self, schema):
        return True

    def begin(self):
        self.draft.write_bytes(self.out.read_bytes() if self.keeps else b"")
        if self.fault == "leaves an empty file":
            self.out.touch()

    def writer(self, schema, part, context):
        if self.fault == "a copy refuses" and hasattr(self, "is_copy"):
            raise rowmill.JobError("not from here")
        return self

    def write(self, batch):
        content = rowmill.encode_json_lines(batch.documents())
        if self.fault == "only ASCII":
            content = content.decode().encode("ascii", "replace")
        with self.draft.open("wb" if self.fault == "last batch" else "ab") as file:
            file.write(content)

    def commit(self, receipts, context):
        self.draft.replace(self.out)

    def abort(self):
        if self.fault == "writes in plan" and not self.out.read_bytes():
            self.out.unlink()
        if self.fault not in ("leaves its draft", "stages nothing"):
            self.draft.unlink(missing_ok=True)


def read_back(folder, table):
    return read_jsonl(folder / "out")


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("writes in plan", "planning writes nothing"),
        ("stages nothing", "abort"),
        ("leaves its draft", "abort"),
        ("leaves an empty file", "abort"),
        ("a copy refuses", "pickling"),
        ("forgets earlier rounds", "resuming"),
        ("ignores marks", "changes"),
        ("only ASCII", "unicode"),
        ("last batch", "batch sizes"),
        ("no pickle", "pickling"),
    ],
)
def test_a_broken_destination(fault, check):
    options = {"fault": fault}
    assert failed(testing.check_destination, FaultyFile, options, read_back=read_back) == {check}


@component
class FaultyKeys(rowmill.KeyBuilder, rowmill.Keys):
    """Builds keys, with one fault."""

    fault: str = option("What it does wrong.")
    reads = frozenset({"id"})

    def bind(self, schema):
        return self

    def build(self, batch):
        if self.fault == "counts rows":
            return pl.Series(map(str, range(len(batch))))
        return batch.column("name" if self.fault == "reads more" else "id").text()


@pytest.mark.parametrize(
    ("fault", "checks"),
    [("counts rows", {"batch sizes"}), ("reads more", {"declared reads", "nulls"})],
)
def test_a_broken_key_builder(fault, checks):
    assert checks <= failed(testing.check_key_builder, FaultyKeys, {"fault": fault})


@component
class Jumpy(rowmill.Guard, rowmill.Watch):
    """Objects to any row that comes alone."""

    def watch(self, context):
        return self

    def after_steps(self, batch, traces):
        return {0: rowmill.guards.Violation("alone")} if len(batch) == 1 else {}


def test_a_broken_guard():
    assert "batch sizes" in failed(testing.check_guard, Jumpy)


def test_the_checks_need_no_pytest():
    code = "import sys, rowmill.testing; sys.exit('pytest' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

"""Updates, key changes and deletes through every shape of transform."""

import hmac

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill import Batch, Change, Field, Op, Schema, Type
from support import KEY
from support.memory import Batches, Memory

SCHEMA = Schema(
    "users",
    [Field("schlüssel", Type.INTEGER), Field("age", Type.INTEGER), Field("bio", Type.TEXT)],
    key=("schlüssel",),
)


def user(key, age=30, bio="text"):
    return {"schlüssel": key, "age": age, "bio": bio}


def digest(value):
    return hmac.new(KEY.encode(), str(value).encode(), "sha256").hexdigest()


def stream(*changes, omitted=()):
    return Batches([Batch.from_changes(SCHEMA, changes)], omitted)


def delivered(resource, **settings):
    output = Memory(staged=False)
    resource.run(output, **settings)
    return output


@attrs.frozen
class Adults(rowmill.Transform):
    """A filter in the batch shape."""

    field: str = "age"

    def bind(self, schema, context):
        step = _AdultsStep()
        step.schema, step.reads, step.writes = schema, frozenset({self.field}), frozenset()
        return step


class _AdultsStep(rowmill.Step):
    def apply(self, batch):
        return batch.filter(batch.column(next(iter(self.reads))).values >= 18)


@attrs.frozen
class Declared(rowmill.Transform):
    traits: dict

    def bind(self, schema, context):
        step = _Unchanged()
        vars(step).update(schema=schema, **self.traits)
        return step


class _Unchanged(rowmill.Step):
    def apply(self, batch):
        return batch


AGE_FILTER = Declared({"reads": frozenset({"age"}), "writes": frozenset(), "filters": True})


def test_values_and_names_protect_keys_and_old_images_alike():
    source = stream(
        Change(op=Op.INSERT, after=user(1)),
        Change(op=Op.UPDATE, before=user(1), after=user(1, bio="new")),
        Change(op=Op.UPDATE, before={"schlüssel": 1}, before_is_key_only=True, after=user(2)),
        Change(op=Op.DELETE, before={"schlüssel": 2}, before_is_key_only=True),
    )
    resource = rowmill.read(source).add_step("hash", fields=["schlüssel", "bio"])
    output = delivered(resource.add_step("drop", fields="age").add_step("umlaut"))
    assert output.changes == [
        ("insert", {"schluessel": digest(1), "bio": digest("text")}),
        ("before", {"schluessel": digest(1), "bio": digest("text")}),
        ("update", {"schluessel": digest(1), "bio": digest("new")}),
        ("delete", {"schluessel": digest(1)}),
        ("update", {"schluessel": digest(2), "bio": digest("text")}),
        ("delete", {"schluessel": digest(2)}),
    ]
    assert output.schemas[0].key == ("schluessel",)
    assert source.demands[0].full_images == frozenset()


def test_a_row_that_stops_passing_a_filter_is_deleted_and_keys_pass():
    source = stream(
        Change(op=Op.INSERT, after=user(1, age=5)),
        Change(op=Op.UPDATE, after=user(2, age=5)),
        Change(op=Op.UPDATE, after=user(3)),
        Change(op=Op.DELETE, before={"schlüssel": 4}, before_is_key_only=True),
    )
    output = Memory()
    report = rowmill.read(source).add_step(Adults()).run(output)
    assert output.changes == [
        ("delete", {"schlüssel": 2}),
        ("update", user(3)),
        ("delete", {"schlüssel": 4}),
    ]
    assert (report.read, report.written, report.filtered) == (4, 3, 1)
    assert source.demands[0].full_images == frozenset()


def test_an_unchanged_value_is_left_alone_under_its_new_name():
    change = Change(op=Op.UPDATE, after={"schlüssel": 1, "age": 31}, unchanged=frozenset({"bio"}))
    resource = rowmill.read(stream(change, omitted=("bio",)))
    output = delivered(resource.add_step("hash", fields="bio", into="bio_hash").add_step(Adults()))
    assert output.changes == [("update", {"schlüssel": 1, "age": 31})]
    assert output.batches[0].marks[0].unchanged == {"bio_hash"}


@pytest.mark.parametrize(
    "add",
    [
        lambda resource: resource.add_map(dict),
        lambda resource: resource.add_step(Adults("bio")),
        lambda resource: resource.add_step(AGE_FILTER),
        lambda resource: resource.add_step("drop", fields="schlüssel"),
    ],
    ids=["opaque step", "filter on an omitted field", "row that starts to pass", "no key"],
)
def test_planning_demands_full_images(add):
    source = stream(Change(op=Op.INSERT, after=user(1, bio=None)), omitted=("bio",))
    add(rowmill.read(source)).run(Memory(), on_error="reject")
    assert source.demands[0].full_images == {"users"}


def test_a_source_that_breaks_the_demand_stops_the_run():
    source = stream(Change(op=Op.DELETE, before={"schlüssel": 1}, before_is_key_only=True))
    with pytest.raises(rowmill.RunError, match="needs whole rows"):
        delivered(rowmill.read(source).add_map(dict))


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ({"holds_rows": True}, "needs the whole input"),
        ({"volatile": True, "writes": frozenset({"schlüssel"})}, "may differ each time"),
    ],
)
def test_planning_refuses_what_cannot_follow_changes(traits, message):
    with pytest.raises(rowmill.JobError, match=message):
        delivered(
            rowmill.read(stream(Change(op=Op.INSERT, after=user(1)))).add_step(Declared(traits))
        )


def share(row):
    return {**row, "share": 1 / row["age"]}


GOOD, BAD = user(1, bio="7"), user(1, age=0, bio="oops")
FAILING = {
    "a step on fields": lambda r: r.add_step("to_integer", fields="bio"),
    "a step on rows": lambda r: r.add_map(share),
}


@pytest.mark.parametrize("step", FAILING)
@pytest.mark.parametrize(
    ("before", "after", "rejected", "expected"),
    [
        (GOOD, BAD, 1, [("delete", 1)]),
        (GOOD, BAD | {"schlüssel": 2}, 1, [("delete", 1)]),
        (BAD, GOOD, 0, [("update", 1)]),
    ],
)
def test_an_update_leaves_what_a_fresh_load_would(step, before, after, rejected, expected):
    source, output = stream(Change(op=Op.UPDATE, before=before, after=after)), Memory()
    report = FAILING[step](rowmill.read(source)).run(output, on_error="reject")
    assert [(op, row["schlüssel"]) for op, row in output.changes] == expected
    assert (report.rejected, report.deleted) == (rejected, rejected)


@pytest.mark.parametrize(
    ("change", "on_error"),
    [
        (Change(op=Op.DELETE, before=BAD), "stop"),
        (Change(op=Op.DELETE, before=BAD), "reject"),
        (Change(op=Op.UPDATE, after=BAD), "reject"),
    ],
)
def test_a_delete_needs_only_the_key(change, on_error):
    resource = FAILING["a step on fields"](rowmill.read(stream(change)))
    output = delivered(resource.add_step("hash", fields="schlüssel"), on_error=on_error)
    assert output.changes == [("delete", {"schlüssel": digest(1)})]


def test_an_old_image_that_fails_and_has_no_usable_key_stops_the_run():
    resource = rowmill.read(stream(Change(op=Op.DELETE, before=BAD))).add_map(share)
    with pytest.raises(rowmill.RunError, match="ZeroDivisionError"):
        delivered(resource)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (lambda r: r.add_step("umlaut"), {"schluessel", "bio"}),
        (lambda r: r.add_step(Adults("schlüssel")), {"schlüssel", "bio"}),
        (lambda r: r.add_step(Declared({"reads": {"age"}, "writes": {"bio"}})), {"schlüssel"}),
        (lambda r: r.add_step(AGE_FILTER), set()),
    ],
)
def test_a_truncations_unchanged_fields_follow_the_steps(steps, expected):
    source = Batches([Batch.truncation(SCHEMA, ["schlüssel", "bio"])])
    [batch] = delivered(steps(rowmill.read(source))).batches
    assert batch.marks[0].unchanged == expected


def by_decade(row):
    for decade in range(row["age"] // 10):
        yield {**row, "schlüssel": f"{row['schlüssel']}-{decade}"}


SHAPES = {
    "values": lambda r: r.add_step("hash", fields="schlüssel", into="id"),
    "names": lambda r: r.add_step("umlaut"),
    "rows": lambda r: r.add_filter(lambda row: row["age"] % 2).add_yield_map(by_decade),
    "batch": lambda r: r.add_step(Adults()).add_step("hash", fields="schlüssel"),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.none() | st.integers(0, 3), st.integers(0, 40)), min_size=1
    )
)
def test_applying_the_changes_gives_the_transformed_table(shape, edits):
    table, changes = {9: user(9)}, [Change(op=Op.SNAPSHOT, after=user(9))]
    for key, new_key, age in edits:
        if new_key != key and new_key in table:
            continue
        old = table.pop(key, None)
        new = None if new_key is None else table.setdefault(new_key, user(new_key, age))
        if old or new:
            op = Op.INSERT if not old else Op.UPDATE if new else Op.DELETE
            if old and shape != "rows":
                old = None if new_key == key else {"schlüssel": key}
            changes.append(Change(op=op, before=old, after=new, before_is_key_only=shape != "rows"))

    output = delivered(SHAPES[shape](rowmill.read(stream(*changes))))
    [key], replica = output.schemas[0].key, {}
    for op, row in output.changes:
        if op == "delete":
            replica.pop(row[key], None)
        elif op != "before":
            replica[row[key]] = row
    snapshot = Batches([Batch.from_documents(SCHEMA, list(table.values()))])
    assert replica == {row[key]: row for row in SHAPES[shape](rowmill.read(snapshot))}

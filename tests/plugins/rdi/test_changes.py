"""Changes through an RDI folder, in both row formats."""

import pytest

import rowmill
from rowmill import Batch, Change, Field, JobError, Op, Schema, Type
from rowmill_ops.tracing import trace_jobs
from support.rdi import jmespath, job, load, run_folder, sql, step, write_folder

FIELDS = [Field("id", Type.INTEGER), Field("ship", Type.TEXT), Field("metres", Type.INTEGER)]
BERTHS = Schema("berths", FIELDS, key=("id",), database="harbour", namespace="ops")
TERN, AUK = {"id": 1, "ship": "Tern", "metres": 40}, {"id": 1, "ship": "Auk", "metres": 5}
INSERT = Change(op=Op.INSERT, after=TERN)
UPDATE = Change(op=Op.UPDATE, before=TERN, after=AUK)
DELETE = Change(op=Op.DELETE, before=TERN)


@pytest.fixture
def apply(redis):
    def run(changes, *steps, output=None, row_format="full"):
        redis.client.flushall()
        jobs = {"berths": job("berths", *steps, output=output, row_format=row_format)}
        report = run_folder(write_folder(redis, jobs), Batch.from_changes(BERTHS, changes))
        assert report.rejected == 0
        return redis.contents()

    return run


def test_expressions_see_the_whole_change(apply):
    text = "concat([opcode, db, schema, table, key.id, before.ship, after.ship])"
    seen = step("add_field", field="after.seen", **jmespath(text))
    log = {"data_type": "stream", "key": jmespath("'log'"), "mapping": ["seen"]}
    assert apply([INSERT, UPDATE, DELETE], seen, output=log)["log"] == [
        {"seen": "charbouropsberths1NoneTern", "op_code": "c"},
        {"seen": "uharbouropsberths1TernAuk", "op_code": "u"},
        {"seen": "dharbouropsberths1TernNone", "op_code": "d"},
    ]


@pytest.mark.parametrize(("row_format", "at"), [("full", "after."), ("partial", "")])
def test_nothing_stale_is_left(apply, row_format, at):
    by_ship = {"key": jmespath(f"concat(['ship:', {at}ship])")}
    long = step("filter", **sql(f'"{at}metres" > 10'))
    moved = Change(op=Op.UPDATE, before=TERN, after={**TERN, "id": 2})
    for changes, steps, output, keys in [
        ([UPDATE], [], by_ship, ["ship:Auk"]),
        ([DELETE], [], by_ship, []),
        ([moved], [], None, ["berths:id:2"]),
        ([UPDATE], [long], None, []),
        ([DELETE], [long], None, []),
        ([], [long], None, ["berths:id:1"]),
    ]:
        assert list(apply([INSERT, *changes], *steps, output=output, row_format=row_format)) == keys


def test_filtering_out_an_opcode_keeps_the_key(apply):
    only_inserts = step("filter", **jmespath("opcode == 'c'"))
    assert apply([INSERT, UPDATE, DELETE], only_inserts)["berths:id:1"]["ship"] == "Tern"


def test_the_writer_obeys_an_overwritten_opcode(apply):
    fields = [
        {"field": "after", **jmespath("after || before")},
        {"field": "after.gone", **jmespath("opcode == 'd'")},
        {"field": "opcode", **sql("CASE opcode WHEN 'd' THEN 'u' ELSE opcode END")},
    ]
    assert apply([INSERT, DELETE], step("add_field", fields=fields)) == {
        "berths:id:1": {"id": "1", "ship": "Tern", "metres": "40", "gone": "1"}
    }
    short = sql("""CASE WHEN "after.metres" < 10 THEN 'd' ELSE opcode END""")
    assert apply([INSERT, UPDATE], step("add_field", field="opcode", **short)) == {}


def test_scratch_fields_serve_the_key_and_expiry_and_are_not_written(apply, redis):
    steps = [
        step("add_field", field="life", **sql('"after.metres" * 100')),
        step("add_field", field="after.at", **sql("datetime('now')")),
        step("remove_field", field="after.at"),
    ]
    output = {"key": jmespath("concat(['b:', key.id])"), "expire": jmespath("life")}
    assert apply([INSERT, UPDATE], *steps, output=output) == {
        "b:1": {"id": "1", "ship": "Auk", "metres": "5"}
    }
    assert 400 < redis.client.ttl("b:1") <= 500


def test_a_removed_column_gets_out_through_no_old_image(apply, redis):
    log = {"data_type": "stream", "key": jmespath("'log'")}
    changes = [INSERT, UPDATE, DELETE]
    written = apply(changes, step("remove_field", field="after.ship"), output=log)
    assert written["log"][2] == {"id": "1", "metres": "40", "op_code": "d"}
    jobs = load(write_folder(redis, {}), Batch.from_changes(BERTHS, changes))
    previewed = [batch.documents() for batch in rowmill.host.stream(jobs)]
    shown = repr([written, previewed, trace_jobs(jobs, limit=9)])
    assert "Tern" not in shown
    assert "Auk" not in shown


@pytest.mark.parametrize(
    ("field", "message"), [("after.id", "no primary key"), ("after.Ship", "'ship'")]
)
def test_what_would_leave_a_removed_column_in_place_is_refused(apply, field, message):
    with pytest.raises(JobError, match=message):
        apply([INSERT], step("remove_field", field=field))


def test_a_delete_that_holds_only_its_key_finds_the_default_key(apply):
    bare = Change(op=Op.DELETE, before={"id": 1}, before_is_key_only=True)
    for steps in (
        [step("map", **sql({"name": "upper(ship)"}))],
        [step("map", **jmespath({"name": "ship"}))],
        [step("rename_field", from_field="id", to_field="number")],
    ):
        assert list(apply([INSERT], *steps, row_format="partial")) == ["berths:id:1"]
        assert apply([INSERT, bare], *steps, row_format="partial") == {}

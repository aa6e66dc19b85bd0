import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill import Batch, Change, Field, JobError, Op, Schema, Type
from rowmill.toolkit import ForeignKey
from support import rowmill_cli
from support.live import sync, write_job
from support.memory import Batches, Memory

SHOP = """
CREATE TABLE people (id integer PRIMARY KEY, boss integer REFERENCES people (id), name text);
CREATE TABLE carts (owner integer REFERENCES people (id), n integer, PRIMARY KEY (owner, n));
CREATE TABLE items (
    thing text, buyer integer, cart integer, FOREIGN KEY (buyer, cart) REFERENCES carts (owner, n)
);
INSERT INTO people VALUES (1, NULL, 'Kim'), (2, 1, 'Lee');
INSERT INTO carts VALUES (1, 7), (2, 7);
INSERT INTO items VALUES ('tea', 2, 7), ('jam', NULL, NULL);
"""
JOINED = """
SELECT thing, cart, people.name, bosses.name, length(buyer) FROM items
JOIN carts ON (buyer, cart) = (owner, n) JOIN people ON people.id = owner
JOIN people AS bosses ON bosses.id = people.boss
"""
URL = "sqlite:///shop.sqlite"


@pytest.fixture(autouse=True)
def shop(isolated):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript(SHOP)


def tables():
    return rowmill.read("sql", url=URL, tables="*")


def result(resource):
    resource.run(output := Memory())
    return {batch.schema.table: batch.documents() for batch in output.batches}


def assert_joined(rows, key="id"):
    kim, lee = (person[key] for person in rows["people"])
    assert isinstance(lee, str)
    assert [person["boss"] for person in rows["people"]] == [None, kim]
    assert rows["carts"] == [{"owner": kim, "n": 7}, {"owner": lee, "n": 7}]
    assert [(item["buyer"], item["cart"]) for item in rows["items"]] == [(lee, 7), (None, None)]


@pytest.mark.parametrize(
    "steps",
    [
        [["id"]],
        [["id", "boss", "owner"]],
        [["id"], ["owner"]],
        [["buyer"], ["id"]],
        [["id"], ["id"]],
        [["id", "owner"], ["id"]],
    ],
)
def test_chains_self_references_and_composite_keys_get_the_rule_once(steps):
    resource = tables()
    for fields in steps:
        resource.add_step("hash", fields=fields)
    assert_joined(result(resource))


def test_the_rule_follows_renames_and_reaches_documents():
    resource = tables().add_map(lambda row: row)
    resource.add_step("rename_field", from_field="id", to_field="no", tables=["people"])
    assert_joined(result(resource.add_step("hash", fields=["no"], into=["code"])), "code")


def test_a_foreign_key_that_a_function_hides_is_an_error():
    resource = tables().add_map(lambda row: {k.replace("buyer", "b"): v for k, v in row.items()})
    with pytest.raises(JobError, match=r"as on people\.id: the rule 'buyer' matches no field"):
        result(resource.add_step("hash", fields=["id"]))


def test_a_third_partys_step_sees_the_key_and_not_the_foreign_key():
    @rowmill.component
    class Tagged(rowmill.ValueTransform):
        protects = keeps_distinct = True

        def apply(self, values, field):
            return f"{field.name}-" + values.cast(pl.String)

    rows = result(tables().add_step(Tagged(fields=("id",))))
    assert_joined(rows)
    assert rows["items"][0]["buyer"] == "id-2"


@pytest.mark.parametrize("step", ["drop", "remove_field"])
def test_a_removed_key_takes_its_foreign_keys_along(step):
    rows = result(tables().add_step(step, fields=["id"]))
    assert [list(rows[table][0]) for table in ("people", "carts", "items")] == [
        ["name"],
        ["n"],
        ["thing", "cart"],
    ]


def test_what_the_user_chose_to_keep_stays():
    for resource in (
        tables().add_step("hash", fields=["id"], into=["digest"], keep_original=True),
        tables().add_step("drop", keep=["name", "owner", "thing"]),
        tables().add_step("hash", fields=["id"]).guard(foreign_keys="ignore"),
    ):
        assert [cart["owner"] for cart in result(resource)["carts"]] == [1, 2]


def test_changes_and_bare_keys_get_it_too():
    people = Schema("people", [Field("id", Type.INTEGER)], key=("id",))
    refers = (ForeignKey(("owner",), "people", ("id",)),)
    carts = Schema("carts", [Field("owner", Type.TEXT)], key=("owner",), foreign_keys=refers)
    gone = Change(op=Op.DELETE, before={"owner": "1"}, before_is_key_only=True)
    batches = [Batch.from_documents(people, [{"id": 1}]), Batch.from_changes(carts, [gone])]
    rows = result(rowmill.read(Batches(batches)).add_step("hash", fields=["id"]))
    assert rows["carts"] == [{"owner": rows["people"][0]["id"]}]


def test_a_copy_in_postgresql_keeps_its_constraints_and_check_shows_why(postgres):
    source, steps = ("sql", {"url": URL, "tables": "*"}), [("hash", {"fields": ["id"]})]
    job = write_job(source, [("sql", {"url": postgres.url})], steps)
    assert "step 1 (hash), as on people.id: buyer\n" in rowmill_cli("check", job).stdout
    sync(job)
    assert list(postgres.execute(JOINED)) == [("tea", 7, "Lee", "Kim", 64)]
    assert postgres.execute("SELECT count(*) FROM pg_constraint WHERE contype = 'f'")[0][0] == 3


def test_a_resuming_job_notices_that_the_carrying_has_changed():
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.execute("ALTER TABLE people ADD version integer DEFAULT 1")
    source = ("sql", {"url": URL, "table": "people", "incremental": {"cursor": "version"}})
    parts = source, [("jsonl", {"path": "out/"})], [("hash", {"fields": ["id"]})]
    sync(write_job(*parts))
    sync(Path("job.yaml"))
    with pytest.raises(JobError, match="protecting steps changed"):
        sync(write_job(*parts, foreign_keys="ignore"))


def test_masks_that_depend_on_the_column_or_a_subject_still_join():
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript("""
            CREATE TABLE visits (who text, day date, ward text UNIQUE, PRIMARY KEY (who, day));
            CREATE TABLE notes (p text, d date, FOREIGN KEY (p, d) REFERENCES visits (who, day));
            INSERT INTO visits VALUES ('kim', '2024-03-01', 'a'), ('lee', '2024-03-01', 'b');
            INSERT INTO notes SELECT who, day FROM visits""")
    shifted = tables().add_step("mask", fields=["day"], method="shift", subject="who")
    rows = result(shifted.add_step("mask", fields=["who"], method="fake", kind="name"))
    keys = [(visit["who"], visit["day"]) for visit in rows["visits"]]
    assert [(note["p"], note["d"]) for note in rows["notes"]] == keys
    assert "kim" not in dict(keys)
    assert len(set(dict(keys).values())) == 2
    with pytest.raises(JobError, match=r"needs more than visits\.day .* notes\.d"):
        result(tables().add_step("mask", fields=["day"], method="shift", subject="ward"))

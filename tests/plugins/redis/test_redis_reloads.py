"""Once a table is read again, Redis holds what a fresh load would give, or the run has stopped."""

import shlex
from contextlib import closing

import attrs
import pytest

import rowmill
from rowmill import Batch, Context, Field, JobError, RunError, Schema, Start, Type
from rowmill.host import run
from rowmill_keys.builders import PrimaryKey
from rowmill_redis.destination import RedisDestination
from support import rdi, rowmill_cli
from support.live import write_job
from support.memory import as_columns
from support.redis_follower import Log, follow, job, load, snapshot
from support.redis_jobs import USERS, changes, delete, insert, template, user, users, write
from support.redis_servers import redis_server, wait_until
from support.servers import required

EMPTIED = Batch.truncation(USERS)
THREE = snapshot(USERS, user(1), user(2), user(3))
COMPUTED = {"uses": "expression", "with": {"expression": "concat(['u:', id])"}}
SLIM = Schema("users", [Field("id", Type.INTEGER), Field("alias", Type.TEXT)], key=("id",))
LAYOUTS = [
    {},
    {"on_update": "merge"},
    {"data_type": "json"},
    {"data_type": "json", "on_update": "merge"},
    {"data_type": "string", "args": {"value": "id"}},
    {"data_type": "set", "args": {"member": "id"}, "key": template("ids"), "mode": "replace"},
    {
        "data_type": "sorted_set",
        "args": {"member": "id", "score": "id"},
        "key": template("ids"),
        "mode": "replace",
    },
]


@pytest.mark.parametrize("options", LAYOUTS)
@pytest.mark.parametrize("key", [("id",), ("alias",), ("id", "alias")])
@pytest.mark.parametrize("how", ["truncation", "lost checkpoint", "reset"])
def test_a_reload_equals_a_fresh_load(request, options, key, how):
    server = request.getfixturevalue("redis_json" if "json" in options.values() else "redis")
    schema = attrs.evolve(SLIM, key=key)
    rows = snapshot(schema, {"id": 1, "alias": "a:b"}, {"id": 4, "alias": "c"})
    load(server, rows, **options)
    fresh = server.contents()
    server.client.flushall()
    load(server, THREE, **options)
    if how == "lost checkpoint":
        server.client.delete("rowmill:checkpoints")
    elif how == "reset":
        rowmill.host.reset([job(server, Log([rows]), **options)])
    load(server, rows, then=[Batch.truncation(schema), rows], **options)
    assert server.contents() == fresh


def test_old_keys_stay_until_the_commit(redis):
    def fail():
        wait_until(lambda: redis.value("users:id:4"))
        raise RunError("the source went away")

    load(redis, THREE)
    with pytest.raises(RunError, match="went away"):
        follow(redis, EMPTIED, snapshot(USERS, user(4)), fail)
    assert len(redis.contents()) == 4
    follow(redis, EMPTIED, users(2), EMPTIED, users(1), changes(insert(user(5))))
    assert redis.contents().keys() == {"users:id:0", "users:id:5"}


def test_a_reload_of_an_empty_table_removes_its_keys_alone(redis):
    load(redis, THREE)
    redis.client.delete("rowmill:checkpoints")
    redis.client.set("users:id:8", "theirs")
    redis.client.hset("users:id:1:cart", "n", 1)
    load(redis, snapshot(USERS))
    assert redis.contents().keys() == {"users:id:8", "users:id:1:cart"}


def test_a_second_job_is_refused_until_the_claim_is_removed(redis):
    load(redis, THREE)
    for options in ({}, {"key": template("users:id:{age}")}, {"on_update": "merge"}):
        with pytest.raises(JobError, match="belong to the job 'job'"):
            write(redis, users(1), **options)
    write(redis, users(1), key=template("users:id:{id}:card"))
    with pytest.raises(JobError, match=r"users:id:\* belong to the job 'job'") as caught:
        load(redis, users(1), name="other")
    assert len(redis.contents()) == 4
    redis.client.execute_command(*shlex.split(str(caught.value).partition("send Redis:")[2]))
    load(redis, users(1), name="other")
    assert redis.contents().keys() == {"users:id:0", "users:id:0:card"}


def test_a_checkpoint_without_a_claim_goes_on_and_gains_one(redis):
    load(redis, THREE)
    redis.client.delete("rowmill:claims")
    assert follow(redis, changes()).written == 0
    assert len(redis.contents()) == 3
    with pytest.raises(JobError, match="belong to"):
        load(redis, users(1), name="other")


def test_a_user_who_may_touch_only_the_checkpoints_claims_there():
    with required(redis_server()) as server:
        keys = ["~users:*", "~rowmill:checkpoints"]
        commands = ["+@read", "+@write", "+@transaction", "+@connection"]
        server.client.execute_command("ACL", "SETUSER", "mill", "on", ">pw", *keys, *commands)
        load(server, THREE, user="mill", password="pw")
        follow(server, EMPTIED, users(1), user="mill", password="pw")
        assert list(server.contents()) == ["users:id:0"]
        with pytest.raises(JobError, match="HDEL rowmill:checkpoints"):
            load(server, THREE, name="other")


@pytest.mark.parametrize("key", [template("u:{id}"), COMPUTED])
def test_a_custom_key_stops_only_for_keys_that_are_stale(redis, key):
    redis.client.hset("u:77", "theirs", 1)
    load(redis, THREE, key=key)
    follow(redis, EMPTIED, THREE, key=key)
    rest = [EMPTIED, snapshot(USERS, user(1), user(2))]
    with pytest.raises(RunError, match=r"delete the hash keys.*rowmill reset"):
        follow(redis, *rest, key=key)
    redis.client.delete("rowmill:checkpoints")
    with pytest.raises(RunError, match="delete the hash keys"):
        load(redis, rest[1], key=key)
    assert redis.client.delete("u:3") == 1
    load(redis, rest[1], key=key)
    assert redis.contents().keys() == {"u:1", "u:2", "u:77"}


def test_keys_of_no_known_shape_need_an_unchanged_key_or_a_reset(redis):
    redis.client.hset("someone:else", "id", 1)
    load(redis, THREE, key=COMPUTED)
    follow(redis, Batch.truncation(USERS, ["id"]), THREE, key=COMPUTED)
    with pytest.raises(RunError, match="cannot tell from other data"):
        follow(redis, Batch.truncation(USERS, ["name"]), THREE, key=COMPUTED)
    rowmill.host.reset([job(redis, Log([THREE]), key=COMPUTED)])
    assert "remain in Redis" in str(load(redis, EMPTIED, THREE, key=COMPUTED))
    assert len(redis.contents()) == 4


def test_a_full_load_sweeps_only_in_replace_mode(redis):
    write(redis, users(3))
    write(redis, users(2))
    assert redis.client.dbsize() == 3  # and so none of rowmill's own
    write(redis, users(1), mode="replace")
    assert list(redis.contents()) == ["users:id:0"]


def test_workers_replace_together(redis):
    source = ("jsonl", {"path": "t.jsonl"})
    output = ("redis", {"url": redis.url, "mode": "replace", "key": template("t:{id}")})
    write_job(source, [output])
    with open("t.jsonl", "w") as file:  # noqa: PTH123
        file.writelines(f'{{"id": {n}, "pad": "{"x" * 300}"}}\n' for n in range(3000))
    redis.client.hset("t:gone", "id", "gone")
    rowmill_cli("run", "job.yaml", "--workers", "2")
    assert set(redis.client.keys("t:*")) == {b"t:%d" % n for n in range(3000)}


def test_replace_mode_needs_a_prefix_of_its_own(redis):
    for key in (COMPUTED, template("{id}")):
        with pytest.raises(JobError, match="fixed start"):
            write(redis, users(1), mode="replace", key=key)
    staff = as_columns(attrs.evolve(USERS, table="staff"), [user(9)])
    with pytest.raises(JobError, match="its own prefix"):
        write(redis, users(1), staff, mode="replace", key=template("u:{id}"))
    write(redis, users(1), staff, mode="replace", key=template("{@table}:{id}"))
    assert redis.contents().keys() == {"users:0", "staff:9"}


def test_a_default_key_that_another_table_writes_too_is_not_swept(redis):
    staff = attrs.evolve(USERS, table="staff")
    keys = {"users": "primary_key", "staff": template("users:id:{id}")}
    source = Log([THREE, snapshot(staff, user(9))], [EMPTIED])
    outputs = [
        attrs.evolve(job(redis, source, key=key).outputs[0], tables=(table,))
        for table, key in keys.items()
    ]
    both = attrs.evolve(job(redis, source), outputs=tuple(outputs))
    run([both])
    with pytest.raises(RunError, match="cannot tell from other data"):
        run([both])
    assert len(redis.contents()) == 4


CARDS = Schema("cards", [Field("id", Type.INTEGER), Field("tier", Type.TEXT)], key=("id",))


@pytest.mark.parametrize("data_type", ["hash", "json"])
@pytest.mark.parametrize("jobs", [("one", "one"), ("one", "two")])
def test_merged_tables_lose_only_their_own_fields(request, data_type, jobs):
    server = request.getfixturevalue("redis_json" if data_type == "json" else "redis")
    common = {"data_type": data_type, "on_update": "merge"}
    main, side = {"name": jobs[0]}, {"name": jobs[1], "key": template("users:id:{id}")}
    cards = [{"id": n, "tier": "gold"} for n in (1, 2, 3)]

    def fields():
        return {
            key[-1]: "".join(sorted(n[0] for n in row)) for key, row in server.contents().items()
        }

    load(server, THREE, **main, **common)
    load(server, snapshot(CARDS, *cards), **side, **common)
    gone = [delete(cards[0]), insert(cards[0]), delete({"id": 1}, before_is_key_only=True)]
    follow(server, changes(*gone, schema=CARDS), **side, **common)
    assert fields() == {"1": "ain", "2": "aint", "3": "aint"}
    follow(server, EMPTIED, snapshot(USERS, user(3)), **main, **common)
    assert fields() == {"2": "it", "3": "aint"}
    follow(server, changes(delete(cards[1]), schema=CARDS), **side, **common)
    assert fields() == {"3": "aint"}
    with pytest.raises(RunError, match="delete its fields from"):
        follow(server, Batch.truncation(CARDS), **side, **common)


def test_merged_documents_share_an_object(redis_json):
    common = {"data_type": "json", "on_update": "merge", "key": template("u:{id}")}
    side = {"mapping": [{"tier": "who.tier"}, {"id": "card.id"}], **common}
    load(redis_json, snapshot(USERS, user(1)), mapping=[{"name": "who.name"}], **common)
    load(redis_json, snapshot(CARDS, {"id": 1, "tier": "gold"}), **side)
    follow(redis_json, changes(delete({"id": 1}), schema=CARDS), **side)
    assert redis_json.contents() == {"u:1": {"who": {"name": "Kim"}}}


NEST = {"parent": {"table": "users"}, "parent_key": "id", "nesting_key": "tier", "path": "$.cards"}


def test_parents_and_children_are_replaced_apart(redis_json):
    cards = [{"id": 1, "tier": "a"}, {"id": 1, "tier": "b"}, {"id": 2, "tier": "c"}]
    load(redis_json, THREE, data_type="json")
    load(redis_json, snapshot(CARDS, *cards), nest=NEST)
    follow(redis_json, Batch.truncation(CARDS), snapshot(CARDS, cards[0]), nest=NEST)
    follow(redis_json, EMPTIED, snapshot(USERS, user(3)), data_type="json")
    assert redis_json.contents() == {
        "users:id:1": {"cards": {"a": cards[0]}},
        "users:id:3": user(3),
    }


def test_a_document_goes_with_the_last_of_its_parent_and_its_children(redis_json):
    card = {"id": 1, "tier": "a"}
    load(redis_json, snapshot(USERS, user(1)), data_type="json")
    load(redis_json, snapshot(CARDS, card), nest=NEST)
    follow(redis_json, changes(delete(user(1)), insert(user(1, "Lee"))), data_type="json")
    assert redis_json.contents() == {"users:id:1": user(1, "Lee") | {"cards": {"a": card}}}
    follow(redis_json, changes(delete(user(1))), data_type="json")
    follow(redis_json, changes(delete(card), delete(card), schema=CARDS), nest=NEST)
    assert redis_json.contents() == {}


def test_rdi_refuses_to_nest_under_a_hash(redis_json):
    folder = rdi.write_folder(redis_json, {"cards": rdi.job("cards", output={"nest": NEST})})
    with pytest.raises(JobError, match=r"users writes the keys users:id:\* as hash"):
        rdi.run_folder(folder, users(1), as_columns(CARDS, [{"id": 0, "tier": "a"}]))
    assert redis_json.contents() == {}


def full(redis, schema, start, **options):
    destination = RedisDestination(url=redis.url, key=PrimaryKey(), **options)
    planned = destination.plan([schema], Context())
    planned.start(start, reconciles=False)
    return closing(planned)


@pytest.mark.parametrize(
    ("options", "start", "stays"),
    [
        ({}, Start.FULL, True),
        ({}, Start.FIRST, True),
        ({}, Start.RESET, False),
        ({"mode": "replace"}, Start.FULL, False),
        ({"on_update": "merge"}, Start.RESET, True),  # there is no record of its earlier fields
        ({"data_type": "stream"}, Start.RESET, True),
    ],
)
def test_leftovers_name_the_keys_that_a_commit_may_leave(redis, options, start, stays):
    with full(redis, USERS, start, **options) as planned:
        assert planned.checkpoints is None
        assert planned.leftovers(USERS) is None
        write(redis, users(1), data_type=options.get("data_type"))
        assert ("users:id:*" in (planned.leftovers(USERS) or "")) == stays


@pytest.mark.parametrize("is_open", [False, True])
def test_a_reset_takes_a_dropped_field_out_of_merged_keys(redis, is_open):
    old, new = (each.opened() if is_open else each for each in (USERS, SLIM))
    source = Log([Batch.from_documents(old, [user(1)])], yields_changes=False, resumes=False)
    run([job(redis, source, on_update="merge")])
    redis.client.hset("users:id:1", "theirs", 1)
    with full(redis, new, Start.RESET, on_update="merge") as planned:
        planned.begin()
        writer = planned.writer(new, 0, Context())
        writer.write(Batch.from_documents(new, [{"id": 1, "alias": "k"}]))
        planned.commit([writer.finish()], Context())
    assert redis.contents() == {"users:id:1": {"id": "1", "alias": "k", "theirs": "1"}}

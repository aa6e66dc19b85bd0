"""Updates and deletes leave Redis as a fresh load of the source would."""

import random
import threading
from itertools import pairwise

import pytest

import rowmill
from rowmill import RunError, Schema
from support.memory import Batches
from support.redis_jobs import changes, delete, insert, template, update, user, write

BY_NAME = {"key": template("{id}/{name}")}
GROUPED = {"key": template("{name}")}
NEST = {"parent": {"table": "p"}, "parent_key": "name", "nesting_key": "id", "path": "$.rows"}


def hashed(row):
    return {name: str(value) for name, value in row.items() if value is not None}


def grouped(rows, value):
    names = {row["name"] for row in rows}
    return {name: value([row for row in rows if row["name"] == name]) for name in names}


def by_name(value):
    return lambda rows: {f"{row['id']}/{row['name']}": value(row) for row in rows if value(row)}


CASES = {
    "hash": (BY_NAME, by_name(hashed)),
    "hash merge": ({**BY_NAME, "on_update": "merge", "expire": 100}, by_name(hashed)),
    "string": (
        {**BY_NAME, "data_type": "string", "args": {"value": "age"}},
        by_name(lambda row: hashed(row).get("age")),
    ),
    "set": (
        {**GROUPED, "data_type": "set", "args": {"member": "id"}},
        lambda rows: grouped(rows, lambda group: {str(row["id"]) for row in group}),
    ),
    "sorted set": (
        {**GROUPED, "data_type": "sorted_set", "args": {"member": "id", "score": "id"}},
        lambda rows: grouped(rows, lambda group: {str(row["id"]): row["id"] for row in group}),
    ),
    "json": ({**BY_NAME, "data_type": "json"}, by_name(dict)),
    "json merge": (
        {**BY_NAME, "data_type": "json", "on_update": "merge"},
        by_name(lambda row: {name: value for name, value in row.items() if value is not None}),
    ),
    "json nest": (
        {**GROUPED, "nest": NEST},
        lambda rows: grouped(rows, lambda group: {"rows": {str(r["id"]): r for r in group}}),
    ),
}


def random_changes(seed, count=400):
    """Return batches of changes, some of which leave out `age`, and the rows in the end."""
    draw, table, events = random.Random(seed), {}, []
    for _ in range(count):
        row = user(draw.randrange(12), draw.choice("abc"), draw.choice([None, 1, 2]))
        old = table.pop(draw.choice([row["id"], draw.randrange(12)]), None)
        if old and (row["id"] in table or draw.random() < 0.2):
            events.append(delete(old))
        elif old and draw.random() < 0.3:
            table[row["id"]] = row | {"age": old["age"]}
            before, after = ({"id": r["id"], "name": r["name"]} for r in (old, row))
            events.append(update(before, after, unchanged=frozenset({"age"})))
            if old["age"] is None:  # sources leave out large values only
                events[-1] = update(old, table[row["id"]])
        elif row["id"] not in table:
            table[row["id"]] = row
            events.append(update(old, row) if old else insert(row))
    cuts = [0, *sorted(draw.sample(range(1, len(events)), 15)), len(events)]
    return [changes(*events[a:b]) for a, b in pairwise(cuts)], list(table.values())


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("seed", range(3))
def test_random_changes_leave_nothing_stale(request, case, seed):
    server = request.getfixturevalue("redis_json" if "json" in case else "redis")
    (options, expected), (batches, rows) = CASES[case], random_changes(seed)
    write(server, *batches, **options)
    assert server.contents() == expected(rows)


def test_key_only_images_delete_and_move_rows(redis):
    partly = {"before_is_key_only": True, "unchanged": frozenset({"name"})}
    write(redis, changes(insert(user(1, "long")), insert(user(2))))
    moved = update({"id": 1}, {"id": 3, "age": None}, **partly)
    write(redis, changes(moved, delete({"id": 2}, before_is_key_only=True)))
    assert redis.contents() == {"users:id:3": {"id": "3", "name": "long"}}


def test_a_partial_row_that_redis_lacks_is_completed_from_its_old_image_or_is_bad(redis):
    partial, unchanged = {"id": 1, "age": 19}, frozenset({"name"})
    with pytest.raises(RunError, match="left out 'name' as unchanged"):
        write(redis, changes(update(None, partial, unchanged=unchanged)))
    write(redis, changes(update(user(1, age=17), partial, unchanged=unchanged)))
    assert redis.contents() == {"users:id:1": hashed(user(1, age=19))}


def test_a_row_that_stops_passing_a_filter_is_removed(redis):
    events = changes(insert(user(1)), insert(user(2)), update(user(1), user(1, age=5)))
    adults = rowmill.read(Batches([events])).add_filter(lambda row: row["age"] > 18)
    adults.run(rowmill.destination("redis", url=redis.url))
    assert list(redis.contents()) == ["users:id:2"]


def test_an_old_image_without_a_key_does_not_stop_its_update(redis):
    write(redis, changes(update(user(1, None), user(1))), **GROUPED)
    assert list(redis.contents()) == ["Kim"]


def test_a_delete_spares_a_key_of_another_type(redis):
    redis.client.set("users:id:1", "theirs")
    write(redis, changes(delete(user(1))))
    assert redis.contents() == {"users:id:1": "theirs"}


def test_a_stream_logs_each_change_once(redis):
    events = insert(user(1)), update(user(1), user(1, age=31)), delete(user(1, age=31))
    write(redis, changes(*events), data_type="stream", key=template("log"), mapping=["age"])
    entries = [(entry["op_code"], entry["age"]) for entry in redis.value("log")]
    assert entries == [("c", "30"), ("u", "31"), ("d", "31")]


def test_a_reader_never_sees_a_key_missing_or_half_written(redis):
    # The primary key changes too, so the engine calls each old image a delete.
    states = [user(1, age=None), user(2, age=2)]
    write(redis, changes(insert(states[0])), **GROUPED)
    seen, done = set(), threading.Event()

    def watch():
        while not done.is_set():
            seen.add(frozenset(redis.client.hgetall("Kim").items()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        flips = [update(states[n % 2], states[1 - n % 2]) for n in range(1000)]
        write(redis, *[changes(*flips)] * 5, **GROUPED)
    finally:
        done.set()
        watcher.join()
    whole = [{(n.encode(), v.encode()) for n, v in hashed(row).items()} for row in states]
    assert seen
    assert seen <= set(map(frozenset, whole))


KEY_ONLY = {"before_is_key_only": True}


@pytest.mark.parametrize("case", ["hash", "hash merge", "set", "sorted set", "json", "json nest"])
def test_a_delete_with_only_the_primary_key_finds_a_custom_key(request, case):
    server = request.getfixturevalue("redis_json" if "json" in case else "redis")
    options = CASES[case][0] | {"key": template("u/{name}")}
    write(server, changes(insert(user(2, "b"))), **options)
    fresh = server.contents()
    write(server, changes(insert(user(1, "a"))), **options)
    gone = [delete({"id": number}, **KEY_ONLY) for number in (1, 3, 4)]
    write(server, changes(insert(user(3, "c")), *gone), **options)
    assert server.contents() == fresh


@pytest.mark.parametrize("case", ["hash", "string"])
def test_a_delete_whose_key_cannot_be_found_is_dropped_only_if_none_was_written(redis, case):
    options, gone = CASES[case][0], changes(delete({"id": 1}, **KEY_ONLY))
    assert write(redis, gone, changes(delete(user(1, None))), **options).rejected == 0
    write(redis, changes(insert(user(1))), **options)
    with pytest.raises(RunError, match="send whole old rows"):
        write(redis, gone, **options)


@pytest.mark.parametrize("has_image", [True, False])
@pytest.mark.parametrize(
    ("options", "bad"),
    [
        ({}, user(1, "\ud800")),
        ({"on_update": "merge"}, user(1, "\ud800")),
        ({"key": template("u:{name}")}, user(1, None)),
        ({"expire": {"expression": "age"}}, user(1, age=10**13)),
        ({"data_type": "sorted_set", "args": {"member": "id", "score": "age"}}, user(1, age=None)),
    ],
)
def test_a_refused_update_removes_the_old_row_and_a_mended_one_arrives(
    redis, options, bad, has_image
):
    write(redis, changes(insert(user(1))), **options)
    good = redis.contents()
    spoilt = changes(update(user(1) if has_image else None, bad))
    assert write(redis, spoilt, on_error="reject", **options).rejected == 1
    assert redis.contents() == {}
    write(redis, changes(update(bad if has_image else None, user(1))), **options)
    assert redis.contents() == good


def test_a_document_that_the_server_refuses_takes_the_old_one_along(redis_json):
    schema, deep = Schema("t", key=("id",), open=True), {"id": 1, "v": [[[[1]]]]}
    write(redis_json, changes(insert({"id": 1}), schema=schema), data_type="json")
    redis_json.client.config_set("json-max-nesting-depth", 3)
    try:
        spoilt = changes(update(None, deep), schema=schema)
        assert write(redis_json, spoilt, data_type="json", on_error="reject").rejected == 1
    finally:
        redis_json.client.config_set("json-max-nesting-depth", 1024)
    assert redis_json.contents() == {}


def test_a_merged_row_that_moves_takes_only_its_own_fields_along(redis):
    write(redis, changes(insert(user(1))), on_update="merge")
    redis.client.hset("users:id:1", "theirs", 1)
    moved = update({"id": 1}, {"id": 2, "age": 30}, unchanged=frozenset({"name"}), **KEY_ONLY)
    write(redis, changes(moved), on_update="merge")
    assert redis.value("users:id:2") == hashed(user(2))
    assert redis.value("users:id:1") == {"id": "1", "theirs": "1"}

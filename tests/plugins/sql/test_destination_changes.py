"""JobRun, changes and checkpoints in the `sql` destination."""

import pickle
import random
from contextlib import closing, suppress

import pymysql
import pytest

import rowmill
from rowmill import Batch, Change, Field, Op, RunError, Schema, Type
from rowmill.toolkit import ForeignKey, Index, Mark
from rowmill_sql.output import SqlOutput
from support.sql_targets import Script, inserts, job_for, load, rows_of, tables_of

FIELDS = [Field("id", Type.INTEGER), Field("age", Type.INTEGER), Field("bio", Type.TEXT)]
USERS = Schema("users", FIELDS, key=("id",))
LOG = Schema("log", FIELDS[:1])


def random_change(chance, rows):
    """Change the model at random, and return what a source would report."""
    key, free = chance.choice([*rows, None]), chance.choice(sorted(set(range(99)) - set(rows))[:4])
    new = {
        "id": free,
        "age": chance.randrange(99),
        "bio": chance.choice([None, str(chance.random())]),
    }
    if key is None or chance.random() < 0.2:
        rows[free] = new
        return Change(op=Op.INSERT, after=new)
    old, partial = rows.pop(key), {"before": {"id": key}, "before_is_key_only": True}
    if chance.random() < 0.2:
        return Change(op=Op.DELETE, **partial)
    new["id"] = chance.choice([key, key, free])
    unchanged = frozenset(chance.choice([(), (), ["bio"], ["age"], ["age", "bio"]]))
    rows[new["id"]] = new | {name: old[name] for name in unchanged}
    sent = {name: value for name, value in new.items() if name not in unchanged}
    return Change(op=Op.UPDATE, after=sent, unchanged=unchanged, **partial)


@pytest.mark.parametrize("is_open", [False, True])
def test_random_changes_leave_the_table_as_the_source_is(target, is_open):
    schema, chance = USERS.opened() if is_open else USERS, random.Random(is_open)
    rows = {0: {"id": 0, "age": 1, "bio": "first"}}
    rounds, checked = [[inserts(schema, (0, 1, "first"))]], []

    def check(expected):
        return lambda: checked.append(rows_of(target, "users") == expected)

    for number in range(10):
        batches = [check(sorted((tuple(row.values()) for row in rows.values()), key=repr))]
        for index in range(2):
            if (number, index) == (6, 1):
                rows.clear()
                batches.append(Batch.truncation(schema))
            changes = [random_change(chance, rows) for _ in range(chance.randrange(1, 12))]
            batches.append(Batch.from_changes(schema, changes))
        rounds.append(batches)
    load(Script([schema], rounds), target)
    assert checked == [True] * 10
    assert rows_of(target, "users") == sorted((tuple(r.values()) for r in rows.values()), key=repr)


def test_reconciling_removes_only_what_is_gone(target):
    def present(*ids):
        batch = Batch.from_documents(USERS, [{"id": each} for each in ids])
        return batch.with_marks([Mark(Op.PRESENT, key_only=True)] * len(ids))

    rounds = [
        [inserts(USERS, (1, 1, "a"), (2, 2, "b"), (3, 3, "c")), present(1, 2, 3)],
        [inserts(USERS, (2, 20, "b"), (4, 4, "d")), present(1, 2)],
    ]
    load(Script([USERS], rounds, reconciles=True), target)
    assert rows_of(target, "users") == [(1, 1, "a"), (2, 20, "b"), (4, 4, "d")]
    load(Script([USERS], [*rounds, []], reconciles=True), target)
    assert rows_of(target, "users") == []


def test_copied_constraints_do_not_fail_for_the_order_of_changes(target):
    users = Schema("users", FIELDS, key=("id",), indexes=(Index(("age",), unique=True),))
    reference = ForeignKey(("age",), "users", ("id",))
    orders = Schema("orders", FIELDS[:2], key=("id",), foreign_keys=(reference,))
    gone = Change(op=Op.DELETE, before={"id": 1}, before_is_key_only=True)
    rounds = [
        [inserts(orders, (1, 1)), inserts(users, (1, 10, "a"), (2, 20, "b"))],
        [inserts(orders, (2, 3)), inserts(users, (3, 30, "c"), (1, 20, "a"), (2, 10, "b"))],
        [Batch.from_changes(users, [gone]), Batch.from_changes(orders, [gone])],
        [inserts(orders, (3, 4))],
        [inserts(users, (4, 40, "d"))],
    ]
    load(Script([orders, users], rounds), target)
    assert rows_of(target, "orders") == [(2, 3), (3, 4)]
    assert rows_of(target, "users", "id, age") == [(2, 10), (3, 30), (4, 40)]
    with pytest.raises(Exception, match=r"(?i)unique|duplicate"):
        target.execute("INSERT INTO users VALUES (9, 40, 'e')")


@pytest.mark.parametrize("mode", [None, "append"])
def test_a_checkpoint_counts_only_while_its_rows_are_there(target, mode):
    rounds = [[inserts(LOG, (n,)), inserts(USERS, (n, n, "x"))] for n in range(2)]
    source = Script([LOG, USERS], rounds)

    def loaded():
        load(source, target, mode=mode)
        return rows_of(target, "log"), rows_of(target, "users", "id")

    load(Script([LOG, USERS], rounds[:1]), target, mode=mode)
    assert loaded() == loaded() == ([(0,), (1,)],) * 2
    target.execute("DROP TABLE users")
    assert loaded() == ([(0,), (1,)],) * 2
    target.execute("INSERT INTO log VALUES (7)")
    rowmill.host.reset([job_for(source, target, mode=mode)])
    assert loaded() == ([(0,), (1,)],) * 2


def test_a_new_table_and_a_new_column_join_a_running_job(target):
    narrow = Schema("users", FIELDS[:2], key=("id",))
    load(Script([narrow], [[inserts(narrow, (1, 1))]]), target)
    load(Script([USERS, LOG], [[], [inserts(USERS, (2, 2, "b")), inserts(LOG, (5,))]]), target)
    assert rows_of(target, "users") == [(1, 1, None), (2, 2, "b")]
    assert rows_of(target, "log") == [(5,)]


def test_two_runs_cannot_both_commit(target):
    outcomes = []

    def run_twin():
        try:
            load(Script([LOG], [[inserts(LOG, (1,))]]), target)
        except RunError as error:
            outcomes.append(str(error))

    try:
        load(Script([LOG], [[inserts(LOG, (1,)), run_twin]]), target)
    except RunError as error:
        outcomes.append(str(error))
    [refusal] = outcomes
    assert "another run of this job" in refusal
    assert rows_of(target, "log") == [(1,)]


def test_a_lost_connection_is_transient_and_its_leftovers_are_removed(server):
    def cut_connections():
        if server.scheme == "postgresql":
            server.execute(
                "SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            return
        others = "db = database() AND id <> connection_id()"
        for (number,) in server.execute(
            f"SELECT id FROM information_schema.processlist WHERE {others}"
        ):
            with suppress(pymysql.OperationalError):  # one that was just closing is gone
                server.execute(f"KILL {number}")

    with pytest.raises(rowmill.TransientError):
        load(Script([LOG], [[cut_connections, inserts(LOG, (1,))]]), server)
    assert len(tables_of(server)) == 2
    load(Script([LOG], [[inserts(LOG, (1,))]]), server)
    assert tables_of(server) == ["_rowmill_state", "log"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("has_earlier_rows", [False, True])
def test_mysql_survives_a_death_after_any_statement(mariadb, monkeypatch, has_earlier_rows):
    """Its DDL commits by itself, so each step of the commit is a place to die."""
    from rowmill_sql.dialects.mysql.database import MysqlDatabase

    fetch, left = MysqlDatabase.fetch, [0]

    def mortal(db, sql, parameters=()):
        if sql.startswith(("CREATE", "RENAME", "DROP", "COMMIT")):
            left[0] -= 1
            if left[0] == 0:
                db.close()
                raise Killed
        return fetch(db, sql, parameters)

    monkeypatch.setattr(MysqlDatabase, "fetch", mortal)
    other = Schema("other", FIELDS[:1])
    rounds = [[inserts(LOG, (1,))], [inserts(LOG, (2,)), inserts(other, (3,))]]
    if not has_earlier_rows:
        rounds = [rounds[0] + rounds[1]]
    for statements in range(1, 99):
        left[0] = -1
        mariadb.execute("DROP TABLE IF EXISTS log, other, _rowmill_state")
        if has_earlier_rows:
            load(Script([LOG], rounds[:1]), mariadb, mode="append")
        left[0] = statements
        try:
            load(Script([LOG, other], rounds), mariadb, mode="append")
        except Killed:
            load(Script([LOG, other], [*rounds, []]), mariadb, mode="append")
        assert (rows_of(mariadb, "log"), rows_of(mariadb, "other")) == ([(1,), (2,)], [(3,)])
        assert tables_of(mariadb) == ["_rowmill_state", "log", "other"]
        if left[0] > 0:
            break
    assert 5 < statements < 98


def test_a_pickled_load_stages_its_parts_on_its_own_connection(server):
    context = rowmill.Context()
    with closing(SqlOutput(url=server.url, mode="merge").plan([USERS], context)) as planned:
        planned.begin()
        receipts = {}
        for part in (1, 0):
            with closing(pickle.loads(pickle.dumps(planned))) as elsewhere:
                writer = elsewhere.writer(USERS, part, context)
                writer.write(inserts(USERS, (7, part, "x"), (part, part, "y")))
                receipts[part] = pickle.loads(pickle.dumps(writer.finish()))
        assert "users" not in tables_of(server)
        planned.commit([receipts[0], receipts[1]], context)
    assert rows_of(server, "users") == [(0, 0, "y"), (1, 1, "y"), (7, 1, "x")]

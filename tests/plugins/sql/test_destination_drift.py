"""How the tables of the `sql` destination follow a source whose schema changes."""

import json
from contextlib import closing
from decimal import Decimal

import attrs
import pytest

import rowmill
from rowmill import Batch, JobError, Op, RunError, Start
from rowmill.toolkit import ForeignKey, Index, Mark
from rowmill_sql.output import SqlOutput
from support.sql_streams import ID, Stream, integer, number, reread, table, text
from support.sql_targets import Script, inserts, job_for, load, rows_of, tables_of


def described(target, name="t"):
    with closing(SqlOutput(url=target.url).plan([], rowmill.Context())) as planned:
        return planned._db.describe(name)


def columns_of(target, name="t"):
    return [column.name for column in described(target, name).columns]


def definition(target, name):
    found = described(target, name)
    return sorted((c.name, c.signature, c.nullable) for c in found.columns), found.key


@pytest.mark.parametrize("changes", [True, False])
def test_wider_types_and_relaxed_constraints_need_no_manual_ddl(target, changes):
    stream = Stream(target, changes=changes)
    unique = (Index(("name",), unique=True),)
    narrow = table(ID, text("name", 3, nullable=False), number("n", 5, 2), indexes=unique)
    stream.write(narrow, (1, "Ada", Decimal("123.25")))
    target.execute("CREATE INDEX mine ON t (n); CREATE VIEW v AS SELECT id, name FROM t")
    wide = table(integer("id", 64, nullable=False), text("name", 50), number("n", 5, 4))
    rows = [(2, "Ada", Decimal("1.0625")), (3, None, None), (2**40, "Augusta Ada", None)]
    stream.write(wide, *rows)
    assert rows_of(target, "v") == sorted([(1, "Ada"), *(row[:2] for row in rows)], key=repr)
    assert rows_of(target, "t WHERE id < 3", "n") == [(1.0625,), (123.25,)]
    assert "to follow" not in str(stream.write(wide, (4, "Bo", None)))
    target.execute("DROP INDEX mine" + " ON t" * (target.scheme == "mysql"))


def test_a_removed_column_goes_though_no_row_comes(target):
    stream = Stream(target)
    indexes = (Index(("name", "ssn"), unique=True),)
    stream.write(table(ID, text("ssn", 9), text("name", 9), indexes=indexes), (1, "123", "Ada"))
    target.execute("ALTER TABLE t ADD mine int DEFAULT 7")
    for known in (None, frozenset({"id", "ssn", "name"})):
        stream.write(table(ID, text("name", 9), source_columns=known), (1, "Ada"))
        assert rows_of(target, "t") == [(1, "123", "Ada", 7)]
    stream.write(table(ID, text("name", 9)))
    assert rows_of(target, "t") == [(1, "Ada", 7)]
    stream.write(table(ID, text("name", 9)), (2, "Ada"))
    assert rows_of(target, "t") == [(1, "Ada", 7), (2, "Ada", 7)]


def test_a_column_goes_by_its_origin_and_also_from_documents(target):
    def run(schema, *rows):
        script = Script([schema], [*[[]] * len(done), [inserts(schema, *rows)] * bool(rows)])
        done.append(
            load(
                rowmill.read(script).add_step("rename_field", from_field="a", to_field="b"), target
            )
        )

    done = []
    whole = table(ID, text("a"), text("c"), text("d")).opened()
    run(whole, (1, "a", "c", "d"))
    run(table(ID, text("a"), text("d")).opened())
    assert columns_of(target) == ["id", "d", "b"]
    run(table(ID, text("a")).opened(), (2, "x"))
    assert rows_of(target, "t") == [(1, "a"), (2, "x")]


def test_a_view_on_a_removed_column_is_a_stop(target):
    stream = Stream(target)
    stream.write(table(ID, text("ssn")), (1, "123"))
    target.execute("CREATE VIEW report AS SELECT ssn FROM t")
    with pytest.raises(JobError, match=r"the view report uses it.*removed_columns"):
        stream.write(table(ID), (2,))
    stream.write(table(ID), (2,), removed_columns="keep")
    assert rows_of(target, "report") == [("123",), (None,)]


@pytest.mark.parametrize("options", [{"removed_columns": "keep"}, {"mode": "append"}])
def test_a_kept_column_outlasts_a_reread_but_not_a_reset(target, options):
    stream, after = Stream(target, **options), table(ID, text("tier"))
    stream.write(table(ID, text("plan", nullable=False)), (1, "a"), (2, "b"))
    target.execute("ALTER TABLE t ADD mine int; UPDATE t SET mine = id")
    stream.run([after], inserts(after, (9, "early")), *reread(after, (1, "x"), (3, "z")))
    assert rows_of(target, "t") == [(1, "a", 1, "x"), (3, None, None, "z")]
    stream.reset(after)
    stream.write(after, (1, "x"))
    assert rows_of(target, "t") == [(1, None, 1, "x")]


RESHAPED = {
    "a type": (table(ID, integer("v", nullable=False)), [(1, 5), (3, 6)]),
    "a new NOT NULL": (
        table(ID, text("v", 9), integer("w", nullable=False)),
        [(1, "x", 0), (3, "y", 0)],
    ),
    "a narrower type": (table(ID, text("v", 1)), [(1, "x"), (3, "y")]),
    "the key's type": (table(text("id", 9), text("v", 9)), [("1", "x"), ("k", "y")]),
    "the key's name": (table(integer("uid"), text("v", 9), key=("uid",)), [(1, "x"), (3, "y")]),
    "the key": (table(ID, text("v", 9), key=("v", "id")), [(1, "x"), (3, "x")]),
}


@pytest.mark.parametrize("change", RESHAPED)
def test_a_reread_takes_any_change_and_equals_a_fresh_load(target, change):
    after, rows = RESHAPED[change]
    stream = Stream(target)
    stream.write(table(ID, text("v", 9)), (1, "one"), (2, "two"))
    target.execute("ALTER TABLE t ADD mine int; UPDATE t SET mine = id + 10")
    target.execute("CREATE VIEW report AS SELECT mine, v FROM t; CREATE INDEX own ON t (mine)")
    with pytest.raises(RunError, match="no more"):
        stream.run([after], *reread(after, *rows), fail)
    assert rows_of(target, "t") == [(1, "one", 11), (2, "two", 12)]
    stream.run([after], *reread(after, *rows))
    assert rows_of(target, "report") == [(11, rows[0][1]), (None, rows[1][1])]
    target.execute("DROP INDEX own" + " ON t" * (target.scheme == "mysql"))
    Stream(target, name="fresh", table="fresh").write(after, *rows)
    columns, key = definition(target, "t")
    assert ([c for c in columns if c[0] != "mine"], key) == definition(target, "fresh")
    stream.write(after, rows[1])
    assert rows_of(target, "t", ", ".join(after.names)) == rows_of(target, "fresh")


def fail():
    raise RunError("no more")


@pytest.mark.parametrize("change", ["a type", "the key's name"])
@pytest.mark.parametrize("changes", [True, False])
def test_earlier_rows_are_never_converted(target, change, changes):
    after, rows = RESHAPED[change]
    stream = Stream(target, changes=changes)
    stream.write(table(ID, text("v", 9)), (1, "007"))
    with pytest.raises(RunError if changes else JobError, match=r"changes from.*rowmill reset"):
        stream.write(after, *rows)
    assert rows_of(target, "t") == [(1, "007")]
    stream.reset(after)
    stream.write(after, *rows)
    assert rows_of(target, "t") == rows


def test_a_reconciled_table_takes_a_new_type_once_every_row_has_come(target):
    def run(schema, *batches):
        script = Script([schema], [*[[]] * len(done), batches], reconciles=True, changes=False)
        done.append(load(script, target))

    done, before, after = [], table(ID, text("v", 9)), table(ID, integer("v"))
    present = Batch.from_documents(after, [{"id": 2}]).with_marks([Mark(Op.PRESENT, key_only=True)])
    run(before, inserts(before, (1, "one"), (2, "two")))
    with pytest.raises(RunError, match="changes from"):
        run(after, inserts(after, (1, 1)), present)
    run(after, inserts(after, (1, 1), (2, 2)), present)
    assert rows_of(target, "t") == [(1, 1), (2, 2)]


def test_a_cursor_takes_any_type_after_the_reset_of_its_table(postgres):
    postgres.execute("CREATE TABLE s (id int PRIMARY KEY, v text); INSERT INTO s VALUES (1, '007')")
    source = rowmill.read("sql", url=postgres.url, table="s", incremental={"cursor": "id"})
    load(source, postgres, table="t")
    postgres.execute("ALTER TABLE s ALTER v TYPE int USING v::int")
    with pytest.raises(JobError, match="rowmill reset --table s"):
        load(source, postgres, table="t")
    rowmill.host.reset([job_for(source, postgres, table="t")], tables=["s"])
    load(source, postgres, table="t")
    assert rows_of(postgres, "t") == [(1, 7)]


def test_copied_foreign_keys_follow_their_columns(target):
    def tables(kind):
        reference = ForeignKey(("parent",), "t", ("id",))
        child = table(ID, kind("parent"), name="child", foreign_keys=(reference,))
        return [table(kind("id", nullable=False)), child]

    stream = Stream(target)
    parent, child = tables(integer)
    stream.run([parent, child], inserts(parent, (1,)), inserts(child, (1, 1)))
    parent, child = tables(lambda name, **facts: integer(name, 64, **facts))
    stream.run([parent, child], inserts(parent, (2**40,)), inserts(child, (2, 2**40)))
    assert rows_of(target, "child") == [(1, 1), (2, 2**40)]
    parent, child = tables(lambda name, **facts: text(name, 9, **facts))
    stream.run([parent, child], *reread(parent, ("k",)), *reread(child, (1, "k")))
    assert (rows_of(target, "t"), rows_of(target, "child")) == ([("k",)], [(1, "k")])
    assert described(target).referrers == (set() if target.scheme == "duckdb" else {"child"})


def test_a_reread_leaves_the_rows_that_others_refer_to(server):
    stream, after = Stream(server), table(ID, integer("v"))
    stream.write(table(ID, text("v", 9)), (1, "1"), (2, "2"))
    server.execute(
        "CREATE TABLE notes (who int, FOREIGN KEY (who) REFERENCES t (id) ON DELETE CASCADE); "
        "INSERT INTO notes VALUES (1)"
    )
    stream.run([after], *reread(after, (1, 5), (3, 6)))
    assert (rows_of(server, "t"), rows_of(server, "notes")) == ([(1, 5), (3, 6)], [(1,)])
    with pytest.raises(JobError, match="foreign keys that the job did not make"):
        stream.write(RESHAPED["the key's name"][0])


def test_rows_trade_unique_values_beside_a_users_column(target):
    stream, schema = Stream(target), table(ID, integer("u"), indexes=(Index(("u",), True),))
    stream.write(schema, (1, 1), (2, 2))
    target.execute("ALTER TABLE t ADD mine int; UPDATE t SET mine = id")
    stream.write(schema, (1, 2), (2, 1))
    assert rows_of(target, "t") == [(1, 2, 1), (2, 1, 2)]


def test_a_unique_constraint_gives_way_to_the_plain_index_beside_it(target):
    place = {"schema": "other"} if target.scheme in ("duckdb", "postgresql") else {}
    stream, plain = Stream(target, **place), Index(("a",))
    stream.write(table(ID, integer("a"), indexes=(Index(("a",), True), plain)), (1, 1))
    stream.write(table(ID, integer("a"), indexes=(plain,)), (2, 1))
    assert rows_of(target, "other.t" if place else "t") == [(1, 1), (2, 1)]


def test_a_users_unique_constraint_stays(target):
    stream, schema = Stream(target), table(ID, text("name", 9))
    stream.write(schema, (1, "Ada"))
    target.execute("CREATE UNIQUE INDEX t_name_key ON t (name)")
    with pytest.raises(RunError):
        stream.write(table(ID, text("name", 20)), (2, "Ada"))
    assert rows_of(target, "t") == [(1, "Ada")]


@pytest.mark.parametrize(
    ("after", "row"),
    [
        (table(ID, text("a", 50, nullable=False), integer("b")), (2, "so long a text", 2)),
        (table(ID, text("a", 5), integer("b")), (2, None, 2)),
        (table(ID, integer("b")), (2, 2)),
        (table(ID, text("a", 5, nullable=False), integer("b"), indexes=()), (2, "x", 1)),
    ],
)
def test_anothers_table_gets_a_statement_that_works(server, after, row):
    server.execute(
        "CREATE TABLE t (id int PRIMARY KEY, a varchar(5) NOT NULL DEFAULT 'it''s', b int UNIQUE)"
    )
    unique = (Index(("b",), unique=True),)
    stream = Stream(server, mode="merge")
    stream.write(table(ID, text("a", 5, nullable=False), integer("b"), indexes=unique), (1, "x", 1))
    after = attrs.evolve(after, indexes=() if row[-1] == 1 else unique)
    before = described(server).definition
    with pytest.raises(JobError, match=r"did not make it.*run: ALTER TABLE") as raised:
        stream.write(after, row)
    assert described(server).definition == before
    server.execute(str(raised.value).partition("run: ")[2])
    stream.write(after, row)
    assert rows_of(server, "t WHERE id = 2") == [row]
    assert all(column.has_default for column in described(server).columns if column.name == "a")


def test_planning_says_what_it_will_run_and_changes_nothing(target):
    Stream(target).write(table(ID, text("ssn"), text("a", 3)), (1, "123", "x"))
    context = rowmill.Context(job="copy", resumes=True, brings_changes=True)
    with closing(SqlOutput(url=target.url).plan([table(ID, text("a", 3))], context)) as planned:
        planned.start(Start.RESUME, reconciles=False)
    [note] = context.notes
    assert "ALTER TABLE" in note
    assert "DROP COLUMN" in note
    assert columns_of(target) == ["id", "ssn", "a"]


def test_a_table_of_the_first_state_format_is_the_jobs_own(target):
    stream, unique = Stream(target), (Index(("a",), unique=True),)
    stream.write(table(ID, text("ssn"), text("a", 3), indexes=unique), (1, "123", "x"))
    record = json.loads(target.execute("SELECT record FROM _rowmill_state")[0][0])
    old = {name: record["tables"]["t"][name] for name in ("made", "identity", "definition")}
    record["tables"]["t"] = old | {"columns": ["id", "ssn", "a"], "lacks_rows": False}
    spelled = json.dumps(record).replace("\\", "\\\\" if target.scheme == "mysql" else "\\")
    target.execute(f"UPDATE _rowmill_state SET record = '{spelled}'")
    target.execute("CREATE VIEW v AS SELECT a FROM t; CREATE INDEX mine ON t (a)")
    stream.write(table(ID, text("a", 9)), (2, "x"), (3, "longer"))
    assert rows_of(target, "t") == [(1, "x"), (2, "x"), (3, "longer")]


def test_enum_labels_and_collations_follow_the_source(server):
    if server.scheme == "mysql":
        kind, change = "enum('a')", "ALTER TABLE s MODIFY e enum('b', 'a'), MODIFY v text"
    else:
        server.execute("CREATE TYPE mood AS ENUM ('a')")
        kind, change = "mood", "ALTER TYPE mood ADD VALUE 'b'; ALTER TABLE s ALTER v TYPE text"
    server.execute(f"CREATE TABLE s (id int PRIMARY KEY, e {kind}, v varchar(3))")
    server.execute("INSERT INTO s VALUES (1, 'a', 'x')")
    source = rowmill.read("sql", url=server.url, table="s")
    place = {"table": "t", "mode": "merge"} | ({} if server.scheme == "mysql" else {"schema": "c"})
    load(source, server, **place)
    server.execute(change)
    server.execute("DELETE FROM s; INSERT INTO s VALUES (2, 'b', 'longer')")
    load(source, server, **place)
    assert rows_of(server, "c.t" if "schema" in place else "t") == [
        (1, "a", "x"),
        (2, "b", "longer"),
    ]


def test_postgres_views_keep_their_grants_through_a_new_type(postgres):
    stream = Stream(postgres)
    stream.write(table(ID, text("a", 3)), (1, "x"))
    postgres.execute(
        "CREATE VIEW v WITH (security_barrier) AS SELECT * FROM t WHERE a NOT LIKE '%z'; "
        "CREATE VIEW w (b) AS SELECT a FROM v; COMMENT ON COLUMN w.b IS 'it''s'; "
        "GRANT SELECT ON t, v TO pg_monitor; GRANT SELECT (b) ON w TO PUBLIC; "
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO pg_signal_backend"
    )
    facts = (
        "SELECT relname, reloptions, col_description(oid, 1), "
        "has_table_privilege('pg_monitor', oid, 'SELECT'), "
        "has_table_privilege('pg_signal_backend', oid, 'SELECT'), "
        "has_any_column_privilege('public', oid, 'SELECT') "
        "FROM pg_class WHERE relname IN ('t', 'v', 'w') ORDER BY 1"
    )
    before = postgres.execute(facts)
    stream.write(table(ID, text("a", 9)), (2, "longer"))
    assert (postgres.execute(facts), rows_of(postgres, "w")) == (before, [("longer",), ("x",)])
    postgres.execute("CREATE MATERIALIZED VIEW m AS SELECT * FROM w")
    with pytest.raises(JobError, match="cannot make the view m again"):
        stream.write(table(ID, text("a")))
    narrow = table(ID, text("a", 1))
    stream.run([narrow], *reread(narrow, (3, "y")))
    assert rows_of(postgres, "w") == [("y",)]


class Killed(BaseException):
    pass


def test_mysql_mends_an_alteration_that_was_killed_at_any_statement(mariadb, monkeypatch):
    from rowmill_sql.dialects.mysql.database import MysqlDatabase

    fetch, left = MysqlDatabase.fetch, [0]

    def mortal(db, sql, parameters=()):
        if sql.startswith(("ALTER", "RENAME", "DROP", "COMMIT")):
            left[0] -= 1
            if left[0] == 0:
                db.close()
                raise Killed
        return fetch(db, sql, parameters)

    def child_of(*fields):
        return table(ID, *fields, name="child", foreign_keys=(ForeignKey(("p",), "t", ("id",)),))

    monkeypatch.setattr(MysqlDatabase, "fetch", mortal)
    old = [table(ID, text("v", 9)), child_of(integer("p"), text("plan"))]
    key = integer("id", 64, nullable=False)
    new = [table(key, integer("v")), child_of(integer("p", 64), text("tier"))]
    batches = [*reread(new[0], (1, 5)), *reread(new[1], (1, 1, "b"))]
    for statements in range(1, 99):
        left[0] = -1
        mariadb.execute("DROP TABLE IF EXISTS child, t, _rowmill_state")
        stream = Stream(mariadb)
        stream.run(old, inserts(old[0], (1, "one"), (2, "two")), inserts(old[1], (1, 1, "a")))
        left[0] = statements
        try:
            stream.run(new, *batches)
        except Killed:
            assert rows_of(mariadb, "t") in ([(1, "one"), (2, "two")], [(1, 5)])
            stream.run(new, *batches)
        survived, left[0] = left[0] > 0, -1
        assert (rows_of(mariadb, "t"), rows_of(mariadb, "child")) == ([(1, 5)], [(1, 1, "b")])
        assert described(mariadb).referrers == {"child"}
        stream.run([new[0], child_of(integer("p", 64))])
        assert columns_of(mariadb, "child") == ["id", "p"]
        assert tables_of(mariadb) == ["_rowmill_state", "child", "t"]
        if survived:
            break
    assert 8 < statements < 98


def test_a_column_that_ceases_to_be_the_key_stays_required(target):
    fields = ID, integer("code", nullable=False)
    stream, after = Stream(target), table(*fields, key=("code",))
    stream.write(table(*fields), (1, 5))
    stream.run([after], *reread(after, (1, 5)))
    assert described(target).key == ("code",)
    assert [column.nullable for column in described(target).columns] == [False, False]


@pytest.mark.parametrize("first", ["parent", "child"])
def test_a_foreign_key_returns_once_both_of_its_ends_have_the_new_type(server, first):
    def tables(parent_kind, child_kind):
        reference = ForeignKey(("parent",), "t", ("id",))
        child = table(ID, child_kind("parent"), name="child", foreign_keys=(reference,))
        return [table(parent_kind("id", nullable=False)), child]

    def code(name, **facts):
        return text(name, 9, **facts)

    stream = Stream(server)
    parent, child = tables(integer, integer)
    stream.run([parent, child], inserts(parent, (1,)), inserts(child, (1, 1)))
    parent, child = tables(code, code)
    rereads = [reread(parent, ("1",)), reread(child, (1, "1"))]
    halfway = tables(code, integer) if first == "parent" else tables(integer, code)
    stream.run(halfway, *rereads.pop(first == "child"))
    assert not described(server).referrers
    stream.run([parent, child], *rereads.pop())
    assert described(server).referrers == {"child"}

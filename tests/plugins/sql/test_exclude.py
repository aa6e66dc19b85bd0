"""Tables that `exclude` leaves out, and the columns that a schema says its table has."""

from pathlib import Path

import pytest

from rowmill import JobError
from support.live import sync, write_job
from support.sql_targets import FileDatabase, rows_of, tables_of

TABLES = """
CREATE TABLE users (id int PRIMARY KEY);
CREATE TABLE orders (id int PRIMARY KEY, owner int, FOREIGN KEY (owner) REFERENCES users (id));
CREATE TABLE audit_log (what int); CREATE TABLE audit_2024 (what int);
INSERT INTO users VALUES (1); INSERT INTO orders VALUES (1, 1); INSERT INTO audit_log VALUES (1)"""


def names(reader):
    return [schema.table for schema in reader.schemas]


def test_names_and_patterns_leave_tables_and_their_foreign_keys_out(database, opened):
    database.execute(TABLES)
    [orders, _] = opened(database.url, tables=("*",), exclude=("AUDIT_*", "tmp_*")).schemas
    assert [key.table for key in orders.foreign_keys] == ["users"]
    [orders] = opened(database.url, tables=("*",), exclude=("audit_???", "*24", "Users")).schemas
    assert (orders.table, orders.foreign_keys) == ("orders", ())


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("user", "'user', which is not among the tables; did you mean 'users'"),
        ("accounts", "'accounts', which is not among the tables"),
        ("audti_*", "nearly matches audit_2024"),
        ("adit_*", "nearly matches audit_2024"),
        ("audit-*", "nearly matches audit_2024"),
        ("*_lgo", "nearly matches audit_log"),
        ("*", "leaves no table"),
        (" ", "empty entry"),
    ],
)
def test_an_entry_that_may_be_a_slip_stops_the_job(sqlite, opened, entry, message):
    sqlite.execute(TABLES)
    with pytest.raises(JobError, match=message):
        opened(sqlite.url, tables=("*",), exclude=(entry,))


def test_it_needs_tables(sqlite, opened):
    with pytest.raises(JobError, match="some of 'tables'"):
        opened(sqlite.url, query="SELECT 1", exclude=("users",))


def test_schemas_and_letter_case(postgres, opened):
    postgres.execute(
        'CREATE TABLE t (id int); CREATE TABLE "T" (id int); CREATE TABLE "a[1]" (id int);'
        "CREATE SCHEMA sales; CREATE TABLE sales.t (id int)"
    )

    def kept(*exclude):
        return names(opened(postgres.url, tables=("*", "sales.*"), exclude=exclude))

    assert kept("t") == ["T", "a[1]"]
    assert kept("sales.*", "A[1]") == ["T", "public.t"]
    assert kept("public.T", "a[*") == ["public.t", "sales.t"]


def test_an_excluded_table_does_not_come_through_its_parent(postgres, opened):
    postgres.execute(
        "CREATE TABLE events (id int) PARTITION BY LIST (id);"
        "CREATE TABLE secret PARTITION OF events DEFAULT;"
        "CREATE TABLE people (id int); CREATE TABLE staff () INHERITS (people);"
        "INSERT INTO staff VALUES (1)"
    )
    with pytest.raises(JobError, match="secret, whose rows would be read as part of events"):
        opened(postgres.url, tables=("*",), exclude=("secret",))
    with pytest.raises(JobError, match="staff, whose rows would be read as part of people"):
        opened(postgres.url, tables=("people",), exclude=("staff",))
    reader = opened(postgres.url, tables=("*",), exclude=("events", "secret", "staff"))
    assert names(reader) == ["people"]
    assert sum(map(len, reader.read(reader.schemas[0]))) == 0


@pytest.mark.parametrize(
    ("uses", "fixture", "options"),
    [
        ("sql", "postgres", {"incremental": {"cursor": "id"}}),
        ("postgres_cdc", "logical", {}),
        ("mysql_cdc", "logging_mariadb", {}),
    ],
)
def test_a_running_job_gains_it_without_a_reset(request, uses, fixture, options):
    database, copy = (
        request.getfixturevalue(fixture),
        FileDatabase("sqlite", Path("c.db").resolve()),
    )

    def run(*exclude):
        source = uses, {"url": database.url, "tables": ["*"], "exclude": exclude, **options}
        return sync(write_job(source, [("sql", {"url": copy.url, "mode": "merge"})], retries=0))

    def add(id):
        database.execute(f"INSERT INTO a VALUES ({id}); INSERT INTO b VALUES ({id})")

    database.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    add(1)
    run()
    database.execute("CREATE TABLE audit_log (what int); INSERT INTO audit_log VALUES (1)")
    add(2)
    with pytest.raises(JobError, match=r"audit_log.*'exclude'"):
        run()
    run("audit_*", "b")
    assert (rows_of(copy, "a"), rows_of(copy, "b")) == ([(1,), (2,)], [(1,)])
    assert "audit_log" not in tables_of(copy)
    add(3)
    run("audit_*")
    assert rows_of(copy, "a") == rows_of(copy, "b") == [(1,), (2,), (3,)]


def test_a_schema_names_every_column_of_its_table(target, opened):
    target.execute("CREATE TABLE t (id int, ssn int)")

    def known(**options):
        return opened(target.url, **options).schemas[0].source_columns

    assert known(table="t") == known(table="t", columns=("id",)) == {"id", "ssn"}
    assert known(query="SELECT id FROM t") is None
    assert known(tables=("t",), queries={"t": "SELECT id FROM t"}) is None


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_a_column_that_a_grant_hides_is_not_gone(request, opened, kind):
    server = request.getfixturevalue(kind)
    user = f"reader_{server.name}"
    account = f"{user}@'127.0.0.1'"
    url = f"mysql://{user}:pw@{server.host}:{server.port}/{server.name}"
    server.execute(f"CREATE USER {account} IDENTIFIED BY 'pw'")
    for table, hidden in [("t", ""), ("u", "INVISIBLE")]:
        server.execute(f"CREATE TABLE {table} (id int, ssn int {hidden})")
        for grant, known in [("SELECT (id)", None), ("DELETE", None), ("SELECT", {"id", "ssn"})]:
            server.execute(f"GRANT {grant} ON {table} TO {account}")
            assert opened(url, table=table).schemas[0].source_columns == known

"""The statements that SQL Server is sent. The suite has no such server, so they are not run."""

from datetime import UTC, date, datetime

import pytest
import sqlalchemy
from sqlalchemy.dialects import mssql

import rowmill
from rowmill import Field, JobError, Type
from rowmill_sql.catalog import SqlColumn, SqlTable
from rowmill_sql.dialects.sqlalchemy.sqlserver import SqlServerSession
from rowmill_sql.selection import Request, Selection


@pytest.fixture
def session():
    """SQLite stands behind it, which takes the same derived tables and WITH clauses."""
    session = SqlServerSession(sqlalchemy.create_engine("sqlite://"), rowmill.Context())
    session.connection.exec_driver_sql("CREATE TABLE t AS SELECT 1 AS id, 'a' AS n")
    yield session
    session.close()


def test_a_query_is_sent_as_written(session):
    query = "WITH c AS (SELECT * FROM t) SELECT id, n FROM c ORDER BY id DESC;"
    [selection] = session.plan(Request((), query))
    assert session.statement(selection) == query
    assert [batch.documents() for batch in session.read(selection)] == [[{"id": 1, "n": "a"}]]
    [narrowed] = session.plan(Request((), query, columns=("n",)))
    assert "ORDER" not in session.statement(narrowed)
    assert [batch.documents() for batch in session.read(narrowed)] == [[{"n": "a"}]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select id from t order by id;", "SELECT id FROM (select id from t \n) q"),
        ("SELECT id FROM t WITH (NOLOCK)", "SELECT id FROM (SELECT id FROM t WITH (NOLOCK)\n) q"),
        (
            "WITH c AS (SELECT 1 id) SELECT id FROM c ORDER BY 1 OPTION (MAXDOP 1)",
            "WITH c AS (SELECT 1 id) SELECT id FROM (SELECT id FROM c \n) q OPTION (MAXDOP 1)",
        ),
        *(
            (kept, f"SELECT id FROM ({kept}\n) q")
            for kept in (
                "SELECT TOP (5) id FROM t ORDER BY id",
                "SELECT id FROM t ORDER BY id OFFSET 5 ROWS",
                "SELECT rank() OVER (ORDER BY n) id, 'it''s order', [a]] order] FROM t -- order",
            )
        ),
    ],
)
def test_a_derived_table_holds_only_what_it_may(session, query, expected):
    selection = Selection("q", [SqlColumn(Field("id", Type.TEXT))], query=query)
    assert session.statement(selection) == expected


def test_times_are_spelt_as_every_type_takes_them(session):
    moment = datetime(2024, 5, 1, 10, 0, 0, 187_000)
    assert session.time_literal(moment) == "'2024-05-01T10:00:00.187'"
    assert session.time_literal(moment.replace(tzinfo=UTC)) == "'2024-05-01T10:00:00.187+00:00'"
    assert session.time_literal(date(2024, 5, 1)) == "'2024-05-01'"
    small = Field("t", Type.TIMESTAMP, source_type=mssql.SMALLDATETIME().compile(mssql.dialect()))
    found = session.ordering(Selection("t", [], table=SqlTable("t")), small)
    assert found == ("CAST(t AS datetime)", Type.TIMESTAMP)


@pytest.mark.parametrize(("state", "levels"), [(0, []), (3, []), (1, ["SNAPSHOT"])])
def test_a_snapshot_is_taken_only_where_the_database_allows_it(session, monkeypatch, state, levels):
    connection, asked = session.connection, []
    connection.commit()
    connection.connection.create_function("DB_NAME", 0, lambda: "shop")
    connection.exec_driver_sql("ATTACH ':memory:' AS sys")
    connection.exec_driver_sql(
        f"CREATE TABLE sys.databases AS SELECT 'shop' AS name, {state} AS snapshot_isolation_state"
    )
    dialect = connection.dialect
    monkeypatch.setattr(
        dialect, "get_isolation_level_values", mssql.dialect().get_isolation_level_values
    )
    monkeypatch.setattr(dialect, "set_isolation_level", lambda _, level: asked.append(level))
    session.begin(Request(("a", "b")))
    assert asked == levels
    monkeypatch.undo()


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("me:se%2Fcret@127.0.0.1:1/shop?token=se/cret2", "SQLite URL: .*me:\\*\\*\\*@127.0.0.1"),
        ("me:se@cret@127.0.0.1:1/shop", "Invalid SQLite URL"),
        ("me:cret/shop", "no valid host and port"),
    ],
)
def test_a_refused_url_shows_the_cause_and_no_secret(opened, rest, cause):
    driver = ("sqlalchemy.dialects.sqlite.pysqlite", "SQLiteDialect_pysqlite")
    sqlalchemy.dialects.registry.register("filedb", *driver)
    with pytest.raises(JobError, match=cause) as raised:
        opened(f"filedb://{rest}", table="t")
    assert "cret" not in str(raised.value)

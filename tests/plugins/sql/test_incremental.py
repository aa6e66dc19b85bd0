"""Loads by cursor: every row arrives once, whenever it commits and whatever its cursor holds."""

import hmac
import json
import random
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import attrs
import polars as pl
import pytest
import sqlalchemy

import rowmill
from rowmill import JobError, RunError, TransientError
from rowmill.host import run
from rowmill_sql.incremental import digests
from support import read_jsonl
from support.servers import free_port
from support.sql_targets import FileDatabase, rows_of

OUT = Path("out")


def source(database, cursor="at", *, more=None, **options):
    if not options.keys() & {"tables", "query"}:
        options["table"] = "t"
    incremental = {"cursor": cursor, **(more or {})}
    return rowmill.read("sql", **{"url": database.url, **options}, incremental=incremental)


def job(resource, *outputs, **settings):
    outputs = outputs or [rowmill.destination("jsonl", path="out")]
    return resource.job(outputs, name="job", remembers=True, **{"retries": 0, **settings})


def load(resource, *outputs, **settings):
    return run([job(resource, *outputs, **settings)])


def ids(table="t", folder=OUT):
    return sorted(row["id"] for row in read_jsonl(folder / table))


def make(database, kind="timestamp", key=True):
    if database.scheme == "mysql":
        kind = {"timestamp": "datetime(6)", "timestamptz": "timestamp(6) NULL"}.get(kind, kind)
    at = "at" if database.scheme == "mysql" else '"at"'
    database.execute(f"CREATE TABLE t (id int {'PRIMARY KEY' * key}, {at} {kind}, email text)")


def add(database, *rows):
    spelled = (f"({id}, {repr(at) if at else 'NULL'}, 'kim@example.test')" for id, at in rows)
    database.execute(f"INSERT INTO t VALUES {', '.join(spelled)}")


def position():
    [text] = (path.read_text() for path in OUT.glob("*.json"))
    return text


@attrs.frozen
class Other:
    """PostgreSQL through SQLAlchemy, as any database without a dialect of ours."""

    real: object
    scheme = "other"

    @property
    def url(self):
        driver = ("sqlalchemy.dialects.postgresql.psycopg2", "PGDialect_psycopg2")
        sqlalchemy.dialects.registry.register("otherdb", *driver)
        return self.real.url.replace("postgresql", "otherdb")

    def execute(self, sql):
        return self.real.execute(sql)


@pytest.fixture(params=["postgres", "mariadb", "sqlite", "duckdb", "other"])
def anywhere(request, tmp_path):
    if request.param == "duckdb":
        return FileDatabase("duckdb", tmp_path / "shop.duckdb")
    if request.param == "other":
        return Other(request.getfixturevalue("postgres"))
    return request.getfixturevalue(request.param)


TIMES = ("2020-01-01 00:00:00", "2024-05-01 10:00:00", "2024-05-01 10:01:00", "2024-05-02 09:00:00")
VALUES = {
    "timestamp": TIMES,
    "timestamptz": TIMES,
    "date": ("2020-01-01", "2024-04-30", "2024-05-01", "2024-05-09"),
    "bigint": (1, 500_000, 500_001, 900_000),
}


@pytest.mark.parametrize("kind", VALUES)
def test_late_rows_ties_and_null_cursors_arrive_once(anywhere, kind):
    old, late, saved, new = VALUES[kind]
    make(anywhere, kind)
    add(anywhere, (1, old), (2, saved), (7, None))
    assert load(source(anywhere)).written == 3
    add(anywhere, (3, late), (4, saved), (5, None), (6, new), (8, saved), (9, None))
    assert load(source(anywhere)).written == 6
    assert load(source(anywhere)).written == 0
    assert ids() == list(range(1, 10))
    assert read_jsonl(OUT / "t")[0].keys() == {"id", "at", "email"}


def test_a_query_that_starts_empty(anywhere):
    make(anywhere)
    query = source(anywhere, query="SELECT id, t.at FROM t WHERE id % 2 = 1 -- odd", where="id < 9")
    assert load(query).written == 0
    add(anywhere, (1, TIMES[2]), (2, TIMES[2]), (9, TIMES[2]))
    assert load(query).written == 1
    add(anywhere, (3, TIMES[1]), (5, TIMES[3]))
    assert load(query).written == 2
    assert ids("query") == [1, 3, 5]


def test_a_table_with_a_query_of_its_own(sqlite):
    make(sqlite)
    add(sqlite, (1, TIMES[1]), (2, TIMES[1]))
    own = source(sqlite, tables=["t"], queries={"t": "SELECT id, at FROM t WHERE id > 1"})
    assert [load(own).written for _ in range(2)] == [1, 0]
    with pytest.raises(JobError, match="'query' changed"):
        load(source(sqlite))


def test_identical_rows_count_as_many_as_there_are(database):
    make(database, key=False)
    for _ in range(3):
        add(database, (1, TIMES[1]), (1, TIMES[1]), (2, None))
        assert load(source(database)).written == 3
    assert ids() == [1] * 6 + [2] * 3


def test_times_in_the_future_and_stand_ins_hide_nothing(database):
    odd = {"postgresql": "infinity", "mysql": "0000-00-00 00:00:00", "sqlite": "never"}
    make(database)
    add(database, (1, TIMES[1]), (2, "2999-01-01 00:00:00"), (3, odd[database.scheme]))
    add(database, (4, "9999-12-31 00:00:00"))
    load(source(database))
    add(database, (5, TIMES[3]), (6, odd[database.scheme]), (7, "2998-01-01 00:00:00"))
    assert load(source(database)).written == 3
    assert load(source(database)).written == 0
    assert ids() == [1, 2, 3, 4, 5, 6, 7]


def test_sqlite_compares_times_however_they_are_spelled(sqlite):
    make(sqlite, "text")
    add(sqlite, (1, "2024-05-01T10:00:00Z"))
    load(source(sqlite))
    add(sqlite, (2, "2024-05-01 11:00:00"), (3, "2024-04-30T23:00:00-12:00"))
    load(source(sqlite))
    assert ids() == [1, 2, 3]
    with pytest.raises(JobError, match="'email' of t is of type text"):
        load(source(sqlite, "email"))


@pytest.mark.parametrize(
    ("server", "zone"), [("postgres", "-08:00"), ("mariadb", "-03:00")], indirect=["server"]
)
def test_it_looks_back_to_the_oldest_open_transaction(server, zone):
    """With no window, only the transaction's age can catch row 1, in whatever zone it is."""
    make(server)
    is_postgres = server.scheme == "postgresql"
    set_zone = f"SET TIME ZONE INTERVAL '{zone}'" if is_postgres else f"SET time_zone = '{zone}'"
    insert = "INSERT INTO t VALUES ({}, localtimestamp(6), NULL)"
    resource = source(server, more={"lookback_seconds": 0})
    with closing(server.connect()) as slow, slow.cursor() as cursor:
        for sql in (set_zone, "BEGIN", insert.format(1)):
            cursor.execute(sql)
        server.execute(f"{set_zone}; {insert.format(2)}")
        time.sleep(0.11)  # InnoDB's list is a cache
        assert load(resource).written == 1
        cursor.execute("COMMIT")
    assert load(resource).written == 1
    assert ids() == [1, 2]


@pytest.mark.parametrize(
    ("server", "has_run_before"),
    [("postgres", False), ("postgres", True), ("mariadb", False)],
    indirect=["server"],
)
def test_an_integer_cursor_waits_for_an_open_writer(server, has_run_before):
    make(server, "bigint")
    add(server, (0, 1))
    if has_run_before:
        load(source(server))
    with closing(server.connect()) as slow, slow.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("INSERT INTO t VALUES (1, 2, NULL)")
        time.sleep(0.11)
        for number in (2, 3) if has_run_before else (2,):
            add(server, (number, number * 1_000_000))
            load(source(server))
        cursor.execute("COMMIT")
    assert load(source(server)).written == 1
    assert ids() == list(range(3 + has_run_before))
    [standing] = rowmill.host.checkpoint_statuses(job(source(server)))
    assert standing.facts["t"].endswith("990000, over 1 row(s)")


def test_a_role_that_cannot_see_other_sessions_misses_nothing(postgres):
    make(postgres)
    role = f"reader_{postgres.name}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'pw'; GRANT SELECT ON t TO {role}")
    url = f"postgresql://{role}:pw@{postgres.host}:{postgres.port}/{postgres.name}"
    add(postgres, (1, TIMES[0]))
    load(source(postgres, url=url))
    with closing(postgres.connect()) as slow, slow.cursor() as cursor:
        cursor.execute("BEGIN; SELECT 1")
        add(postgres, (3, TIMES[3]))
        load(source(postgres, url=url))
        cursor.execute(f"INSERT INTO t VALUES (2, '{TIMES[1]}', NULL); COMMIT")
    load(source(postgres, url=url))
    assert ids() == [1, 2, 3]
    postgres.execute("REVOKE SELECT ON pg_stat_activity FROM public")
    assert "only the look-back window" in str(load(source(postgres, url=url)))


def test_a_mariadb_user_without_process_is_told(mariadb):
    make(mariadb)
    user = f"reader_{mariadb.name}"
    mariadb.execute(f"GRANT SELECT ON t TO {user}@'127.0.0.1' IDENTIFIED BY 'pw'")
    url = f"mysql://{user}:pw@{mariadb.host}:{mariadb.port}/{mariadb.name}"
    assert "PROCESS privilege" in str(load(source(mariadb, url=url)))


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_each_arrive_once(sqlite, seed):
    chance, clock, expected = random.Random(seed), 0, []
    make(sqlite, "integer")
    for _ in range(12):
        for id in chance.sample(range(25), chance.randrange(8)):
            clock += chance.choice([0, 0, 1, 7])
            at = chance.choice([None, clock, clock, clock - chance.randrange(10)])
            sqlite.execute("REPLACE INTO t VALUES (%s, %s, %s)", [id, at, str(len(expected))])
            expected.append({"id": id, "at": at, "email": str(len(expected))})
        load(source(sqlite, more={"lookback_values": 10}))
        sqlite.execute(f"DELETE FROM t WHERE id = {chance.randrange(25)}")
    assert sorted(read_jsonl(OUT / "t"), key=lambda row: int(row["email"])) == expected


def test_the_position_is_bounded_when_many_rows_share_a_time(postgres):
    make(postgres)
    postgres.execute(f"INSERT INTO t SELECT generate_series(1, 60000), '{TIMES[1]}'")
    target = FileDatabase("sqlite", Path("target.sqlite").absolute())
    merged = rowmill.destination("sql", url=target.url)
    load(source(postgres), rowmill.destination("jsonl", path="out"), merged)
    assert len(position()) < 750_000
    add(postgres, (0, TIMES[1]))
    postgres.execute(f"INSERT INTO t SELECT generate_series(60001, 120000), '{TIMES[1]}'")
    postgres.execute("DELETE FROM t WHERE id BETWEEN 1 AND 2000")
    assert load(source(postgres)).written == 60_001
    postgres.execute("DELETE FROM t WHERE id > 3000")
    with pytest.raises(RunError, match=r"more than 50,000 .* 'rowmill reset'"):
        load(source(postgres))
    assert "merged again" in str(load(source(postgres), merged))
    assert target.execute("SELECT count(*), min(id) FROM t") == [(60_001, 0)]


@pytest.mark.parametrize(("rows", "gone", "new"), [(900, 300, 70), (120_000, 25_000, 25_000)])
def test_groups_of_digests_give_back_exactly_the_additions(rows, gone, new):
    chance = random.Random(rows)
    words = [chance.getrandbits(64) for _ in range(rows + new - 3)]
    before, added = words[:rows], words[rows:] + [words[rows - 1]] * 3
    seen = digests.RowDigests.of(pl.Series("digest", before, pl.UInt64))
    found = seen.additions(pl.Series("digest", added + before[gone:], pl.UInt64))
    assert Counter(found) == Counter(added)


def test_digests_are_pinned():
    schema = rowmill.Schema("t", [rowmill.Field(name, rowmill.Type.TEXT) for name in "abc"])
    values = [pl.Series([each], dtype=pl.String) for each in ("ü,", "", None)]
    [found] = digests.digests_of(rowmill.Batch.from_columns(schema, values), "abc", b"\x01")
    expected = hmac.digest(b"01", "3,0,,ü,,,".encode(), "sha256")
    assert found == int.from_bytes(expected[:8], "little")


def test_new_and_lost_columns_double_nothing(sqlite):
    make(sqlite)
    add(sqlite, (1, TIMES[1]))
    load(source(sqlite))
    sqlite.execute("ALTER TABLE t ADD n int DEFAULT 3; INSERT INTO t (id) VALUES (2)")
    assert [load(source(sqlite)).written for _ in range(2)] == [1, 0]
    sqlite.execute("ALTER TABLE t DROP n")
    add(sqlite, (0, TIMES[1]))
    assert load(source(sqlite)).written == 1
    assert ids() == [0, 1, 2]


def test_each_table_has_its_cursor_and_a_new_table_loads_in_full(database):
    make(database)
    add(database, (1, TIMES[1]))
    database.execute("CREATE TABLE u (id int); INSERT INTO u VALUES (1), (900000)")
    both = source(database, {"t": "at", "U": "ID"}, tables=["t", "u"])
    assert [load(each).written for each in (source(database), both, both)] == [1, 2, 0]
    assert (ids("t"), ids("u")) == ([1], [1, 900_000])
    with pytest.raises(JobError, match=r"u has no column 'at'.*\{table: column\}"):
        load(source(database, tables=["t", "u"]))
    with pytest.raises(JobError, match="no column for u"):
        load(source(database, {"t": "at"}, tables=["t", "u"]))


def test_rows_that_commit_together_during_a_read_arrive_together(server):
    make(server)
    add(server, (1, TIMES[1]))
    server.execute("CREATE TABLE u AS SELECT * FROM t")
    both = source(server, tables=["t", "u"])

    def commit_both(event):
        if isinstance(event, rowmill.events.BatchRead) and event.batch.schema.table == "t":
            row = f"VALUES (2, '{TIMES[1]}', NULL)"
            server.execute(f"BEGIN; INSERT INTO t {row}; INSERT INTO u {row}; COMMIT")

    run([job(both)], on_event=commit_both)
    assert ids("t") == ids("u") == [1]
    load(both)
    assert ids("t") == ids("u") == [1, 2]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"cursor": "id"}, "the cursor of t"),
        ({"where": "id > 0"}, "'where'"),
        ({"columns": ["id", "at"]}, "'columns'"),
        ({"url": "sqlite:///other/shop.sqlite"}, "the database"),
    ],
)
def test_reading_other_rows_needs_a_reset(sqlite, change, named):
    Path("other").mkdir()
    for each in (sqlite, FileDatabase("sqlite", Path("other/shop.sqlite"))):
        make(each)
        add(each, (1, TIMES[1]))
    load(source(sqlite))
    with pytest.raises(JobError, match=f"{named} changed .*'rowmill reset'"):
        load(source(sqlite, **change))
    rowmill.host.reset([job(source(sqlite, **change))])
    assert load(source(sqlite, **change)).written == 1
    assert ids() == [1]


def test_a_protected_cursor_is_refused(sqlite):
    make(sqlite)
    for step in ("hash", "drop"):
        with pytest.raises(JobError, match="'at' of t is a protected field"):
            load(source(sqlite).add_step(step, fields=["AT"]))
    assert not OUT.exists()


def test_a_rule_added_to_a_running_job_stops_it(sqlite):
    make(sqlite)
    add(sqlite, (1, TIMES[1]))
    load(source(sqlite))
    hashing = source(sqlite).add_step("hash", fields=["email"])
    with pytest.raises(JobError, match=r"protected differently.*'rowmill reset'"):
        load(hashing)
    rowmill.host.reset([job(hashing)])
    load(hashing)
    assert ids() == [1]
    assert not any(b"kim@" in p.read_bytes() for p in OUT.rglob("*") if p.is_file())


def test_a_protected_key_is_not_in_the_position(sqlite):
    make(sqlite)
    add(sqlite, (987654321, TIMES[1]))
    load(source(sqlite).add_step("hash", fields=["id"]))
    assert "987654321" not in position()


def test_a_position_tells_nothing_of_a_protected_value(sqlite):
    def reached(email, secret):
        sqlite.execute("UPDATE t SET email = %s", [email])
        component = job(source(sqlite)).source.component
        demand = rowmill.Demand(protects=lambda _, name: name == "email", secret=secret)
        with closing(component.open(rowmill.Context())) as reader:
            assert [len(b) for part in reader.partitions(demand) for b in reader.read(part)] == [1]
            assert email not in json.dumps(reader.position())
            return reader.position()["tables"]["t"]["seen"]

    make(sqlite)
    add(sqlite, (1, TIMES[1]))
    assert reached("a@b", None) == reached("c@d", None)
    assert reached("a@b", b"one") not in (reached("c@d", b"one"), reached("a@b", b"two"))


@pytest.mark.parametrize(
    ("database", "step"),
    [("postgres", "hash"), ("mariadb", None), ("sqlite", "map")],
    indirect=["database"],
)
def test_reconciling_removes_what_is_gone(database, step):
    make(database)
    add(database, (1, TIMES[0]), (2, TIMES[0]), (3, TIMES[2]), (4, TIMES[2]), (5, None), (6, None))
    target = FileDatabase("sqlite", Path("target.sqlite").absolute())
    resource = source(database, more={"deletes": "reconcile"})
    if step == "hash":
        resource.add_step("hash", fields=["id"])
    elif step == "map":
        resource.add_map(lambda row: row)
    output = rowmill.destination("sql", url=target.url)
    load(resource, output)
    for sql, written in [
        ("DELETE FROM t WHERE id IN (1, 3, 5)", 0),
        (f"INSERT INTO t VALUES (7, '{TIMES[1]}', 'x'); DELETE FROM t WHERE id = 6", 1),
        (f"UPDATE t SET at = '{TIMES[3]}', email = 'y' WHERE id = 2", 1),
    ]:
        database.execute(sql)
        assert load(resource, output).written == written
        expected = sorted(((row["id"], row["email"]) for row in resource), key=repr)
        assert rows_of(target, "t", "id, email") == expected


def test_outputs_that_stand_apart_end_at_one_position(postgres):
    make(postgres)
    a, b = (rowmill.destination("jsonl", path=name) for name in "ab")
    add(postgres, (1, TIMES[0]))
    load(source(postgres), a, b)
    add(postgres, (2, TIMES[2]))
    load(source(postgres), a)
    add(postgres, (3, TIMES[1]))
    assert "were at different checkpoints" in str(load(source(postgres), a, b))
    assert "were at different checkpoints" not in str(load(source(postgres), a, b))
    assert ids(folder=Path("a")) == ids(folder=Path("b")) == [1, 2, 3]


def test_a_rejected_row_comes_again_after_it_changes(sqlite):
    make(sqlite)
    add(sqlite, (1, TIMES[1]))
    resource = source(sqlite).add_map(lambda row: {**row, "email": int(row["email"])})
    assert [load(resource, on_error="reject").rejected for _ in range(2)] == [1, 0]
    sqlite.execute("UPDATE t SET email = '5'")
    assert load(resource, on_error="reject").written == 1


def test_only_a_refused_connection_is_transient(server, opened):
    with pytest.raises(TransientError):
        opened(server.url.replace(str(server.port), str(free_port())), table="t")
    with pytest.raises(RunError) as caught:
        opened(server.url.replace(server.password, "wrong"), table="t")
    assert not isinstance(caught.value, TransientError)


@pytest.mark.parametrize(
    ("server", "is_incremental"), [("postgres", False), ("mariadb", True)], indirect=["server"]
)
def test_a_lost_connection_is_retried(server, is_incremental):
    make(server)
    add(server, (1, TIMES[1]))
    server.execute("CREATE TABLE u AS SELECT * FROM t")
    options = {"incremental": {"cursor": "at"}} if is_incremental else {}
    retries = []

    def cut(event):
        if isinstance(event, rowmill.events.Retrying):
            retries.append(event)
        elif isinstance(event, rowmill.events.BatchRead) and not retries:
            if server.scheme == "postgresql":
                server.execute(
                    "SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity "
                    "WHERE application_name = 'rowmill' AND datname = current_database()"
                )
                return
            [(reader,)] = server.execute(
                "SELECT max(id) FROM information_schema.processlist "
                "WHERE db = database() AND id <> connection_id()"
            )
            server.execute(f"KILL {reader}")

    resource = rowmill.read("sql", url=server.url, tables=["t", "u"], **options)
    run([job(resource, retries=1)], on_event=cut)
    assert (len(retries), ids("t"), ids("u")) == (1, [1], [1])

"""A cursor goes on through migrations and new keys, with no row doubled and none lost."""

import json
from base64 import b64decode
from contextlib import closing
from pathlib import Path

import pytest

import rowmill
from rowmill import Demand, JobError, Op, RunError
from rowmill_sql.incremental import row_summary
from rowmill_sql.incremental.options import Incremental
from rowmill_sql.source import Sql

OLD, EARLIER, SAVED, LATER = (f"2024-05-01 {hour}:00:00" for hour in ("01", "09", "10", "11"))


class Runs:
    """Reads as the engine does, each time from the position that the last run reached."""

    def __init__(self, database, since=None):
        self.database, self.since = database, since

    def read(self, cursor="stamp", deletes="ignore", where=None, **demand):
        incremental = Incremental(cursor=cursor, deletes=deletes)
        source = Sql(url=self.database.url, table="t", where=where, incremental=incremental)
        with closing(source.open(rowmill.Context(directory=Path.cwd()))) as reader:
            parts = reader.partitions(Demand(since=self.since, **demand))
            batches = [batch for part in parts for batch in reader.read(part)]
            self.since = json.loads(json.dumps(reader.position()))
        sent, self.present = [], []
        for batch in batches:
            assert {mark.op for mark in batch.marks or ()} <= {Op.PRESENT}
            ids = (int(row[batch.schema.names[0]]) for row in batch.documents())
            (self.present if batch.marks else sent).extend(ids)
        return sorted(sent)


def make(database, *, key=True, stamp="timestamp"):
    if database.scheme == "mysql":
        stamp = stamp.replace("timestamp", "datetime")
    database.execute(
        f"CREATE TABLE t (id int {'PRIMARY KEY' * key}, stamp {stamp}, email varchar(20),"
        "  price decimal(6,2), plan varchar(9))"
    )
    add(database, (1, OLD), (10, SAVED), (11, SAVED), (12, SAVED), (13, None))
    return Runs(database)


def add(database, *rows):
    spelt = (f"({id}, {repr(at) if at else 'NULL'}, 'kim@x.test', 1.5, 'free')" for id, at in rows)
    database.execute(f"INSERT INTO t VALUES {', '.join(spelt)}")


def write(database):
    """Add a late row, a tie, a NULL and a new row, delete one, and change one in place."""
    add(database, (2, EARLIER), (3, SAVED), (4, None), (5, LATER))
    database.execute("DELETE FROM t WHERE id = 10; UPDATE t SET email = 'new' WHERE id = 11")
    return [2, 3, 4, 5, 11]


def email_is_protected(_table, name):
    return name == "email"


@pytest.mark.parametrize("key", [True, False])
def test_columns_come_and_go(database, key):
    runs = make(database, key=key)
    runs.read()
    expected = write(database)
    database.execute(
        "ALTER TABLE t DROP price; ALTER TABLE t RENAME COLUMN plan TO tier;"
        "ALTER TABLE t ADD land varchar(2) DEFAULT 'DE'"
    )
    assert runs.read() == expected
    database.execute("ALTER TABLE t DROP land; ALTER TABLE t ADD zone int DEFAULT 1")
    assert runs.read() == runs.read() == []


@pytest.mark.parametrize(
    ("server", "change", "cursor"),
    [
        ("postgres", "ALTER id TYPE bigint, ALTER email TYPE text", "stamp"),
        ("postgres", "ALTER price TYPE numeric(12,4)", "stamp"),
        ("postgres", "ALTER price TYPE float8, ALTER id TYPE numeric(20,2)", "stamp"),
        ("postgres", "ALTER stamp TYPE timestamptz USING stamp AT TIME ZONE 'UTC'", "stamp"),
        ("postgres", "RENAME id TO number", "stamp"),
        ("postgres", "RENAME stamp TO changed", "changed"),
        (
            "mariadb",
            "MODIFY id bigint, MODIFY stamp datetime(6), MODIFY price decimal(9,4)",
            "stamp",
        ),
    ],
    indirect=["server"],
)
def test_columns_change_their_types_and_names(server, change, cursor):
    runs = make(server)
    runs.read()
    expected = write(server)
    server.execute(f"ALTER TABLE t {change}")
    assert runs.read(cursor) == expected
    assert runs.read(cursor) == []


@pytest.mark.parametrize(
    ("stamp", "cursor", "change"),
    [("date", "stamp", "stamp TYPE timestamp"), ("timestamp", "id", "id TYPE bigint")],
)
def test_the_cursor_gets_a_wider_type(postgres, stamp, cursor, change):
    runs = make(postgres, stamp=stamp)
    runs.read(cursor)
    expected = write(postgres)
    postgres.execute(f"ALTER TABLE t ALTER {change}")
    assert runs.read(cursor) == expected


@pytest.mark.parametrize(
    ("change", "cursor", "message"),
    [
        ("ALTER stamp TYPE timestamptz USING stamp AT TIME ZONE 'EST'", "stamp", "another type"),
        ("DROP id, ADD number serial PRIMARY KEY", "stamp", "lost its column 'id'"),
        ("DROP stamp, ADD made timestamp DEFAULT '2001-01-01'", "made", "cursor of t changed"),
        (f"ADD made timestamp DEFAULT '{SAVED}'", "made", "cursor of t changed"),
    ],
)
def test_a_cursor_or_key_with_other_values_stops_it(postgres, change, cursor, message):
    runs = make(postgres)
    postgres.execute("DELETE FROM t WHERE stamp IS NULL")
    runs.read()
    postgres.execute(f"ALTER TABLE t {change}")
    with pytest.raises((JobError, RunError), match=f"{message}.*reset"):
        runs.read(cursor)


@pytest.mark.parametrize("change", ["DROP plan", "ADD n int"])
def test_rows_that_cannot_be_told_apart_are_not_guessed(sqlite, change):
    runs = make(sqlite, key=False)
    runs.read()
    add(sqlite, (10, SAVED))
    sqlite.execute(f"ALTER TABLE t {change}; ALTER TABLE t ADD m int; UPDATE t SET m = rowid")
    with pytest.raises(RunError, match="cannot be told"):
        runs.read()
    assert runs.read(merges=lambda _: True) == [10, 10, 11, 12, 13]


@pytest.mark.parametrize(("key", "cursor"), [(True, "stamp"), (False, "id")])
def test_many_rows_are_known_by_their_cursor_and_key(postgres, key, cursor):
    runs = make(postgres, key=key)
    postgres.execute(f"INSERT INTO t SELECT generate_series(100, 9000), '{SAVED}'")
    runs.read(cursor)
    assert not runs.since["tables"]["t"]["outline"]["cells"]
    add(postgres, (3, SAVED), (9001, LATER))
    postgres.execute("DELETE FROM t WHERE id BETWEEN 100 AND 2000; ALTER TABLE t DROP plan")
    assert runs.read(cursor) == [3, 9001]


def test_reconciling_names_every_row_through_a_migration(sqlite):
    runs = make(sqlite)
    runs.read(deletes="reconcile")
    write(sqlite)
    for change, demand in [
        ("DROP plan", {}),
        ("DROP price", {"merges": lambda _: True}),
        ("ADD n int", {"reread": frozenset({"t"})}),
    ]:
        sqlite.execute(f"ALTER TABLE t {change}")
        sent = runs.read(deletes="reconcile", **demand)
        assert sorted(sent + runs.present) == [1, 2, 3, 4, 5, 11, 12, 13]


def test_a_table_is_read_again_on_demand(database):
    runs = make(database)
    everything = runs.read()
    assert runs.read(reread=frozenset({"other"})) == []
    assert runs.read(reread=frozenset({"t"})) == everything
    expected = write(database)
    assert runs.read() == expected
    assert len(runs.read("id", reread=frozenset({"t"}))) == 8
    assert runs.read("id") == []


@pytest.mark.parametrize("most_cells", [row_summary.MOST_CELLS, 0])
@pytest.mark.parametrize("first", [None, b"one"])
def test_the_job_gains_a_key(sqlite, monkeypatch, first, most_cells):
    monkeypatch.setattr(row_summary, "MOST_CELLS", most_cells)
    runs, job = make(sqlite), {"where": "id > 0", "protects": email_is_protected}
    runs.read(secret=first, **job)
    add(sqlite, (2, EARLIER), (3, SAVED), (5, LATER))
    sqlite.execute("DELETE FROM t WHERE id = 10; ALTER TABLE t ADD phone text")
    with pytest.raises(JobError, match="'where' changed"):
        runs.read(secret=b"two", **job | {"where": "id > 1"})
    assert runs.read(secret=b"two", **job) == [2, 3, 5]
    sqlite.execute("UPDATE t SET email = 'new' WHERE id = 11")
    assert runs.read(secret=b"two", **job) == [11]


def test_protected_columns_are_compared_and_not_shown(sqlite):
    runs, job = make(sqlite, key=False), {"secret": b"one", "protects": lambda _, n: n != "stamp"}
    runs.read(**job)
    emails = b64decode(runs.since["tables"]["t"]["outline"]["cells"]["email"])
    assert len({emails[at : at + 4] for at in range(0, len(emails), 4)}) == 4
    expected = write(sqlite)
    sqlite.execute("ALTER TABLE t DROP plan")
    assert runs.read(**job) == expected


RELEASED = json.loads((Path(__file__).parent / "cursor_positions_659c547.json").read_text())


@pytest.mark.parametrize("secret", ["", "one"])
def test_a_position_of_the_first_release_goes_on(sqlite, secret):
    runs, job = make(sqlite), {"secret": secret.encode() or None}
    runs.since = RELEASED[secret]
    expected = write(sqlite)
    assert runs.read(**job) == expected
    sqlite.execute("ALTER TABLE t DROP plan")
    assert runs.read(**job) == []


def test_a_position_of_the_first_release_meets_a_rename_and_a_first_key(sqlite):
    runs = make(sqlite)
    runs.since = RELEASED[""]
    add(sqlite, (3, SAVED))
    sqlite.execute("ALTER TABLE t RENAME plan TO tier")
    assert runs.read(secret=b"one") == [3]

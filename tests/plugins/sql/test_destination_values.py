"""Values and constraints through the `sql` destination, compared in the databases."""

import random
import re
from collections import Counter
from decimal import Decimal

import pytest

import rowmill
from rowmill import BadRowError, Field, Type, canonical_text
from rowmill.host import run
from rowmill.toolkit import Column
from rowmill_sql.destination.columns import TargetColumn
from rowmill_sql.destination.values import fitted
from support import KEY, shared_data
from support.sql_targets import FileDatabase, database_of, job_for, load, rows_of

TEXTS = ["''", "'NULL'", r"E'\t\"a\\b\'\r\n\\.\n'", r"'\.'", "'Größe 🙂 '"]
POSTGRES = {
    "numeric": ["0.71428571428571428571", "1.10", "'NaN'", "1e40"],
    "numeric(38,10)": ["1234567890123456789012345678.0123456789"],
    "bigint": ["-9223372036854775807", "9007199254740993"],
    "json": ["'9007199254740993'", "'[12345678901234567890.123456789, 1.10]'", "'null'"],
    "jsonb": ["'null'", "'\"hello\"'", "'1.10'"],
    "text": TEXTS,
    "char(4)": ["'a'"],
    "bytea": ["''", r"'\x00ff5c27'"],
    "boolean": ["true", "false"],
    "double precision": ["0.1", "'NaN'", "'-Infinity'", "5e-324", "1.7976931348623157e308"],
    "real": ["0.1", "1234567.875"],
    "timestamp": ["'2024-01-02 03:04:05.5'", "'infinity'", "'0044-03-15 12:00 BC'"],
    "timestamptz": ["'2050-06-01 12:00:00.000001+02'", "'-infinity'"],
    "date": ["'0001-01-01'", "'0044-03-15 BC'", "'12000-01-01'"],
    "time": ["'24:00'", "'01:02:03.000004'"],
    "timetz": ["'01:02:03+05:30'"],
    "interval": ["'1 year -2 days 00:00:03.5'"],
    "uuid": ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    "money": ["12.34"],
    "inet": ["'10.0.0.0/8'"],
    "mood": ["'it''s fine'"],
    "mood[]": ["'{sad,NULL}'"],
    "int[]": ["'{{1,2},{3,NULL}}'", "'{}'", "'[0:1]={7,8}'"],
    "text[]": [r"""ARRAY['NULL', NULL, '', E'[a]{\n"\\ü']"""],
}
MARIADB = {
    "bigint unsigned": ["18000000000000000001"],
    "decimal(65,30)": ["0.71428571428571428571"],
    "time(3)": ["'01:00:00.25'", "'30:00:00'", "'-01:00:00'"],
    "tinyint(1)": ["5"],
    "float": ["1234567.875", "0.1"],
    "double": ["0.1", "1.7976931348623157e308"],
    "date": ["'0001-01-01'", "'0000-00-00'"],
    "datetime(6)": ["'2024-01-02 03:04:05.5'", "'0000-00-00 00:00:00'"],
    "timestamp NULL": ["'2024-01-02 03:04:05'"],
    "year": ["2024", "0"],
    "bit(9)": ["257"],
    "json": ["'[12345678901234567890.123456789, 1.10]'", "'null'", "'\"hello\"'"],
    "text": ["''", "'NULL'", r"'\t\"a\\b\'\r\n\\.'", "'Größe 🙂 '", r"'a\0b'"],
    "blob": ["''", "X'00ff5c27'"],
    "binary(3)": ["X'01'"],
    "enum('a','it''s')": ["'it''s'"],
    "set('a','b')": ["'a,b'", "''"],
    "uuid": ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    "inet6": ["'::1'"],
}
DUCKDB = {
    "HUGEINT": ["-170141183460469231731687303715884105727"],
    "UBIGINT": ["18000000000000000001"],
    "DECIMAL(3,3)": ["-0.125"],
    "FLOAT": ["0.1", "'NaN'"],
    "TIMESTAMP_NS": ["'2024-01-02 03:04:05.1234567'", "'2024-01-02 03:04:05.5'"],
    "TIMESTAMP": ["'0044-03-15 (BC) 12:00:00.5'", "'infinity'"],
    "TIMESTAMPTZ": ["'2024-01-02 03:04:05+02'"],
    "INTERVAL": ["'1 year 2 days'"],
    "VARCHAR[]": ["['NULL', NULL, 'a, b', '']"],
    "JSON": ["'1.10'"],
    "BLOB": [r"'\x00\xFF'"],
}


def filled(database, cases):
    """Make the table `v`, in which each row has one value, and return each row's column."""
    if database.scheme == "postgresql":
        database.execute("CREATE TYPE mood AS ENUM ('sad', 'it''s fine')")
        database.execute(f"ALTER DATABASE {database.name} SET TimeZone = 'Asia/Tokyo'")
    columns = ", ".join(f"c{index} {kind}" for index, kind in enumerate(cases))
    cells = [(f"c{index}", v) for index, values in enumerate(cases.values()) for v in values]
    rows = (f"INSERT INTO v (id, {c}) VALUES ({n}, {value})" for n, (c, value) in enumerate(cells))
    database.execute(f"CREATE TABLE v (id int PRIMARY KEY, {columns}); {'; '.join(rows)}")
    return [column for column, _ in cells]


@pytest.mark.parametrize("as_documents", [False, True])
def test_postgres_to_postgres(postgres, as_documents):
    filled(postgres, POSTGRES)
    postgres.execute(r"CREATE TABLE lone (t text); INSERT INTO lone VALUES ('\.'), (NULL), ('')")
    load(rowmill.read("sql", url=postgres.url, tables=["*"]), postgres, schema="copy")
    if as_documents:
        source = rowmill.read("sql", url=postgres.url, table="v").add_map(lambda row: row)
        load(source, postgres, schema="copy", mode="merge")
    # A function gets JSON as values, so the spaces between them are not kept.
    row = "replace(x::text, ', 1.10', ',1.10')" if as_documents else "x::text"
    for table in ("v", "lone"):
        assert rows_of(postgres, f"copy.{table} x", row) == rows_of(postgres, f"{table} x", row)
    types = (
        "SELECT replace(format_type(atttypid, atttypmod), 'copy.', ''), attnotnull FROM "
        "pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped "
        "ORDER BY attnum"
    )
    assert postgres.execute(types, ["copy.v"]) == postgres.execute(types, ["v"])


def test_mariadb_to_mariadb(mariadb):
    filled(mariadb, MARIADB)
    load(rowmill.read("sql", url=mariadb.url, table="v"), mariadb, table="w")
    columns = [f"c{index}" for index in range(len(MARIADB))]
    same = " AND ".join(f"v.{c} <=> w.{c} AND hex(v.{c}) <=> hex(w.{c})" for c in columns)
    equal = mariadb.execute(f"SELECT id FROM v JOIN w USING (id) WHERE {same}")
    assert len(equal) == sum(map(len, MARIADB.values()))
    types = [[row[:4] for row in mariadb.execute(f"SHOW FULL COLUMNS FROM {t}")] for t in "vw"]
    assert types[0] == types[1]


def test_duckdb_to_duckdb(request):
    duck = database_of(request, "duckdb")
    filled(duck, DUCKDB)
    load(rowmill.read("sql", url=duck.url, table="v"), duck, table="w")
    assert rows_of(duck, "w", "w::varchar") == rows_of(duck, "v", "v::varchar")
    assert duck.execute("DESCRIBE w") == duck.execute("DESCRIBE v")


def canonical_rows(database):
    job = rowmill.read("sql", url=database.url, table="v").job()
    [batch] = rowmill.host.stream([job])
    texts = [canonical_text(column.values, column.field) for column in batch.columns()]
    return {
        int(row[0]): dict(zip(batch.schema.names, row, strict=True))
        for row in zip(*texts, strict=True)
    }


@pytest.mark.parametrize(
    ("origin", "kind", "refused"),
    [
        ("postgres", "mariadb", {"c0": 2, "c9": 2, "c11": 2, "c12": 1, "c13": 2}),
        ("postgres", "sqlite", {"c9": 1}),
        ("postgres", "duckdb", {"c0": 3}),
        ("mariadb", "postgres", {"c2": 2, "c6": 1, "c7": 1, "c12": 1}),
        ("mariadb", "sqlite", {}),
        ("mariadb", "duckdb", {"c1": 1, "c2": 2, "c6": 1, "c7": 1}),
    ],
)
def test_between_databases_a_value_is_exact_or_refused_by_column(request, origin, kind, refused):
    source, target = database_of(request, origin), database_of(request, kind)
    columns = filled(source, POSTGRES if origin == "postgres" else MARIADB)
    reasons = []
    job = job_for(rowmill.read("sql", url=source.url, table="v"), target, on_error="reject")
    run(
        [job],
        on_event=lambda e: isinstance(e, rowmill.events.RowRejected) and reasons.append(e.reason),
    )
    ours, theirs = canonical_rows(source), canonical_rows(target)
    missing = [columns[number] for number in ours if number not in theirs]
    assert Counter(missing) == refused
    assert sorted(missing) == sorted(re.search(r"column '(c\d+)", r)[1] for r in reasons)
    for number, row in theirs.items():
        sent, arrived = ours[number][columns[number]], row[columns[number]]
        if kind == "mariadb":  # it has neither booleans nor zones
            sent = {"true": "1", "false": "0"}.get(sent, sent and sent.removesuffix("Z"))
        elif kind == "sqlite" and origin == "mariadb" and columns[number] == "c1":
            arrived = arrived.rstrip("0")
        elif kind == "sqlite" and columns[number] == "c0" and sent != "NaN":
            sent, arrived = Decimal(sent), Decimal(arrived)
        assert arrived == sent, columns[number]


def test_a_decimal_is_refused_just_when_it_would_change():
    chance = random.Random(5)
    target = TargetColumn("n", "numeric(5,2)", Type.DECIMAL, precision=5, scale=2)
    for _ in range(300):
        number = Decimal(chance.randrange(-2000, 2000)).scaleb(chance.randrange(-5, 3))
        column = Column.from_python(Field("n", Type.DECIMAL), [number])
        if abs(number) < 1000 and number == round(number, 2):
            assert Decimal(fitted(column, target)[0]) == number
        else:
            with pytest.raises(BadRowError, match="column 'n'"):
                fitted(column, target)


def test_constraints_and_sequences_follow_the_steps(postgres):
    postgres.execute(
        """
        CREATE TABLE users (id serial PRIMARY KEY, email text UNIQUE, phone text UNIQUE, age int);
        CREATE INDEX ON users (age);
        CREATE TABLE orders (id int PRIMARY KEY, buyer int REFERENCES users);
        INSERT INTO users (email) VALUES ('a@x.test'), ('b@x.test'), ('c@x.test');
        DELETE FROM users WHERE id = 3; INSERT INTO orders VALUES (1, 2)
        """
    )
    source = rowmill.read("sql", url=postgres.url, tables=["*"])
    source.add_step("hash", fields=["email"], key=KEY).add_step("drop", fields=["phone"])
    source.add_step("rename_field", from_field="id", to_field="number")
    for _ in range(2):
        load(source, postgres, schema="copy")
    where = "connamespace = 'copy'::regnamespace AND conname NOT LIKE '%rowmill_state%'"
    assert rows_of(
        postgres, f"pg_constraint WHERE {where}", "conname, pg_get_constraintdef(oid)"
    ) == [
        ("orders_buyer_fkey", "FOREIGN KEY (buyer) REFERENCES copy.users(number) DEFERRABLE"),
        ("orders_pkey", "PRIMARY KEY (number)"),
        ("users_email_key", "UNIQUE (email)"),
        ("users_pkey", "PRIMARY KEY (number)"),
    ]
    assert postgres.execute("SELECT to_regclass('copy.users_age_idx') IS NOT NULL") == [(True,)]
    assert postgres.execute("INSERT INTO copy.users DEFAULT VALUES RETURNING number") == [(4,)]


def test_chinook_goes_from_sqlite_to_postgres_to_mariadb(postgres, mariadb):
    chinook = FileDatabase("sqlite", shared_data("chinook/chinook.sqlite"))
    source = rowmill.read("sql", url=chinook.url, tables=["*"])
    load(source.add_step("hash", fields=["email"], key=KEY), postgres)
    for _ in range(2):
        load(rowmill.read("sql", url=postgres.url, tables=["*"]), mariadb)
    valid = "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated"
    assert postgres.execute(valid) == [(11,)]
    parents = mariadb.execute(
        "SELECT referenced_table_name FROM information_schema.referential_constraints "
        "WHERE constraint_schema = database()"
    )
    assert len(parents) == 11
    assert not any(name.startswith("_rowmill") for (name,) in parents)
    assert rows_of(mariadb, "PlaylistTrack") == rows_of(chinook, "PlaylistTrack")
    tracks = "TrackId, Name, Composer, Bytes"
    assert rows_of(mariadb, "Track", tracks) == rows_of(chinook, "Track", tracks)
    assert mariadb.execute("SELECT sum(Total) FROM Invoice") == [(Decimal("2328.60"),)]
    assert rows_of(mariadb, "Customer", "DISTINCT Email RLIKE '^[0-9a-f]{64}$'") == [(1,)]
    mariadb.execute("INSERT INTO Artist (Name) VALUES ('New')")
    assert mariadb.execute("SELECT ArtistId FROM Artist WHERE Name = 'New'") == [(276,)]

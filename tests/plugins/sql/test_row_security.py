"""A policy that may hide rows stops a read, unless the job allows it."""

from contextlib import closing
from pathlib import Path

import pytest

import rowmill
from rowmill import JobError, RunError
from rowmill_cdc_postgres.source import PostgresCdc
from support import rowmill_cli
from support.live import jobs_of, sync, write_job
from support.sql_targets import FileDatabase, rows_of

HIDE = "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
REFUSAL = r"row-level security.*'row_security"


def owner_of_a_table(database):
    """Return the URL of an ordinary role, whose table has a policy that is not yet in force."""
    role = f"owner_{database.name}"
    database.execute(f"""
        CREATE ROLE {role} LOGIN REPLICATION PASSWORD 'pw';
        ALTER DATABASE {database.name} OWNER TO {role}; SET ROLE {role};
        CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3);
        CREATE POLICY only_one ON t USING (id = 1); CREATE VIEW v AS TABLE t;
        CREATE FUNCTION f() RETURNS SETOF t LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE t; END'
    """)
    return f"postgresql://{role}:pw@{database.host}:{database.port}/{database.name}"


@pytest.mark.parametrize(
    "what",
    [
        {"table": "t"},
        {"table": "v"},
        {"query": "SELECT id FROM t"},
        {"query": "SELECT id FROM f()"},
        {"tables": ["t"], "queries": {"t": "TABLE v"}},
    ],
)
def test_every_way_to_a_table_is_stopped(postgres, what):
    url = owner_of_a_table(postgres)
    postgres.execute(HIDE)
    with pytest.raises((JobError, RunError), match=REFUSAL):
        list(rowmill.read("sql", url=url, **what))
    assert list(rowmill.read("sql", url=url, row_security="allow", **what)) == [{"id": 1}]


def test_a_user_whom_it_does_not_bind_reads_every_row(postgres):
    url = owner_of_a_table(postgres)
    postgres.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert len(list(rowmill.read("sql", url=url, table="t"))) == 3


@pytest.mark.parametrize("choice", ["stop", "allow"])
def test_workers_read_under_the_same_rule(postgres, opened, choice):
    url = owner_of_a_table(postgres)
    postgres.execute(HIDE)
    reader = opened(url, query="SELECT id FROM f()", row_security=choice)
    split = reader.split(reader.schemas, 1)
    with closing(split.source.open(rowmill.Context())) as worker:
        batches = (batch for partition, _ in split.partitions for batch in worker.read(partition))
        if choice == "allow":
            assert sum(map(len, batches)) == 1
        else:
            with pytest.raises(RunError, match=REFUSAL):
                next(batches)


@pytest.mark.parametrize(
    ("uses", "options"),
    [
        ("sql", {}),
        ("sql", {"incremental": {"cursor": "id", "deletes": "reconcile"}}),
        ("postgres_cdc", {}),
    ],
)
def test_a_copy_does_not_shrink_unasked(logical, uses, options):
    url, copy = owner_of_a_table(logical), FileDatabase("sqlite", Path("copy.db").resolve())

    def job(**more):
        source = uses, {"url": url, "table": "t", **options, **more}
        return write_job(source, [("sql", {"url": copy.url})], retries=0)

    sync(job())
    logical.execute(HIDE)
    assert "'row_security" in rowmill_cli("check", job(), code=2).stderr
    with pytest.raises(JobError, match=REFUSAL):
        sync(job())
    assert len(rows_of(copy, "t")) == 3
    if uses == "postgres_cdc":
        rowmill.host.reset(jobs_of(job()))
    sync(job(row_security="allow"))
    assert rows_of(copy, "t") == [(1,)]


def test_a_policy_that_comes_just_before_a_snapshot_stops_it(logical):
    source = PostgresCdc(url=owner_of_a_table(logical), table="t")
    with closing(source.open(rowmill.Context())) as reader:
        partitions = reader.partitions(rowmill.Demand())
        reader.begin()
        logical.execute(HIDE)
        with pytest.raises(JobError, match=REFUSAL):
            [batch for partition in partitions for batch in reader.read(partition)]

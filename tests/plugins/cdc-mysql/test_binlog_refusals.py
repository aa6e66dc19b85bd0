import re
import time

import pytest

import rowmill
from rowmill_cdc_mysql.statements import Effect, FollowedTables, Statement
from support import read_jsonl
from support.binlog import cdc
from support.following import eventually
from support.live import jobs_of, sync, write_job
from support.mysql_servers import BINARY_LOG
from support.servers import PASSWORD, mariadb_server, required

LOG = ("jsonl", {"path": "out/"})
TABLE = "CREATE TABLE t (id INT PRIMARY KEY, name TEXT); INSERT INTO t VALUES (1, 'a')"


@pytest.fixture
def db(logging_mariadb):
    logging_mariadb.execute(TABLE)
    return logging_mariadb


def problems_of(job):
    with pytest.raises(rowmill.JobError) as refusal:
        sync(job)
    return str(refusal.value)


def mend(db, problems):
    statements = re.findall(r"run this[^:]*: (.*);", problems)
    for statement in statements:
        db.execute(statement)
    return len(statements)


def test_the_printed_statements_mend_settings_grants_and_tables(db):
    db.execute(
        f"CREATE USER {db.name}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';"
        f"GRANT SELECT ON {db.name}.* TO {db.name}@'127.0.0.1';"
        "CREATE TABLE child (id INT PRIMARY KEY, t INT REFERENCES t (id) ON DELETE CASCADE,"
        " u INT REFERENCES t (id) ON DELETE NO ACTION ON UPDATE SET NULL, v INT REFERENCES t (id));"
        "CREATE TABLE plain (id INT PRIMARY KEY, a TEXT CHARSET sjis) ENGINE MyISAM;"
        "SET GLOBAL mysql56_temporal_format = OFF; CREATE TABLE old (a TIME(3));"
        "SET GLOBAL mysql56_temporal_format = ON, GLOBAL binlog_format = MIXED,"
        " GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_row_metadata = MINIMAL,"
        " GLOBAL log_bin_compress = ON"
    )
    url = db.url.replace("rowmill:", f"{db.name}:")
    job = write_job(("mysql_cdc", {"url": url, "tables": ["*"]}), [LOG])
    assert mend(db, problems_of(job)) == 10
    assert sync(job).total.read == 1


def test_space_around_the_url_is_ignored_as_by_the_sql_source(db):
    assert sync(write_job(cdc(db, url=f" {db.url}\n", table="t"), [LOG])).total.read == 1


def test_what_cannot_be_followed(db):
    db.execute(
        "CREATE VIEW v AS SELECT * FROM t; CREATE TABLE h (a INT) WITH SYSTEM VERSIONING;"
        "CREATE TABLE child (id INT PRIMARY KEY REFERENCES t (id) ON DELETE CASCADE)"
    )
    problems = problems_of(write_job(cdc(db, tables=["v", "h"]), [LOG]))
    assert "v is a view" in problems
    assert "h is system-versioned" in problems
    assert sync(write_job(cdc(db, tables=["t", "child"], ignore_cascades=True), [LOG])).total.read


def test_a_server_without_a_log(mariadb):
    mariadb.execute(TABLE)
    assert "add the line log_bin to [mysqld]" in problems_of(write_job(cdc(mariadb), [LOG]))


WRITE = "UPDATE t SET name = REPEAT('secret', 100)"


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (f"SET binlog_format = STATEMENT; {WRITE}", "binlog_format"),
        (f"SET STATEMENT binlog_row_image = MINIMAL FOR {WRITE}", "binlog_row_image"),
        (f"SET GLOBAL log_bin_compress = 1; {WRITE}; SET GLOBAL log_bin_compress = 0", "compress"),
        (
            f"SET GLOBAL binlog_row_metadata = MINIMAL; {WRITE};"
            " SET GLOBAL binlog_row_metadata = FULL",
            "binlog_row_metadata",
        ),
        (f"XA START 'a'; {WRITE}; XA END 'a'; XA PREPARE 'a'; XA ROLLBACK 'a'", "XA transaction"),
    ],
)
def test_rows_that_the_log_hides_stop_the_run_until_reset(db, tmp_path, sql, cause):
    sync(job := write_job(cdc(db), [LOG]))
    db.execute(sql)
    with pytest.raises(rowmill.RunError, match=f"{cause}.*rowmill reset") as failure:
        sync(job)
    assert "secret" not in str(failure.value)
    rowmill.host.reset(jobs_of(job))
    sync(job)
    rows = [(row["id"], row["name"]) for row in read_jsonl(tmp_path / "out" / "t")]
    assert rows == db.execute("SELECT * FROM t")


def test_an_xa_transaction_that_spans_the_snapshot(db):
    with db.connect() as connection, connection.cursor() as cursor:
        for statement in ("XA START 'b'", WRITE, "XA END 'b'", "XA PREPARE 'b'"):
            cursor.execute(statement)
        sync(job := write_job(cdc(db), [LOG]))
        cursor.execute("XA COMMIT 'b'")
    with pytest.raises(rowmill.RunError, match="prepared before the snapshot"):
        sync(job)


def test_a_purged_log(db):
    sync(job := write_job(cdc(db), [LOG]))
    db.execute("FLUSH LOGS")

    def is_purged():  # the server keeps a file while a closed replica's thread lingers
        db.execute(f"{WRITE}; DELETE FROM t; INSERT INTO t VALUES (1, 'a'); FLUSH LOGS")
        db.execute("PURGE BINARY LOGS TO %s", [db.execute("SHOW MASTER STATUS")[0][0]])
        return "purged" in rowmill.host.checkpoint_statuses(*jobs_of(job))[0].facts.get(
            "problem", ""
        )

    eventually(is_purged)
    with pytest.raises(rowmill.RunError, match=r"purged.*rowmill reset"):
        sync(job)


def test_a_log_that_was_begun_anew(db):
    db.execute("RESET MASTER")
    sync(job := write_job(cdc(db), [LOG]))
    time.sleep(1)
    db.execute(f"RESET MASTER; {WRITE}")
    with pytest.raises(rowmill.RunError, match="not the one that was read"):
        sync(job)


def test_another_server_and_a_filtered_log(db):
    sync(write_job(cdc(db), [LOG]))
    settings = BINARY_LOG | {"binlog-ignore-db": "x", "server-id": 2}
    with required(mariadb_server(settings)) as other:
        other.execute(TABLE)
        assert "remove every binlog_ignore_db" in problems_of(job := write_job(cdc(other), [LOG]))
        assert (
            "another server" in rowmill.host.checkpoint_statuses(*jobs_of(job))[0].facts["problem"]
        )
    with pytest.raises(rowmill.TransientError):
        sync(write_job(cdc(other), [LOG], retries=0))


@pytest.mark.parametrize(
    ("sql", "effect"),
    [
        ("truncate table shop . `t`", Effect.TRUNCATED),
        ("-- t\nTRUNCATE u", None),
        ("SET STATEMENT lock_wait_timeout=1 FOR TRUNCATE t", Effect.TRUNCATED),
        ("/*!40000 ALTER TABLE `t` DISABLE KEYS */", None),
        ("ALTER TABLE t DROP INDEX once", Effect.REDEFINED),
        ("DROP INDEX once ON shop.t", Effect.REDEFINED),
        ("/*!40000 ALTER TABLE `t` ADD a INT */", Effect.ALTERED),
        ('ALTER ONLINE TABLE IF EXISTS "t" ADD INDEX (a, b), MODIFY a INT', Effect.ALTERED),
        ("ALTER TABLE t RENAME COLUMN a TO b", Effect.ALTERED),
        ("ALTER IGNORE TABLE t ADD UNIQUE (a)", Effect.REPLACED),
        ("ALTER TABLE u EXCHANGE PARTITION p WITH TABLE t", Effect.REPLACED),
        ("ALTER TABLE other.t DROP PARTITION p", None),
        ("DROP TABLE IF EXISTS `u`,`t` /* generated by server */", Effect.REPLACED),
        ("DROP TEMPORARY TABLE t", None),
        ("DROP DATABASE IF EXISTS shop", Effect.REPLACED),
        ("CREATE TABLE IF NOT EXISTS t (a INT)", None),
        ("GRANT SELECT ON t TO x", None),
        ("insert into u values ('it''s \\' t')", Effect.WRITTEN),
        ("", None),
    ],
)
def test_what_a_statement_does(sql, effect):
    tables = FollowedTables({("shop", "t"): "t"}, ignores_case=False)
    assert Statement(sql, "shop").effects(tables).get("t") is effect

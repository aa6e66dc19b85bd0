"""A migration that meets a reader is no reason to give up."""

from contextlib import closing
from pathlib import Path

import pymysql
import pytest

from rowmill_sql.dialects.mysql import catalog
from rowmill_sql.dialects.mysql.connection import mysql_failure
from support import read_jsonl
from support.live import sync, write_job


def test_a_table_rebuilt_after_the_snapshot_began_is_worth_another_try(mariadb):
    mariadb.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT t VALUES (1)")
    with closing(mariadb.connect()) as connection, connection.cursor() as reader:
        reader.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        mariadb.execute("ALTER TABLE t MODIFY id bigint")
        with pytest.raises(pymysql.OperationalError, match="definition has changed") as raised:
            reader.execute("SELECT * FROM t")
    assert mysql_failure(raised.value).is_transient


def test_a_column_dropped_just_after_the_catalog_named_it_is_tried_again(mariadb, monkeypatch):
    mariadb.execute("CREATE TABLE t (id int PRIMARY KEY, gone int); INSERT t VALUES (1, 2)")
    migrations, fetch = ["ALTER TABLE t DROP gone"], catalog.MysqlCatalog.fetch

    def fetch_then_migrate(self, sql, *arguments):
        rows = fetch(self, sql, *arguments)
        if sql == catalog._COLUMNS and migrations:
            mariadb.execute(f"SET lock_wait_timeout = 10; {migrations.pop()}")
        return rows

    monkeypatch.setattr(catalog.MysqlCatalog, "fetch", fetch_then_migrate)
    sync(write_job(("sql", {"url": mariadb.url, "table": "t"}), [("jsonl", {"path": "t.jsonl"})]))
    assert read_jsonl(Path("t.jsonl")) == [{"id": 1}]

"""A migration that meets a reader is no reason to give up."""

from contextlib import closing

import pymysql
import pytest

from rowmill_sql.mysql.connection import failure


def test_a_table_rebuilt_after_the_snapshot_began_is_worth_another_try(mariadb):
    mariadb.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT t VALUES (1)")
    with closing(mariadb.connect()) as connection, connection.cursor() as reader:
        reader.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        mariadb.execute("ALTER TABLE t MODIFY id bigint")
        with pytest.raises(pymysql.OperationalError, match="definition has changed") as raised:
            reader.execute("SELECT * FROM t")
    assert failure(raised.value).is_transient

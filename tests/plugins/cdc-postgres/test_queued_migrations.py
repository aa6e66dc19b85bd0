"""A migration that waits for a snapshot's locks must not be kept waiting by the job itself."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rowmill import TransientError
from rowmill_cdc_postgres.snapshot import Snapshot
from support.following import eventually
from support.live import sync, write_job

WAITING = "SELECT 1 FROM pg_locks WHERE relation = 'p'::regclass AND NOT granted"
PARTITION = "CREATE TABLE p{0} PARTITION OF p FOR VALUES IN ({0}); INSERT INTO p VALUES ({0})"


@pytest.mark.parametrize("asks_beside", [False, True])
def test_a_migration_that_queues_behind_a_snapshot_gets_its_turn(logical, monkeypatch, asks_beside):
    logical.execute("CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id)")
    logical.execute(PARTITION.format(1))
    source = "postgres_cdc", {"url": logical.url, "table": "p"}
    sync(job := write_job(source, [("jsonl", {"path": "log/"})]))
    logical.execute(PARTITION.format(2))
    read, migrations = Snapshot.read, []

    def read_with_a_migration_waiting(self, *arguments):
        if not migrations:
            statement = "SET lock_timeout = '30s'; ALTER TABLE p ADD n int"
            migrations.append(pool.submit(logical.execute, statement))
            eventually(lambda: logical.execute(WAITING))
            if asks_beside:
                with pytest.raises(TransientError, match="migration waited"):
                    self._server.fetch("SELECT * FROM p")
        return read(self, *arguments)

    monkeypatch.setattr(Snapshot, "read", read_with_a_migration_waiting)
    with ThreadPoolExecutor(1) as pool:
        assert sync(job).total.written >= 1
    assert migrations[0].result() == []

"""Snapshots on replicas and under writes, and servers that shut down or freeze."""

import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import rowmill
from rowmill import JobError, TransientError
from rowmill_cdc_mysql.server import Snapshot
from support import read_jsonl
from support.following import eventually, following
from support.live import jobs_of, sync, write_job
from support.mysql_servers import BINARY_LOG, MySQL, mysql_server
from support.servers import PASSWORD, mariadb_server, required
from support.stalling import frozen, stalled

# With no key, a row that came by both the snapshot and the log shows twice.
TABLES = "CREATE TABLE t (n INT, pad TEXT); CREATE TABLE u (n INT)"
ANONYMOUS = {"loose-gtid-mode": "OFF"}


@pytest.fixture(scope="module")
def running_mysql():
    with required(mysql_server(BINARY_LOG | ANONYMOUS)) as server:
        yield server


@pytest.fixture
def db(running_mysql):
    database = running_mysql.new_database()
    database.execute(TABLES)
    return database


@pytest.fixture(params=["mariadb", "mysql"])
def either(request):
    if request.param == "mysql":
        return request.getfixturevalue("db")
    database = request.getfixturevalue("logging_mariadb")
    database.execute(TABLES)
    return database


def job_on(database, url=None, folder="."):
    source = ("mysql_cdc", {"url": url or database.url, "tables": ["t", "u"]})
    return write_job(source, [("jsonl", {"path": "out/"})], path=f"{folder}/job.yaml", retries=0)


def url_of_reader(database, *more):
    account = f"{database.name}@'127.0.0.1'"
    grants = ", ".join(["SELECT", "REPLICATION SLAVE", "REPLICATION CLIENT", *more])
    database.execute(
        f"CREATE USER {account} IDENTIFIED BY '{PASSWORD}'; GRANT {grants} ON *.* TO {account}"
    )
    return database.url.replace("rowmill:", f"{database.name}:")


def assert_copied(database, path):
    for table in "tu":
        copied = Counter(row["n"] for row in read_jsonl(path.parent / "out" / table))
        assert copied == Counter(n for (n,) in database.execute(f"SELECT n FROM {table}"))


@contextmanager
def writers(database, tables=("tu", "ut", "t")):
    """Commit without a pause. A writer that fails, as by a deadlock, fails the test."""
    stop = threading.Event()

    def write(order):
        with closing(database.connect()) as connection:
            while not stop.is_set():
                connection.begin()
                for table in order:
                    connection.query(f"INSERT INTO {table} (n) VALUES (RAND() * 1e9)")
                connection.commit()

    with ThreadPoolExecutor(len(tables)) as pool:
        running = [pool.submit(write, order) for order in tables]
        try:
            eventually(lambda: database.execute("SELECT 1 FROM t JOIN u LIMIT 1"))
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


def process_of(database):
    return int(Path(database.execute("SELECT @@pid_file")[0][0]).read_text())


def test_snapshots_under_writes_are_exact_with_no_lock(db):
    url = url_of_reader(db)
    paths = [job_on(db, url, f"job{number}") for number in range(3)]
    with writers(db):
        for path in paths:
            sync(path)
    for path in paths:
        sync(path)
        assert_copied(db, path)


@contextmanager
def unfinished_commit(database, seconds):
    """Have a transaction in the log for a while before it shows in its table."""
    database.execute(f"SET GLOBAL binlog_group_commit_sync_delay = {int(seconds * 10**6)}")
    before = database.execute("SHOW BINARY LOGS")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(database.execute, "INSERT INTO t (n) VALUES (1)")
        eventually(lambda: database.execute("SHOW BINARY LOGS") != before)
        yield
    database.execute("SET GLOBAL binlog_group_commit_sync_delay = 0")


@pytest.fixture(params=["anonymous", "GTIDs"])
def identified(request, db):
    """Its transactions have GTIDs or none. The mode changes only step by step."""
    modes = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE"] if request.param == "GTIDs" else []
    for mode in modes:
        db.execute(f"SET GLOBAL gtid_mode = {mode}")
    yield db
    for mode in reversed(modes):
        db.execute(f"SET GLOBAL gtid_mode = {mode}")


def test_a_commit_that_is_logged_and_not_yet_visible_is_not_lost(identified):
    identified.execute("INSERT INTO u VALUES (1)")
    path = job_on(identified)
    with unfinished_commit(identified, 1):
        sync(path)
    sync(path)
    assert_copied(identified, path)


@pytest.fixture
def restless(monkeypatch):
    """No time is spent looking for a moment without commits, as if there were none."""
    monkeypatch.setattr("rowmill_cdc_mysql.server._SEARCH_SECONDS", [0] * 100)


@pytest.mark.parametrize("grants", ["RELOAD, PROCESS", "PROCESS, LOCK TABLES"])
def test_a_server_that_never_rests_is_locked_for_an_instant(db, restless, grants):
    path = job_on(db, url_of_reader(db, grants))
    with writers(db):
        sync(path)
    sync(path)
    assert_copied(db, path)


def test_a_server_that_never_rests_and_cannot_be_locked(db, monkeypatch):
    monkeypatch.setattr("rowmill_cdc_mysql.server._SEARCH_SECONDS", [0])
    with pytest.raises(TransientError, match=r"no moment for a snapshot.*LOCK TABLES"):
        sync(job_on(db, url_of_reader(db)))


def test_an_open_writer_and_a_slow_statement_delay_no_snapshot(db):
    db.execute("INSERT INTO t (n) VALUES (1); INSERT INTO u VALUES (1)")
    path = job_on(db)
    slow = "SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT SL%' AND time > 1"
    with closing(db.connect()) as writer, ThreadPoolExecutor(1) as pool:
        writer.begin()
        writer.query("INSERT INTO t (n) VALUES (2)")
        pool.submit(db.execute, "SELECT SLEEP(60) FROM t")
        [(sleeper,)] = eventually(lambda: db.execute(slow))
        try:
            assert sync(path).total.read == 2
        finally:
            db.execute(f"KILL {sleeper}")
        writer.commit()
    sync(path)
    assert_copied(db, path)


def test_the_wait_for_a_locked_table_has_a_limit(either, monkeypatch):
    monkeypatch.setattr("rowmill_cdc_mysql.server._LOCK_SECONDS", 1)
    with closing(either.connect()) as other:
        other.query("LOCK TABLES t WRITE")
        with pytest.raises(TransientError, match="Lock wait timeout"):
            sync(job_on(either))


def replicate(primary, replica):
    """Return the primary's new database as the replica has it, with its tables."""
    [(file, offset, *_)] = primary.execute("SHOW BINARY LOGS")[-1:]
    name, start = ("SOURCE", "REPLICATION SOURCE") if isinstance(primary, MySQL) else ["MASTER"] * 2
    replica.execute(
        f"CHANGE {start} TO {name}_HOST = '{primary.host}', {name}_PORT = {primary.port},"
        f" {name}_USER = '{primary.user}', {name}_PASSWORD = '{PASSWORD}',"
        f" {name}_SSL = {int(primary.uses_tls)}, {name}_LOG_FILE = '{file}',"
        f" {name}_LOG_POS = {offset}; START REPLICA"
    )


def has_caught_up(primary, replica):
    query = "SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM u)"
    return primary.execute(query) == replica.execute(query)


def test_a_replica_is_followed(either, monkeypatch):
    serve = mysql_server if isinstance(either, MySQL) else mariadb_server
    settings = BINARY_LOG | ANONYMOUS | {"server-id": 2, "log-slave-updates": "ON"}
    with required(serve(settings)) as server:
        server.execute(f"CREATE DATABASE {either.name}; USE {either.name}; {TABLES}")
        replica = type(server)(server.port, either.name)
        replicate(either, replica)
        replica.execute(f"SET GLOBAL {'super_' * isinstance(either, MySQL)}read_only = ON")
        busy, idle, locked = (job_on(replica, folder=name) for name in ("busy", "idle", "locked"))
        with writers(either, ["tu"]):
            eventually(lambda: replica.execute("SELECT 1 FROM u LIMIT 1"))
            sync(busy)
        eventually(lambda: has_caught_up(either, replica))
        time.sleep(2 * isinstance(either, MySQL))  # until its workers look like slow statements
        with monkeypatch.context() as patch:
            patch.delattr(Snapshot, "_under_lock")
            sync(idle)
        with monkeypatch.context() as patch:
            patch.setattr("rowmill_cdc_mysql.locks.MOST_TABLES", 0)
            patch.setattr(Snapshot, "_at_rest", lambda _: None)
            patch.setattr("rowmill_cdc_mysql.server._SEARCH_SECONDS", [0.1])
            sync(locked)
        either.execute("INSERT INTO t (n) VALUES (0)")
        eventually(lambda: has_caught_up(either, replica))
        for path in (busy, idle, locked):
            sync(path)
            assert_copied(either, path)


def test_a_new_replica_that_does_not_log_its_updates_is_refused(logging_mariadb):
    with required(mariadb_server(BINARY_LOG | {"server-id": 2})) as replica:
        replica.execute(TABLES)
        path = job_on(replica, url_of_reader(replica))
        replicate(logging_mariadb, replica)
        with pytest.raises(JobError, match=r"as a replica, is not logged.*log_slave_updates"):
            sync(path)
        replica.execute("STOP REPLICA")
        with pytest.raises(JobError, match="log_slave_updates"):
            sync(job_on(replica))


def test_an_old_mysql_is_refused(db, monkeypatch):
    monkeypatch.setattr("rowmill_cdc_mysql.requirements._OLDEST_MYSQL", (99, 0, 0))
    with pytest.raises(JobError, match=r"wrong sign; upgrade to MySQL 8\.0\.22"):
        sync(job_on(db))


def fill(database):
    """Write more than the sockets and the engine's queues hold."""
    digits = " UNION ".join(f"SELECT {digit} AS d" for digit in range(10))
    database.execute(
        f"INSERT INTO t WITH s AS ({digits}) SELECT a.d + b.d * 10 + c.d * 100 + e.d * 1000,"
        " REPEAT('x', 5000) FROM s a, s b, s c, s e; INSERT INTO u VALUES (1)"
    )


def test_stalled_outputs_outlast_the_servers_timeouts(either):
    names = ["net_write_timeout", "wait_timeout"]
    if not isinstance(either, MySQL):
        names += ["idle_transaction_timeout", "idle_readonly_transaction_timeout"]
    sync(by_log := job_on(either, folder="log"))
    fill(either)
    either.execute("SET " + ", ".join(f"GLOBAL {name} = 1" for name in names))
    try:
        with stalled(by_log) as log, stalled(job_on(either, folder="snapshot")) as snapshot:
            time.sleep(2.2)
    finally:
        either.execute("SET " + ", ".join(f"GLOBAL {name} = DEFAULT" for name in names))
    assert log.result().total.written == snapshot.result().total.written == 10001


def test_stalled_outputs_let_the_server_shut_down():
    with required(mariadb_server(BINARY_LOG)) as own:
        own.execute(TABLES)
        sync(by_log := job_on(own, folder="log"))
        fill(own)
        [(pid_file,)] = own.execute("SELECT @@pid_file")
        with stalled(by_log) as log, stalled(job_on(own, folder="snapshot")) as snapshot:
            os.kill(process_of(own), signal.SIGTERM)
            eventually(lambda: not Path(pid_file).exists())
        assert isinstance(log.exception(), TransientError)
        assert isinstance(snapshot.exception(), TransientError)


def test_a_follower_notices_a_frozen_server_and_goes_on_after_it(logging_mariadb):
    db, events = logging_mariadb, []
    db.execute(f"{TABLES}; INSERT INTO u VALUES (1)")
    sync(path := job_on(db, f"{db.url}?connect_timeout=1"))
    with following(jobs_of(path), on_event=events.append):
        eventually(lambda: any(isinstance(each, rowmill.events.Committed) for each in events))
        with frozen(process_of(db)):
            eventually(lambda: any(isinstance(each, rowmill.events.Retrying) for each in events))
        db.execute("INSERT INTO t (n) VALUES (1)")
        eventually(lambda: Path("out/t").exists() and read_jsonl(Path("out/t")))
    assert_copied(db, path)

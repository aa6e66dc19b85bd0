"""Follow PostgreSQL's changes into Redis."""

import json
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import customers
from benchmarks.bench_redis import COLUMNS
from benchmarks.harness import PROGRAMS, BenchmarkError, Way, rowmill_job
from support import ROWMILL
from support.redis_servers import redis_server, wait_until
from support.servers import find_program

SLOT = "bench"
# Of ten changes, five insert a row, four update one and one deletes one.
BACKLOG = """
DO $$ BEGIN FOR n IN 0..{rows} / 5 - 1 LOOP
    INSERT INTO customers SELECT id + {rows}, name, email, phone, address, age, balance, active,
        updated_at FROM customers WHERE id BETWEEN 5 * n + 1 AND 5 * n + 5;
    UPDATE customers SET age = age + 1 WHERE id BETWEEN 5 * n + 1 AND 5 * n + 4;
    DELETE FROM customers WHERE id = 5 * n + 5;
    COMMIT;
END LOOP; END $$"""
RATE = 1000


def run(bench):
    drain(bench)
    latency(bench)
    large_transaction(bench)


class Start:
    """A loaded table, to which the slot and Redis can be set back."""

    def __init__(self, database, server, folder):
        self.database, self.server, self.folder = database, server, folder
        options = {"url": database.url, "table": "customers", "slot": SLOT}
        self.job = {
            "directory": str(folder),  # or each run's own folder would make it another job
            "source": {"uses": "postgres_cdc", "with": options},
            "output": [{"uses": "redis", "with": {"url": server.url}}],
        }
        (folder / "job.yaml").write_text(json.dumps(self.job))
        subprocess.run([ROWMILL, "run", "job.yaml"], cwd=folder, check=True, capture_output=True)

    def keep(self):
        self.database.execute(f"SELECT pg_copy_logical_replication_slot('{SLOT}', 'kept')")
        keys = self.server.client.keys("*")
        self._dumps = dict(zip(keys, self._each("DUMP", zip(keys)), strict=True))

    def restore(self):
        wait_until(lambda: not self.database.execute("SELECT 1 FROM pg_stat_replication"))
        self.database.execute(f"SELECT pg_drop_replication_slot('{SLOT}')")
        self.database.execute(f"SELECT pg_copy_logical_replication_slot('kept', '{SLOT}')")
        self.server.client.flushall()
        # The job would otherwise notice that Redis went back, and load everything again.
        shutil.rmtree(self.folder / ".rowmill", ignore_errors=True)
        self._each("RESTORE", ((key, 0, dump) for key, dump in self._dumps.items()))

    def _each(self, command, arguments):
        pipeline = self.server.client.pipeline(transaction=False)
        for each in arguments:
            pipeline.execute_command(command, *each, NEVER_DECODE=True)
        return pipeline.execute()

    def differences(self, _folder):
        """Count the rows whose key, email or age differs between the table and Redis."""
        client, rows = self.server.client, self.database.execute("SELECT count(*) FROM customers")
        wrong, page = abs(client.dbsize() - len(client.keys("rowmill:*")) - rows[0][0]), []
        for row in customers.stored_rows(self.database, "id, email, age::text"):
            page.append(row)
            if len(page) == 5000:
                wrong, page = wrong + self._wrong(page), []
        return wrong + self._wrong(page)

    def _wrong(self, rows):
        found = self._each("HMGET", ((f"customers:id:{row[0]}", "email", "age") for row in rows))
        return sum(f != [v.encode() for v in row[1:]] for f, row in zip(found, rows, strict=True))


@contextmanager
def started(rows):
    with (
        customers.in_postgres(rows, {"wal_level": "logical"}) as database,
        redis_server() as server,
        TemporaryDirectory(prefix="rowmill-bench-") as scratch,
    ):
        yield Start(database, server, Path(scratch))


def drain(bench):
    rows = 5 * bench.rows(100_000)
    with started(rows) as start:
        start.keep()
        url, changes = start.database.url, 2 * rows
        start.database.execute(BACKLOG.format(rows=rows))
        [(end,)] = start.database.execute("SELECT pg_current_wal_lsn()")
        script = [sys.executable, PROGRAMS / "change_loop.py", url, start.server.url, COLUMNS]
        program = find_program("pg_recvlogical", "postgresql")
        receive = [program, "-d", url, "-S", SLOT, "--start", "-E", end, "-f", "/dev/null", "-F0"]
        receive += ["-o", "proto_version=1", "-o", f"publication_names={SLOT}"]
        check, prepare = start.differences, start.restore
        ours, loop, floor = bench.measure(
            rowmill_job(start.job, check, prepare=prepare),
            Way("decoding loop with redis-py", [*script, SLOT, changes], check, prepare=prepare),
            Way("floor: pg_recvlogical, to nowhere", receive, None, prepare=prepare),
            expected=0,
        )
    bench.at_least("times as fast as the loop", loop.seconds / ours.seconds, 2)
    bench.show("thousand changes a second", changes / ours.seconds / 1000)
    bench.show("the same for pg_recvlogical", changes / floor.seconds / 1000)


def latency(bench):
    changes = bench.rows(20 * RATE)
    with started(changes) as start:
        start.server.client.config_set("notify-keyspace-events", "Eh")
        listener = start.server.client.pubsub(ignore_subscribe_messages=True)
        listener.subscribe("__keyevent@0__:hset")
        command = [ROWMILL, "run", "--follow", "job.yaml"]
        with subprocess.Popen(command, cwd=start.folder, stderr=subprocess.DEVNULL) as follower:
            try:
                wait_until(lambda: start.database.execute("SELECT 1 FROM pg_stat_replication"))
                sent = {}
                writer = threading.Thread(target=_update, args=[start.database, changes, sent])
                writer.start()
                delays = list(_delays(listener, sent, changes))
                writer.join()
            finally:
                follower.terminate()
        if start.differences(None):
            raise BenchmarkError("Redis differs from the table after the updates")
    bench.show("median ms from commit to Redis", statistics.median(delays))
    bench.show("99th percentile", statistics.quantiles(delays, n=100)[-1])


def _update(database, changes, sent):
    with closing(database.connect()) as connection, connection.cursor() as cursor:
        first = time.monotonic()
        for number in range(1, changes + 1):
            time.sleep(max(first + number / RATE - time.monotonic(), 0))
            sent[b"customers:id:%d" % number] = time.monotonic()
            cursor.execute("UPDATE customers SET age = age + 1 WHERE id = %s", [number])


def _delays(listener, sent, changes):
    deadline = time.monotonic() + 60 + changes / RATE
    while changes:
        if time.monotonic() > deadline:
            raise BenchmarkError(f"{changes} updates did not arrive")
        if (event := listener.get_message(timeout=1)) and event["data"] in sent:
            changes -= 1
            yield 1000 * (time.monotonic() - sent[event["data"]])


def large_transaction(bench):
    rows = bench.rows(5_000_000)
    with started(1) as start:
        start.database.execute(f"""
            INSERT INTO customers SELECT n, name, n || email, phone, address, n % 90, balance,
                active, updated_at FROM customers, generate_series(2, {rows + 1}) n""")
        way = rowmill_job(start.job, start.differences, f"rowmill, {rows:,} rows in one commit")
        runs, bench.runs = bench.runs, 1  # a second would find nothing to do
        [cost] = bench.measure(way, expected=0)
        bench.runs = runs
    bench.at_most("peak MB", cost.megabytes, 400)

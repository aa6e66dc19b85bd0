"""Logins, TLS, clusters, full servers and lost connections."""

import re
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from redis.crc import key_slot

import rowmill
from rowmill import JobError, RunError
from rowmill_redis.connection import ErrorReply
from support.memory import Batches
from support.redis_jobs import FORMS, USERS, changes, delete, insert, template, user, users, write
from support.redis_servers import Redis, redis_cluster, redis_server, wait_until
from support.servers import PASSWORD, free_port, required


class Interrupted(Batches):
    """Calls a function once planning is over and the first batch is in Redis."""

    def __init__(self, batches, is_written, interruption):
        def paced():
            yield batches[0]
            wait_until(is_written)
            interruption()
            yield from batches[1:]

        super().__init__(batches)
        vars(self)["paced"] = paced

    def open(self, context):
        reader = super().open(context)
        reader.read = lambda _: self.paced()
        return reader


def test_passwords_and_acl_users():
    with required(redis_server()) as server:
        grants = ["~users:*", "+@read", "+@write", "+@transaction", "+@connection"]
        run = server.client.execute_command
        run("ACL", "SETUSER", "mill", "on", ">p@ss word", *grants)
        server.client.config_set("requirepass", PASSWORD)
        write(server, users(1), password=PASSWORD)
        write(server, users(2), user="mill", password="p@ss word")
        url = server.url.replace("://", "://mill:p%40ss%20word@")
        write(server, users(3), url=url)
        assert server.client.dbsize() == 3
        for login in ({}, {"password": "not-the-right-one"}):
            with pytest.raises(RunError, match="refused the login") as caught:
                write(server, users(1), **login)
            assert "not-the-right-one" not in str(caught.value)
        with pytest.raises(RunError, match="widen the user's ACL") as caught:
            write(server, users(1), url=url, key=template("{name}"), on_error="reject")
        assert "Kim" not in str(caught.value)
        run("ACL", "SETUSER", "mill", "-multi")
        with pytest.raises(JobError, match="transactions"):
            write(server, users(1), url=url)


def test_tls_checks_the_server_and_shows_a_client_certificate():
    with TemporaryDirectory() as folder:
        cert, key, locked = (Path(folder, name) for name in ("cert", "key", "locked"))
        make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        make += f" -addext subjectAltName=IP:127.0.0.1 -out {cert} -keyout {key}"
        for command in (make, f"pkey -in {key} -aes256 -passout pass:{PASSWORD} -out {locked}"):
            subprocess.run(["openssl", *command.split()], check=True, capture_output=True)
        Path(folder).chmod(0o755)
        key.chmod(0o644)
        port = free_port()
        files = {"tls-cert-file": cert, "tls-key-file": key, "tls-ca-cert-file": cert}
        with required(redis_server({"tls-port": port, **files})) as server:
            url = f"rediss://127.0.0.1:{port}"
            client = {"cert": cert, "cert_key": locked, "cert_key_password": PASSWORD}
            for _ in range(2):
                assert (
                    write(server, users(20_000), url=url, cacert=cert, **client).written == 20_000
                )
            assert server.client.dbsize() == 20_000
            with pytest.raises(RunError, match="certificate verify failed"):
                write(server, users(1), url=url, **client)
            with pytest.raises(RunError, match="mismatch"):
                write(server, users(1), url=f"rediss://localhost:{port}", cacert=cert, **client)
            with pytest.raises(RunError, match="cannot reach"):
                write(server, users(1), url=url, cacert=cert)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("expire", [0, 100])
def test_a_server_out_of_memory_fails_the_run_with_a_true_count(form, expire):
    with required(redis_server({"maxmemory": "3mb"})) as server:
        rows = [user(number, "x" * 1000) for number in range(4000)]
        batches = [form(USERS, rows[start : start + 500]) for start in range(0, 4000, 500)]
        with pytest.raises(RunError, match="out of memory") as caught:
            write(server, *batches, expire=expire, on_error="reject")
        assert server.client.dbsize() > 0
        assert f"wrote {server.client.dbsize():,} rows." in str(caught.value)
        server.client.config_set("maxmemory", 1)
        with pytest.raises(RunError, match="wrote 0 rows"):
            write(server, users(5))
        assert server.value("users:id:1")["name"] == "x" * 1000


def test_a_transaction_that_memory_ran_out_for_names_that_cause():
    reply = "EXECABORT Transaction discarded because of: OOM command not allowed when used memory"
    assert ErrorReply(reply).code == "OOM"


def test_evictions_are_reported():
    with required(redis_server({"maxmemory": "2mb", "maxmemory-policy": "allkeys-lru"})) as server:
        report = write(server, FORMS[0](USERS, [user(n, "x" * 1000) for n in range(3000)]))
        assert re.search(r"Redis evicted [\d,]+ keys", str(report))


@contextmanager
def flaky(server, limits):
    """Forward to a server, and cut each connection that has sent more than the next limit."""
    listener, limits = socket.create_server(("127.0.0.1", 0)), list(limits)

    def forward(source, target, limited):
        sent = 0
        with suppress(OSError):
            while data := source.recv(4096):
                sent += len(data)
                if limited and limits and sent > limits[0]:
                    del limits[0]
                    break
                target.sendall(data)
        for each in (source, target):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                near, far = (
                    listener.accept()[0],
                    socket.create_connection((server.host, server.port)),
                )
                for ends in ((near, far, True), (far, near, False)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield Redis(listener.getsockname()[1])
        listener.shutdown(socket.SHUT_RDWR)
    assert not limits


def test_lost_connections_lose_and_reorder_nothing(redis):
    events = [insert(user(number % 50, age=number)) for number in range(3000)]
    with flaky(redis, [50_000, 3000, 70_000]) as proxy:
        assert write(proxy, changes(*events)).written == 3000
    ages = {key: row["age"] for key, row in redis.contents().items()}
    assert ages == {f"users:id:{number % 50}": str(number) for number in range(2950, 3000)}


def test_a_stream_gets_every_entry_and_says_how_many_may_be_doubled(redis):
    with flaky(redis, [100_000]) as proxy:
        report = write(proxy, users(3000), data_type="stream", key=template("log"))
    ids = [int(entry["id"]) for entry in redis.value("log")]
    assert list(dict.fromkeys(ids)) == list(range(3000))
    doubtful = report.jobs[0].activities[-1].counts["entries sent again, and so perhaps doubled"]
    assert len(ids) - 3000 <= doubtful <= 3000


def test_an_idle_connection_that_was_closed_doubles_nothing(redis):
    def close_connections():
        redis.client.client_kill_filter(_type="normal", skipme=True)

    source = Interrupted([users(10), users(10)], redis.client.dbsize, close_connections)
    options = {"url": redis.url, "data_type": "stream", "key": template("log")}
    rowmill.read(source).run(rowmill.destination("redis", **options))
    assert redis.client.xlen("log") == 20


def test_a_server_that_restarts_is_waited_for_and_one_that_stays_away_fails_the_run():
    batches, port = [changes(insert(user(1))), changes(insert(user(2)))], free_port()
    output = rowmill.destination("redis", url=Redis(port).url)
    with ExitStack() as stack:
        server = stack.enter_context(required(redis_server({"port": port})))
        restart = threading.Timer(0.2, lambda: stack.enter_context(redis_server({"port": port})))
        source = Interrupted(
            batches, server.client.dbsize, lambda: (stack.close(), restart.start())
        )
        with pytest.raises(RunError, match="restarted during the run"):
            rowmill.read(source).run(output)
        restart.join()
        assert list(server.contents()) == ["users:id:2"]

        output = rowmill.destination("redis", url=server.url, retry_seconds=0.1)
        source = Interrupted(batches, lambda: server.client.dbsize() == 2, stack.close)
        with pytest.raises(RunError, match=r"unavailable for 0\.1 s.* wrote 1 row"):
            rowmill.read(source).run(output)
        with pytest.raises(RunError, match="cannot reach Redis"):
            write(server, users(1))


def test_ctrl_c_ends_the_retries():
    earlier = set(threading.enumerate())

    def interrupted():
        yield changes(insert(user(1)))
        wait_until(server.client.dbsize)
        stack.close()
        yield changes(insert(user(2)))
        time.sleep(0.2)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        server = stack.enter_context(required(redis_server()))
        source = Interrupted([changes(insert(user(1)))], None, None)
        vars(source)["paced"] = interrupted
        output = rowmill.destination("redis", url=server.url, retry_seconds=90)
        with pytest.raises(KeyboardInterrupt):
            rowmill.read(source).run(output)
    wait_until(lambda: earlier.issuperset(threading.enumerate()))


@pytest.fixture(scope="module")
def running_cluster():
    with required(redis_cluster()) as nodes:
        yield nodes


@pytest.fixture
def cluster(running_cluster):
    for node in running_cluster:
        node.client.flushall()
    return running_cluster


@pytest.mark.parametrize("form", FORMS)
def test_a_cluster_is_written_and_read_through_any_node(cluster, form):
    for age in (1, None):
        write(cluster[0], form(USERS, [user(number, age=age) for number in range(300)]))
    assert all(node.client.dbsize() for node in cluster)
    found = {key: row for node in cluster for key, row in node.contents().items()}
    assert found == {f"users:id:{n}": {"id": str(n), "name": "Kim"} for n in range(300)}
    keys = rowmill.resource([{"key": key} for key in found], name="keys")
    keys.add_step("redis.lookup", url=cluster[1].url, cmd="HGETALL", args=["key"], field="row")
    assert {row["key"]: row["row"] for row in keys} == found


@pytest.mark.parametrize(("tag", "redirection"), [("a", "ASK"), ("b", "MOVED")])
def test_changes_follow_a_slot_that_moves_during_the_run(cluster, tag, redirection):
    slot = key_slot(tag.encode())
    old, new = cluster[slot * 3 // 16384], cluster[slot * 3 // 16384 - 1]
    old_id, new_id = (node.client.execute_command("CLUSTER", "MYID") for node in (old, new))

    def migrate(*numbers):
        keys = [f"{{{tag}}}{number}" for number in numbers]
        old.client.migrate(new.host, new.port, keys, 0, 5000)

    def finish():
        migrate(0, 1, 2, 3)
        for node in (new, old):
            node.client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", new_id)

    def move():
        new.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", old_id)
        old.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", new_id)
        migrate(0) if redirection == "ASK" else finish()

    first = changes(*(insert(user(number)) for number in range(3)))
    later = [insert(user(number, age=age)) for age in range(5) for number in range(4)]
    second = changes(delete(user(1)), *later, delete(user(2)))
    source = Interrupted([first, second], lambda: old.client.dbsize() == 3, move)
    key = template("{{" + tag + "}}{id}")
    rowmill.read(source).run(rowmill.destination("redis", url=old.url, key=key))
    assert f"errorstat_{redirection}" in old.client.info("errorstats")
    if redirection == "ASK":
        finish()
    ages = {key[3:]: row["age"] for key, row in new.contents().items()}
    assert ages == {"0": "4", "1": "4", "3": "4"}


def test_writes_follow_a_replica_that_takes_over_from_a_lost_primary():
    settings = {"cluster-enabled": "yes", "repl-diskless-sync-delay": 0}
    bus = free_port()
    with ExitStack() as lost, required(redis_server(settings | {"cluster-port": bus})) as replica:
        [primary] = lost.enter_context(redis_cluster(nodes=1))
        primary.client.config_set("repl-ping-replica-period", 1)  # a replica is listed once pinged
        run, name = (
            replica.client.execute_command,
            primary.client.execute_command("CLUSTER", "MYID"),
        )
        primary.client.execute_command("CLUSTER", "MEET", replica.host, replica.port, bus)
        wait_until(lambda: name in run("CLUSTER", "NODES"))
        run("CLUSTER", "REPLICATE", name)
        wait_until(lambda: replica.client.info().get("master_link_status") == "up")
        wait_until(lambda: len(primary.client.execute_command("CLUSTER", "SLOTS")[0]) == 4)

        def fail_over():
            lost.close()
            run("CLUSTER", "FAILOVER", "TAKEOVER")

        batches = [changes(insert(user(1))), changes(insert(user(2)))]
        source = Interrupted(batches, replica.client.dbsize, fail_over)
        output = rowmill.destination("redis", url=primary.url, retry_seconds=10)
        rowmill.read(source).run(output)
        assert set(replica.contents()) == {"users:id:1", "users:id:2"}

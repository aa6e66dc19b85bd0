"""A run that says "written" has written, whatever Redis loses meanwhile."""

import socket
import sqlite3
import threading
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

import rowmill
from rowmill import RunError
from rowmill.engine.reporting.events import Committed
from rowmill.follow.follower import Follower
from rowmill.host import run
from support import rowmill_cli
from support.live import jobs_of, write_job
from support.memory import as_columns
from support.redis_follower import Log, follow, job, load, snapshot
from support.redis_jobs import USERS, changes, delete, insert, template, user, users
from support.redis_servers import Redis, redis_cluster, redis_server, wait_until
from support.servers import free_port, required

FIRST, SECOND = (as_columns(USERS, [user(n) for n in range(at, at + 60)]) for at in (0, 60))
KINDS = [
    {"resumes": False, "yields_changes": False},
    {"resumes": True, "yields_changes": False},
    {"resumes": True, "yields_changes": True},
]


def once(condition, action):
    calls = []

    def call():
        if not calls:
            calls.append(wait_until(condition))
            action()

    return call


def rows_in(*nodes):
    return sum(len(node.client.keys("users:*")) for node in nodes)


@pytest.fixture
def restartable():
    """A server, and a function that kills it and starts it with only the given keys."""
    port = free_port()
    with ExitStack() as stack:
        server = stack.enter_context(required(redis_server({"port": port})))

        def restart(kept=None):
            stack.close()
            with redis_server() as spare:  # so that no client sees it half filled
                for key, value in (kept or {}).items():
                    spare.client.restore(key, 0, value)
                spare.client.save()
                stack.enter_context(
                    redis_server({"port": port, "dir": spare.client.config_get("dir")["dir"]})
                )

        yield server, restart


def dump(server):
    return {key: server.client.dump(key) for key in server.client.keys("*")}


@pytest.mark.parametrize("kind", KINDS)
def test_a_restart_during_a_first_load_is_made_good(restartable, kind):
    server, restart = restartable
    source = Log([FIRST, once(lambda: rows_in(server) == 60, restart), SECOND], **kind)
    assert run([job(server, source)]).written == rows_in(server) == 120


@pytest.mark.parametrize("may_ask", ["+info", "-info"])
def test_a_restart_from_an_older_snapshot_is_noticed(restartable, may_ask):
    server, restart = restartable
    older = as_columns(USERS, [user(n, "old") for n in range(60)])
    run([job(server, Log([older], **KINDS[0]))])
    kept = dump(server)
    server.client.execute_command("ACL", "SETUSER", "default", may_ask)
    fault = once(lambda: server.value("users:id:59")["name"] == "Kim", lambda: restart(kept))
    run([job(server, Log([FIRST, fault, SECOND], **KINDS[0]))])
    assert {row["name"] for row in server.contents().values()} == {"Kim"}


def test_a_restart_that_lost_nothing_forces_no_reload(restartable):
    server, restart = restartable
    load(server, FIRST)
    restart(dump(server))
    fault = once(lambda: rows_in(server) == 61, lambda: restart(dump(server)))
    then = [changes(insert(user(70))), fault, changes(delete(user(0)))]
    assert load(server, FIRST, then=then).written == 2
    assert (server.value("users:id:0"), rows_in(server)) == (None, 60)


@pytest.mark.parametrize("options", [{}, {"expire": 1000}])
def test_a_server_that_is_emptied_during_a_full_load_is_filled_again(redis, options):
    fault = once(lambda: rows_in(redis) == 60, redis.client.flushall)
    run([job(redis, Log([FIRST, fault, SECOND], **KINDS[0]), **options)])
    assert redis.client.dbsize() == 120


def test_a_change_written_to_an_emptied_server_does_not_outlive_the_reload(redis):
    load(redis, FIRST)
    load(redis, SECOND, then=[once(lambda: True, redis.client.flushall), users(1)])
    assert redis.contents().keys() == {f"users:id:{n}" for n in range(60, 120)}


@pytest.fixture(scope="module")
def running_cluster():
    with required(redis_cluster()) as nodes:
        yield nodes


@pytest.fixture
def shards(running_cluster):
    """The nodes of an empty cluster, of which the last does not hold the checkpoints."""
    for node in running_cluster:
        node.client.flushall()
    slot = running_cluster[0].client.execute_command("CLUSTER", "KEYSLOT", "rowmill:checkpoints")
    return sorted(running_cluster, key=lambda node: node is not running_cluster[slot * 3 // 16384])


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_shard_that_is_emptied_during_a_load_is_filled_again(shards, kind):
    fault = once(lambda: rows_in(*shards) == 60, shards[-1].client.flushall)
    run([job(shards[0], Log([FIRST, fault, SECOND], **kind))])
    assert rows_in(*shards) == 120


@pytest.mark.parametrize("when", ["between runs", "in a round", "rolled back"])
def test_a_lost_shard_leads_to_a_reload(shards, when):
    lost = shards[-1]
    load(shards[0], FIRST)
    kept = dump(lost)
    assert follow(shards[0], SECOND).written == 60
    fault = once(lambda: True, lost.client.flushall)
    if when != "in a round":
        fault()
    for key, value in kept.items() if when == "rolled back" else ():
        lost.client.restore(key, 0, value)
    assert load(shards[0], FIRST, SECOND, then=[fault, users(1)]).written == 120
    assert rows_in(*shards) == 120
    assert follow(shards[0], users(1)).written == 1


@contextmanager
def answering(server, command, reply):
    """A proxy that answers one command itself."""

    def forward(source, target, watches):
        with suppress(OSError), source:
            while data := source.recv(65536):
                if watches and (asked := data.count(b"\r\n%b\r\n" % command)):
                    source.sendall(reply * asked)
                else:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                near = listener.accept()[0]
                far = socket.create_connection((server.host, server.port))
                for ends in ((near, far, True), (far, near, False)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield Redis(listener.getsockname()[1])
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("command", [b"TYPE", b"DEL"])
@pytest.mark.parametrize(
    "error",
    ["no upstream host", "ERR upstream failure", "OOM", "READONLY", "LOADING", "CLUSTERDOWN"],
)
def test_an_error_of_the_server_fails_the_round_and_the_delete_comes_again(redis, command, error):
    load(redis, users(2))
    gone = changes(delete(user(1)))
    with answering(redis, command, f"-{error}\r\n".encode()) as proxy, pytest.raises(RunError):
        follow(proxy, gone, on_error="reject", retry_seconds=0)
    assert rows_in(redis) == 2
    follow(redis, gone)
    assert list(redis.contents()) == ["users:id:0"]


def test_check_names_an_evicting_policy_and_a_follower_stops_for_it():
    with required(redis_server({"maxmemory": "2mb", "maxmemory-policy": "allkeys-lru"})) as server:
        source = ("jsonl", {"path": "t.jsonl"})
        path = write_job(source, [("redis", {"url": server.url, "key": template("{id}")})])
        path.with_name("t.jsonl").write_text('{"id": 1}')
        assert "maxmemory-policy allkeys-lru" in rowmill_cli("check", path).stdout
        rows = snapshot(USERS, *(user(n, "x" * 1000) for n in range(3000)))
        with pytest.raises(RunError, match=r"evicted.*raise its maxmemory"):
            rowmill.Follower([job(server, Log([rows]))]).run(threading.Event())
        assert not server.client.exists("rowmill:checkpoints")


def test_an_idle_follower_fills_an_emptied_server_again(redis):
    with closing(sqlite3.connect("shop.sqlite")) as shop:
        shop.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
    source = "sql", {"url": "sqlite:///shop.sqlite", "table": "t", "incremental": {"cursor": "id"}}
    jobs = jobs_of(write_job(source, [("redis", {"url": redis.url})]))
    events, stop = [], threading.Event()
    follower = Follower(jobs, poll_seconds=0.02, on_event=events.append)
    thread = threading.Thread(target=follower.run, args=[stop])
    thread.start()
    try:
        wait_until(lambda: sum(isinstance(each, Committed) for each in events[:]) > 3)
        redis.client.flushall()
        wait_until(lambda: redis.client.exists("t:id:1"))
    finally:
        stop.set()
        thread.join()
    assert redis.contents() == {"t:id:1": {"id": "1"}}

"""What `config.yaml` and `jobs/` select, and what they are refused for."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rowmill import JobError, RunError
from rowmill.host import saved_rejects
from rowmill_ops.tracing import trace_jobs
from support import parse_jsonl, rowmill_cli, shared_data
from support.rdi import (
    UNUSED_DATABASE,
    connection,
    jmespath,
    job,
    load,
    run_folder,
    sql,
    step,
    write_folder,
)
from support.redis_servers import redis_server
from support.servers import required


@pytest.fixture
def shop(postgres):
    postgres.execute(
        "CREATE TABLE people (id int PRIMARY KEY, email text);"
        "INSERT INTO people VALUES (1, 'kim@example.test');"
        'CREATE TABLE "Seats" (hall text, seat int, PRIMARY KEY (hall, seat));'
        """INSERT INTO "Seats" VALUES ('N', 4);"""
        "CREATE SCHEMA other; CREATE TABLE other.notes (n int, note text, draft text);"
        "INSERT INTO other.notes VALUES (7, 'hi', 'unsent');"
        "CREATE SCHEMA third; CREATE TABLE third.tags (id int PRIMARY KEY);"
        "INSERT INTO third.tags VALUES (9)"
    )
    return postgres


def marked(table, name, **source):
    return job(table, step("add_field", field="job", **sql(f"'{name}'")), **source)


@pytest.mark.parametrize(
    ("jobs", "people", "seats"),
    [
        ({}, None, None),
        ({"a": marked("SEATS", "a")}, None, "a"),
        ({"a": marked("*", "a"), "b": marked("people", "b", schema="PUBLIC")}, "b", "a"),
        ({"a": marked("*", "a", schema="other")}, None, None),
        ({"a": marked(["regex:p.*e", "seats"], "a", server_name="main")}, "a", "a"),
    ],
)
def test_each_table_gets_its_job(shop, redis, jobs, people, seats):
    run_folder(write_folder(redis, jobs, shop))
    chosen = {key: row.get("job") for key, row in redis.contents().items()}
    assert chosen == {"people:id:1": people, "Seats:hall:N:seat:4": seats}


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ({"a": job("peple")}, "did you mean 'people'"),
        ({"a": job("seats", case_insensitive=False)}, "takes no table"),
        ({"a": job("people", db="elsewhere")}, "takes no table"),
        ({"a": job("people"), "b": job("regex:peo.*")}, "a and b both take"),
        ({"a": job("people", step("remove_field", field="emial"))}, "did you mean 'email'"),
        ({"a": job("*", step("remove_field", field="Email"))}, "spelt"),
        ({"a": job("people", step("remove_field", field="id"))}, "no primary key"),
    ],
)
def test_planning_refuses(shop, redis, jobs, message):
    with pytest.raises(JobError, match=message):
        run_folder(write_folder(redis, jobs, shop))
    assert redis.contents() == {}


def test_absent_fields_are_passed_over(shop, redis):
    steps = [
        step("remove_field", fields=[{"field": "email"}, {"field": "phone"}]),
        step("rename_field", from_field="nick", to_field="name"),
        step("filter", **jmespath("nick == null"), cache={"enabled": True}),
        step("add_field", field="n", **sql("coalesce(nick, '${X}')")),
    ]
    output = {"mapping": ["email", "nick", {"n": "name"}]}
    run_folder(write_folder(redis, {"all": job("*", *steps, output=output)}, shop))
    assert list(redis.contents().values()) == [{"name": "${X}"}] * 2


def test_rowmills_own_steps_can_be_used(shop, redis):
    run_folder(
        write_folder(redis, {"a": job("people", step("hash", fields=["id", "email"]))}, shop)
    )
    [key] = redis.client.keys("people:*")
    assert key.decode() == f"people:id:{redis.value(key)['id']}"
    assert all(re.fullmatch("[0-9a-f]{64}", value) for value in redis.value(key).values())


def test_tables_columns_keys_and_several_sources(shop, redis):
    tables = {"other.Notes": {"columns": ["N", "note"], "keys": ["n"]}}
    sources = {
        "one": {"connection": connection(shop), "tables": tables},
        "two": {"connection": connection(shop), "schemas": ["public", "third"]},
        "off": {"connection": {"type": "oracle"}, "active": False},
    }
    old = {"source": {"table": "tags", "server_name": "two"}, "key": sql("'tag:' || id")}
    report = run_folder(write_folder(redis, {"tags": old}, sources=sources))
    assert [each.name for each in report.jobs] == ["one", "two"]
    assert sorted(redis.contents()) == ["Seats:hall:N:seat:4", "notes:n:7", "people:id:1", "tag:9"]
    assert redis.value("notes:n:7") == {"n": "7", "note": "hi"}


@pytest.mark.parametrize(("handling", "saved"), [("dlq", 1), ("ignore", 0)])
def test_error_handling(shop, redis, handling, saved):
    failing = job("people", step("add_field", field="x", **jmespath("upper(id)")))
    processors = {"error_handling": handling, "read_batch_size": "${UNSET}", "dedup": True}
    folder = write_folder(redis, {"shout": failing}, shop, processors=processors)
    report = run_folder(folder)
    assert (report.written, report.rejected) == (1, 1)
    assert [record["key"] for record in saved_rejects(load(folder)[0])] == [{"id": 1}] * saved
    listed = rowmill_cli("rejected", "--dir", folder, "--job", "shout", "--json").stdout
    assert [record["job"] for record in parse_jsonl(listed)] == ["shout"] * saved


def test_secrets_reach_the_servers_and_no_message(shop, monkeypatch):
    password = "p@ss/w:rd?#${X}%41"
    monkeypatch.setenv("TARGET_DB_PASSWORD", password)
    monkeypatch.setenv("TARGET_DB_CACERT", "")
    with required(redis_server({"requirepass": password})) as server:
        target = {"host": server.host, "port": server.port, "password": "${TARGET_DB_PASSWORD}"}
        targets = {"target": {"connection": target | {"cacert": "${TARGET_DB_CACERT}"}}}
        assert run_folder(write_folder(None, {}, shop, targets=targets)).written == 2
        monkeypatch.setenv("TARGET_DB_PASSWORD", "wrong/secret")
        wrong = {"connection": connection(shop) | {"password": "wrong/secret"}}
        for source in ({}, wrong):
            folder = write_folder(None, {}, shop, source, targets=targets)
            with pytest.raises(RunError, match="password") as caught:
                run_folder(folder)
            assert "secret" not in f"{caught.value} {load(folder)}".replace("secrets", "")


def advanced(name, value):
    return {"source": {"advanced": {"source": {"max.batch.size": 9, name: value}}}}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"source": {"connection": UNUSED_DATABASE | {"type": "oracle"}}}, "oracle"),
        ({"source": {"connection": UNUSED_DATABASE | {"password": "${NOPE}"}}}, "NOPE"),
        ({"source": {"type": "external"}}, "external"),
        ({"source": {"tabels": {}}}, "tabels"),
        (advanced("column.exclude.list", "public.people.email"), "column.exclude.list"),
        (advanced("snapshot.mode", "never"), "snapshot.mode"),
        (advanced("binary.handling.mode", "octal"), "binary.handling.mode"),
        ({"processors": {"wait_enabled": True}}, "wait_enabled"),
        ({"processors": {"error_handling": "retry"}}, "error_handling"),
        ({"secret-providers": {"a": {"type": "vault"}}}, "secret-providers"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named_with_its_line(settings, named):
    folder = write_folder(None, {}, **settings)
    with pytest.raises(JobError, match=named) as caught:
        load(folder)
    line = int(re.match(r"rdi/config.yaml:(\d+): ", str(caught.value))[1])
    lines = (folder / "config.yaml").read_text().splitlines()
    assert named in "".join(lines[line - 1 : line + 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source:\n  redis: {key_pattern: 'a:*'}", ":1: .*write-behind"),
        ("source: {table: t}\noutput:\n- uses: relational.write", ":3: .*relational.write"),
        ("source: {table: t}\ntransfrom: []", ":2: .*did you mean 'transform'"),
        ("source: {table: t, server_name: other}", ":1: 'server_name'"),
        ("source: {table: 'regex:('}", ":1: .*regular expression"),
        ("source: {table: t}\ntransform: {uses: filter}", ":2: .*list"),
        ("", ":1: a job is a mapping"),
        (job("t", output={"data_type": "lua"}), "data_type: lua"),
        (job("t", output={"connection": "targt"}), "did you mean 'target'"),
        (job("t", output={"url": "redis://127.0.0.1:1"}), "unknown option 'url'"),
        (job("t", output={"key": sql("1 +")}), "option 'key': invalid SQLite"),
        (job("t", step("filter", expression="a", language="python")), "jmespath or sql"),
        (job("t", step("filter", **jmespath("nope(a)"))), r"step 1 \(filter\): .*nope"),
        (job("t", step("hash", fields=["after.a"]), row_format="full"), "only RDI's own"),
    ],
)
def test_a_wrong_job_is_refused_at_load(text, message):
    with pytest.raises(JobError, match=message) as caught:
        load(write_folder(None, {"bad": text}))
    assert str(caught.value).startswith("rdi/jobs/bad.yaml:")


def test_rdi_folders_are_told_from_other_jobs():
    folder = write_folder(None, {"a": job("t")})
    assert [each.name for each in load(folder / "config.yaml")] == ["main"]
    with pytest.raises(JobError, match="name the whole folder"):
        load(folder / "jobs" / "a.yaml")
    files = "{uses: jsonl, with: {path: a.jsonl}}"
    Path("config.yaml").write_text(f"source: {files}\noutput: [{files}]")
    assert [each.name for each in load(Path())] == ["config"]


def test_invoices_with_their_lines(postgres, redis_json, redis):
    with closing(sqlite3.connect(shared_data("chinook") / "chinook.sqlite")) as chinook:
        invoices = chinook.execute("SELECT InvoiceId, Total FROM Invoice").fetchall()
        lines = chinook.execute(
            "SELECT InvoiceLineId, InvoiceId, UnitPrice FROM InvoiceLine"
        ).fetchall()
    postgres.execute(
        "CREATE TABLE invoice (id int PRIMARY KEY, total numeric(10,2));"
        "CREATE TABLE a_line (id int PRIMARY KEY, invoice int, price numeric(10,2));"
        f"INSERT INTO invoice VALUES {str(invoices)[1:-1]};"
        f"INSERT INTO a_line VALUES {str(lines)[1:-1]}"
    )
    nest = {
        "parent": {"schema": "public", "table": "invoice"},
        "parent_key": "id",
        "child_key": "invoice",
        "nesting_key": "id",
        "path": "$.lines",
        "structure": "map",
    }
    jobs = {
        "invoice": job("invoice", output={"data_type": "json"}),
        "line": job("a_line", output={"nest": nest}),
    }
    run_folder(write_folder(redis_json, jobs, postgres))
    expected = {n: {"id": n, "total": f"{total:.2f}", "lines": {}} for n, total in invoices}
    for n, invoice, price in lines:
        expected[invoice]["lines"][str(n)] = {"id": n, "invoice": invoice, "price": f"{price:.2f}"}
    assert {n: redis_json.value(f"invoice:id:{n}") for n in expected} == expected
    with pytest.raises(JobError, match="JSON"):
        run_folder(write_folder(redis, jobs, postgres))
    assert redis.contents() == {}


def test_tls_settings_are_files_beside_the_config():
    files = {"cacert": "ca.pem", "cert": "client.pem", "key": "client.key"}
    target = {"host": "127.0.0.1", "port": 1, **files, "key_password": "open sesame"}
    [loaded] = load(write_folder(None, {}, targets={}, connections={"target": target}))
    write, folder = loaded.outputs[0].component, Path("rdi").absolute()
    assert (write.url, write.cert_key_password) == ("rediss://127.0.0.1:1", "open sesame")
    assert [write.cacert, write.cert, write.cert_key] == [folder / name for name in files.values()]
    target["key"] = "-----BEGIN PRIVATE KEY-----"
    with pytest.raises(JobError, match="not its contents"):
        load(write_folder(None, {}, connections={"other": target}))


def test_a_merge_keeps_a_field_that_only_some_rows_have(shop, redis):
    shop.execute("INSERT INTO people VALUES (2, NULL)")
    redis.client.set("names:1", "Kim")
    redis.client.hset("people:id:2", "name", "Lee")
    lookup = step(
        "redis.lookup",
        connection="target",
        cmd="GET",
        args=["'names:' || id"],
        language="sql",
        field="name",
        when=sql("id = 1"),
        batch={"size": 5},
    )
    run_folder(
        write_folder(redis, {"a": job("people", lookup, output={"on_update": "merge"})}, shop)
    )
    assert [redis.value(f"people:id:{n}")["name"] for n in (1, 2)] == ["Kim", "Lee"]


def test_json_update_strategy_merges_unless_nulls_must_be_stored(shop, redis_json):
    processors = {"target_data_type": "json", "json_update_strategy": "merge"}
    for name in ("first", "second"):
        jobs = {"a": job("people", step("map", **jmespath({name: "id"})), output={})}
        run_folder(write_folder(redis_json, jobs, shop, processors=processors))
    assert redis_json.value("people:id:1") == {"first": 1, "second": 1}
    processors["use_native_json_merge"] = False
    with pytest.raises(JobError, match="use_native_json_merge"):
        load(write_folder(redis_json, jobs, shop, processors=processors))


def test_every_unset_variable_is_named_at_once():
    target = {"host": "${NO_HOST}", "port": "${NO_PORT}"}
    with pytest.raises(JobError, match=r"NO_HOST.*\n.*NO_PORT"):
        load(write_folder(None, {"a": job("t")}, targets={"target": {"connection": target}}))


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_unique_constraint_stands_in_for_a_primary_key(request, redis, server):
    database = request.getfixturevalue(server)
    database.execute(
        "CREATE TABLE bays (tag int UNIQUE, quay int NOT NULL, n int NOT NULL, UNIQUE (n, quay));"
        "INSERT INTO bays VALUES (NULL, 1, 2);"
        "CREATE TABLE cranes (tag int UNIQUE); INSERT INTO cranes VALUES (5)"
    )
    run_folder(write_folder(redis, {}, database))
    assert sorted(redis.contents()) == ["bays:n:2:quay:1", "cranes:tag:5"]


def test_trace_finds_the_rows_that_an_output_would_reject(shop, redis):
    shop.execute("INSERT INTO people VALUES (2, NULL), (3, 'lee@example.test')")
    folder = write_folder(redis, {"a": job("people", output={"key": jmespath("email")})}, shop)
    [record] = trace_jobs(load(folder), limit=9, only_rejected=True)
    assert (record["position"], record["outcome"]) == ("people, row 2", "rejected")
    assert "null" in record["outputs"][0]["error"]


@pytest.mark.parametrize(("server", "moment"), [("postgres", "timestamp"), ("mariadb", "datetime")])
def test_snapshot_sql_gives_a_tables_rows_under_its_key_and_job(request, redis, server, moment):
    database = request.getfixturevalue(server)
    database.execute(
        f"CREATE TABLE calls (id int PRIMARY KEY, made {moment}(3), note text);"
        "INSERT INTO calls VALUES (1, NULL, 'a'), (2, '1970-01-01 00:00:01.5', 'b');"
        "CREATE TABLE tags (id int PRIMARY KEY); INSERT INTO tags VALUES (9)"
    )
    tables = {"CALLS": {"snapshot_sql": "SELECT id, made FROM calls WHERE id > 1;"}, "tags": None}
    run_folder(write_folder(redis, {"a": marked("calls", "a")}, database, {"tables": tables}))
    assert redis.contents() == {
        "calls:id:2": {"id": "2", "made": "1500", "job": "a"},
        "tags:id:9": {"id": "9"},
    }

    tables["CALLS"] = {"snapshot_sql": "SELECT nothing FROM calls"}
    with pytest.raises(JobError, match="correct its query"):
        run_folder(write_folder(redis, {}, database, {"tables": tables}))

"""dlt's own BigQuery destination, against an emulator on loopback."""

import hashlib
import socket
import subprocess
import time
from contextlib import contextmanager
from importlib.util import find_spec

import dlt
import google.auth
import pytest
from dlt.common.configuration.specs import GcpServiceAccountCredentials
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

import rowmill
from support import ROOT
from support.servers import MissingServerError, free_port, required

pytestmark = pytest.mark.optional

TOOLS = ROOT / ".tools" / "bigquery"


@contextmanager
def emulator(home):
    extension = next(TOOLS.glob("lib/*/site-packages/*/extensions/*/spatial.duckdb_ext*"), None)
    if not extension:
        raise MissingServerError("the BigQuery emulator is not installed; run `make bigquery`")
    # It would download these two extensions: one is put in place, and the other is turned off.
    env = {"HOME": str(home), "TMPDIR": str(home), "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false"}
    install = f"import duckdb; duckdb.install_extension({str(extension)!r})"
    subprocess.run([TOOLS / "bin" / "python", "-c", install], env=env, check=True)
    port = free_port()
    command = [TOOLS / "bin" / "bqemulator", "start", "--ephemeral", "--grpc-port", "0"]
    with subprocess.Popen([*command, "--rest-port", str(port)], env=env) as server:
        try:
            deadline = time.monotonic() + 90
            while not listens(port):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    if find_spec("google.cloud.bigquery_storage"):
        pytest.skip("Google's client would use its storage API, which ignores the endpoint")
    monkeypatch.setattr(google.auth, "default", lambda *_, **__: pytest.fail("sought credentials"))
    monkeypatch.setattr(
        GcpServiceAccountCredentials, "to_native_credentials", lambda _: AnonymousCredentials()
    )
    with required(emulator(tmp_path)) as url:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", url)
        monkeypatch.setenv("DATA_WRITER__DISABLE_COMPRESSION", "true")  # it reads no gzip
        yield url


def digest(text):
    return hashlib.sha256(f"{text}salt".encode()).hexdigest()


@pytest.mark.filterwarnings("ignore:Cannot create BigQuery Storage client")
def test_scenario_2_from_a_dlt_resource_into_bigquery(endpoint):
    @dlt.resource(primary_key="user_id")
    def users():
        yield [{"user_id": name, "user_email": f"{name}@example.com"} for name in ("a", "me", "b")]

    people = rowmill.read("dlt", resource=users)
    people.add_filter(lambda user: user["user_id"] != "me")
    people.add_map(lambda user: {name: digest(value) for name, value in user.items()})
    people.add_yield_map(lambda user: ({**user, "copy": n} for n in (1, 2)))
    account = {"project_id": "test", "private_key": "none", "client_email": "none@example.com"}
    output = rowmill.destination("dlt", destination="bigquery", dataset="crm", credentials=account)
    client = bigquery.Client(
        "test", credentials=AnonymousCredentials(), client_options={"api_endpoint": endpoint}
    )
    expected = [(digest(name), digest(f"{name}@example.com"), n) for name in "ab" for n in (1, 2)]
    for _ in range(2):  # the second run replaces the first one's rows
        people.run(output)
        rows = client.query("SELECT user_id, user_email, copy FROM crm.users").result()
        assert sorted(row.values() for row in rows) == sorted(expected)

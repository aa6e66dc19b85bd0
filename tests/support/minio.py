"""A throwaway MinIO on loopback. Clients get its endpoint and keys, so they ask nobody else."""

import itertools
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path

import pytest

from support.servers import PASSWORD, find_program, free_port, required

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Bucket:
    """A folder in a bucket of a running server."""

    port: int
    prefix: str = ""
    name = "tests"
    user = "rowmill-tests"
    password = PASSWORD

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def credentials(self):
        return {"access_key_id": self.user, "secret_access_key": self.password}

    @property
    def env(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.user,
            "AWS_SECRET_ACCESS_KEY": self.password,
        }

    def url(self, key):
        return f"s3://{self.name}/{self.prefix}/{key}"

    def options(self, key):
        """The options of a file source or destination."""
        return {"path": self.url(key), "endpoint": self.endpoint, "credentials": self.credentials}

    @property
    def client(self):
        from obstore.store import S3Store

        return S3Store(
            self.name,
            prefix=self.prefix,
            endpoint=self.endpoint,
            client_options={"allow_http": True},
            **self.credentials,
        )

    def keys(self):
        return sorted(each["path"] for each in self.client.list().collect())

    def get(self, key):
        return bytes(self.client.get(key).bytes())

    def put(self, key, data):
        self.client.put(key, data)

    def remove(self, key):
        self.client.delete(key)


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def minio_server():
    """Run MinIO and yield its one bucket."""
    program = find_program("minio", "minio", "test-optional")
    bucket = Bucket(free_port())
    with tempfile.TemporaryDirectory(prefix="rowmill-minio-") as home:
        Path(home, "data", bucket.name).mkdir(parents=True)
        env = {
            "HOME": home,
            "PATH": os.environ["PATH"],
            "MINIO_ROOT_USER": bucket.user,
            "MINIO_ROOT_PASSWORD": bucket.password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",  # or it would ask its maker for a newer version
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [program, "server", "--quiet", f"--address=127.0.0.1:{bucket.port}", "data"]
        with (
            Path(home, "log").open("w") as log,
            subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log) as process,
        ):
            try:
                deadline = time.monotonic() + 60
                while not _is_ready(bucket.port):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"minio failed:\n{Path(home, 'log').read_text()}")
                    time.sleep(0.05)
                yield bucket
            finally:
                process.kill()


@pytest.fixture(scope="session")
def running_minio():
    with required(minio_server()) as server:
        yield server


@pytest.fixture
def bucket(running_minio):
    """An empty folder in a bucket."""
    return replace(running_minio, prefix=f"test{next(_numbers)}")

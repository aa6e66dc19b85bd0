"""Throwaway PostgreSQL and MariaDB servers on loopback, and the fixtures built on them."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg2
import pymysql
import pytest

from support import ROOT

PASSWORD = "hunter2-of-the-tests"
_numbers = itertools.count(1)
_restarts = {}


class MissingServerError(Exception):
    """A server's programs are not installed."""


@dataclass(frozen=True)
class Database:
    """One database of a running server, as its administrator sees it."""

    port: int
    name: str
    host = "127.0.0.1"
    user = "rowmill"
    password = PASSWORD

    @property
    def url(self):
        return f"{self.scheme}://{self.user}:{self.password}@{self.host}:{self.port}/{self.name}"

    def execute(self, sql, parameters=None):
        """Run and commit one or more statements, and return the rows of the last."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            while self.scheme == "mysql" and cursor.nextset():
                pass
            return list(cursor.fetchall()) if cursor.description else []

    def restart(self):
        """Stop the server abruptly, and start it again."""
        _restarts[self.port]()

    def new_database(self):
        name = f"db{next(_numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return replace(self, name=name)


class Postgres(Database):
    scheme = "postgresql"

    def connect(self):
        connection = psycopg2.connect(self.url, client_encoding="UTF8", sslmode="prefer")
        connection.autocommit = True
        return connection


class MariaDB(Database):
    scheme = "mysql"
    uses_tls = False

    def connect(self):
        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=self.name,
            autocommit=True,
            ssl_disabled=not self.uses_tls,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
        )


def find_program(name, package, target="test"):
    """Return the path of a server's program. `package` is the Debian package that has it."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    conda = sorted(ROOT.glob(".tools/servers/*/bin"))
    folders = [*conda, *debian, *os.get_exec_path(), "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return Path(found)
    raise MissingServerError(
        f"{name} is not installed; run `make {target}`, or `sudo apt-get install {package}`"
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Home:
    """A server's private folder and processes. Under root they belong to `nobody`."""

    def __init__(self, stack, files):
        self.stack = stack
        self.path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rowmill-db-")))
        self.account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid}
        for name, text in files.items():
            (self.path / name).write_text(text)
            (self.path / name).chmod(0o600)
        if self.account:
            for path in (self.path, *self.path.iterdir()):
                shutil.chown(path, **self.account)

    def flags(self, settings):
        return [
            f"--{name}={value}".replace("{home}", str(self.path))
            for name, value in settings.items()
        ]

    def _start(self, command):
        with (self.path / "log").open("a") as log:
            return subprocess.Popen(
                command,
                cwd=self.path,
                env={"PATH": os.environ["PATH"], "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.account,
            )

    def _failure(self, command):
        return RuntimeError(f"{command[0]} failed:\n{(self.path / 'log').read_text()}")

    def run(self, *command):
        if self._start(command).wait():
            raise self._failure(command)

    def serve(self, database, stop_signal, *command):
        def again():
            process.send_signal(stop_signal)
            process.wait()
            self.serve(database, stop_signal, *command)

        _restarts[database.port] = again
        process = self._start(command)
        self.stack.callback(process.wait)
        self.stack.callback(process.send_signal, stop_signal)
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            try:
                return database.new_database()
            except (psycopg2.OperationalError, pymysql.OperationalError):
                time.sleep(0.05)
        raise self._failure(command)


@contextmanager
def postgres_server(settings=None, files=None):
    """Run PostgreSQL and yield an empty database.

    `files` maps names to texts, which are written to a folder that `settings` call `{home}`.
    """
    initdb = find_program("initdb", "postgresql")
    with ExitStack() as stack:
        home = _Home(stack, {"password": PASSWORD, **(files or {})})
        data = f"--pgdata={home.path / 'data'}"
        login = [f"--username={Database.user}", "--pwfile=password", "--auth=scram-sha-256"]
        home.run(initdb, data, *login, "--encoding=UTF8", "--locale=C", "--no-sync")
        admin = Postgres(free_port(), "postgres")
        defaults = {
            "listen_addresses": admin.host,
            "port": admin.port,
            "unix_socket_directories": "{home}",
            "fsync": "off",
        }
        flags = home.flags(defaults | (settings or {}))
        program = initdb.resolve().with_name("postgres")
        yield home.serve(admin, signal.SIGQUIT, program, "-D", home.path / "data", *flags)


def serve_mysql(stack, kind, program, install, storage, settings, files=None):
    """Run MariaDB or MySQL. `install` is the command that makes its files."""
    account = f"'{Database.user}'@'{Database.host}'"
    grants = (
        f"CREATE USER {account} IDENTIFIED BY '{PASSWORD}';\n"
        f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n"
    )
    home = _Home(stack, {"init.sql": grants, **(files or {})})
    storage = storage | {"datadir": "{home}/data", "tmpdir": "{home}"}
    storage |= {"innodb-flush-method": "nosync", "innodb-flush-log-at-trx-commit": 0}
    home.run(install[0], "--no-defaults", *home.flags(storage), *install[1:])
    admin = kind(free_port(), "mysql")
    defaults = {
        "bind-address": admin.host,
        "port": admin.port,
        "socket": "{home}/socket",
        "init-file": "{home}/init.sql",
        "skip-name-resolve": "ON",
    }
    flags = home.flags(storage | defaults | settings)
    return home.serve(admin, signal.SIGKILL, program, "--no-defaults", *flags)


@contextmanager
def mariadb_server(settings=None, files=None):
    """Run MariaDB and yield an empty database. The arguments are as for `postgres_server`."""
    program = find_program("mariadbd", "mariadb-server")
    install = [find_program("mariadb-install-db", "mariadb-server"), "--skip-test-db"]
    storage = {"innodb-log-file-size": "32M", "debug-no-sync": "ON"}
    settings = {"character-set-server": "utf8mb4", **(settings or {})}
    with ExitStack() as stack:
        yield serve_mysql(stack, MariaDB, program, install, storage, settings, files)


def if_missing(error):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@contextmanager
def required(server):
    """Enter a server for a test. If it is not installed, skip; under CI, fail."""
    with ExitStack() as stack:
        try:
            running = stack.enter_context(server)
        except MissingServerError as error:
            if_missing(error)
        yield running


@pytest.fixture(scope="session")
def running_postgres():
    with required(postgres_server()) as server:
        yield server


@pytest.fixture(scope="session")
def running_mariadb():
    with required(mariadb_server()) as server:
        yield server


@pytest.fixture
def postgres(running_postgres):
    """An empty PostgreSQL database."""
    database = running_postgres.new_database()
    yield database
    with suppress(psycopg2.Error):  # now is far quicker than once its files have reached the disk
        running_postgres.execute(f"DROP DATABASE {database.name} WITH (FORCE)")


@pytest.fixture
def mariadb(running_mariadb):
    """An empty MariaDB database."""
    return running_mariadb.new_database()

"""Jobs that follow a database's log, for tests."""

import json
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

import rowmill
from rowmill.host import run
from support.servers import postgres_server, required

LOGICAL = {"wal_level": "logical", "wal_writer_delay": "10ms"}
_registry = cache(rowmill.Registry.installed)


def write_job(source, outputs, steps=(), *, path="job.yaml", **more):
    """Each part is a component's name, its options and perhaps its tables."""

    def part(given):
        return dict(zip(("uses", "with", "tables"), given, strict=False))

    job = {
        "source": part(source),
        "transform": [*map(part, steps)],
        "output": [*map(part, outputs)],
    }
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(job | more))
    return Path(path).absolute()


def jobs_of(path):
    return rowmill.load_jobs(path, _registry())


def sync(path, **options):
    """Catch up, and return the job's report."""
    return run(jobs_of(path), **options).jobs[0]


def notes_of(report):
    return " ".join(note for activity in report.activities for note in activity.notes)


@contextmanager
def logical_database(server):
    database = server.new_database()
    try:
        yield database
    finally:
        server.execute(f"DROP DATABASE {database.name} WITH (FORCE)")  # and its slots


@pytest.fixture(scope="session")
def running_logical():
    with required(postgres_server(LOGICAL)) as server:
        yield server


@pytest.fixture
def logical(running_logical):
    """An empty database of a PostgreSQL server whose log can be followed."""
    with logical_database(running_logical) as database:
        yield database

"""With every plugin installed, a plain run loads only the engine, and the help stays readable."""

import sqlite3
from contextlib import closing
from pathlib import Path

from support import read_jsonl, rowmill_cli
from support.live import write_job

# Python's import log would miss the modules that `importlib.import_module` loads.
LIST_MODULES = """
import atexit, pathlib, sys
atexit.register(lambda: pathlib.Path("modules.txt").write_text(" ".join(sys.modules)))
"""


def test_the_main_job_imports_neither_workers_nor_the_follower():
    with closing(sqlite3.connect("shop.sqlite")) as database:
        database.executescript(
            """CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT, phone TEXT);
            INSERT INTO users VALUES (1, 'kim@example.test', '202 555 0142')"""
        )
    job = write_job(
        ("sql", {"url": "sqlite:///shop.sqlite", "table": "users"}),
        [("jsonl", {"path": "out.jsonl"})],
        [("hash", {"fields": ["email"]}), ("drop", {"fields": ["phone"]})],
    )
    Path("sitecustomize.py").write_text(LIST_MODULES)
    rowmill_cli("run", job, env={"PYTHONPATH": str(Path.cwd())})
    modules = set(Path("modules.txt").read_text().split())
    assert [list(row) for row in read_jsonl(Path("out.jsonl"))] == [["id", "email"]]
    assert {"rowmill.engine", "rowmill_sql"} <= modules
    assert not modules & {"rowmill.workers", "rowmill.follow"}


def test_help_lists_commands_by_task_and_cuts_no_line():
    lines = rowmill_cli("--help").stdout.splitlines()
    sections = {}
    for line in lines[lines.index("Options:") :]:
        if line and not line.startswith(" "):
            names = sections[line] = []
        elif line[2:3].strip():
            names.append(line.split()[0])
    expected = {
        "Write a job:": {"init", "check", "preview", "test"},
        "Run it:": {"run", "pipe"},
        "Protect personal data:": {"scan", "audit"},
        "Operate it:": {"status", "reset", "deploy"},
        "Extend rowmill:": {"plugins", "new-plugin"},
    }
    assert list(sections) == ["Options:", *expected]
    for heading, commands in expected.items():
        assert commands <= set(sections[heading])
    assert [line for line in lines if line.endswith("...")] == [lines[0]]  # "[ARGS]..."


def test_help_loads_no_heavy_library():
    imported = rowmill_cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "click" in modules
    assert not modules & {"polars", "rich", "psycopg2", "sqlalchemy", "ruamel.yaml"}

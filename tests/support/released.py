"""What a release stored for a job: captured once from its program, and put back for a test.

To capture a release, run `python -m support.released PROGRAM FOLDER` in `tests/`.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from support import KEY
from support.live import LOGICAL, write_job
from support.mysql_servers import BINARY_LOG
from support.redis_servers import redis_server
from support.servers import mariadb_server, postgres_server
from support.sql_targets import FileDatabase

_ROWS = """
    CREATE TABLE t (id int PRIMARY KEY, email varchar(40), phone text, plan varchar(9), seen int);
    INSERT INTO t VALUES (1, 'kim@example.test', '1', 'free', 1);
    INSERT INTO t VALUES (2, 'lee@example.test', '2', 'pro', 2)"""
SOURCES = {
    "sql": {"incremental": {"cursor": "seen"}},
    "postgres_cdc": {"slot": "released"},
    "mysql_cdc": {},
}
_STEPS = [
    ("hash", {"fields": ["email"]}),
    ("drop", {"fields": ["phone"]}),
    ("add_field", {"field": "double", "expression": "seen * 2", "language": "sql"}),
]


def filled(server, uses):
    """A cursor's position holds a digest of its database's address, so that must not vary."""
    file = FileDatabase("sqlite", Path("shop.sqlite"))
    database = file if uses == "sql" else server
    database.execute(_ROWS)
    return database


def job_of(uses, database, redis):
    """Standard output has its checkpoint in `state.json`; the others keep their own."""
    outputs = [
        ("jsonl", {"path": "out/"}),
        ("sql", {"url": "sqlite:///copy.sqlite"}),
        ("redis", {"url": redis.url}),
        ("jsonl", {"path": "-"}),
    ]
    return write_job((uses, {"url": database.url, "table": "t", **SOURCES[uses]}), outputs, _STEPS)


def position_in(folder):
    [checkpoint] = json.loads(Path(folder, "_rowmill.json").read_text())["checkpoints"]
    return json.loads(checkpoint["text"])["position"]


def _spellings(position):
    """A checkpoint is JSON, and some places hold it as a string within JSON, or that in SQL."""
    text = json.dumps(position, separators=(",", ":"), sort_keys=True)
    quoted = json.dumps(text)[1:-1]
    return {"<position>": text, "<in JSON>": quoted, "<in SQL>": quoted.replace("'", "''")}


def _replaced(value, pairs):
    if isinstance(value, dict):
        return {name: _replaced(item, pairs) for name, item in value.items()}
    for old, new in pairs:
        value = value.replace(old, new)
    return value


def capture(redis):
    paths = [*Path("out").rglob("*.json*"), *Path().rglob("state.json"), Path("job.accepted")]
    with closing(sqlite3.connect("copy.sqlite")) as connection:
        dump = "\n".join(connection.iterdump())
    stored = {
        "files": {str(path): path.read_text() for path in sorted(paths)},
        "sqlite": dump,
        "redis": {key.decode(): redis.value(key) for key in sorted(redis.client.scan_iter())},
    }
    position = position_in("out")
    marks = _spellings(position) | {"<folder>": str(Path.cwd())}
    return {"position": position} | _replaced(stored, [pair[::-1] for pair in marks.items()])


def restore(stored, position, redis):
    marks = _spellings(position) | {"<folder>": str(Path.cwd())}
    state = _replaced({name: stored[name] for name in ("files", "sqlite", "redis")}, marks.items())
    for name, text in state["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    with closing(sqlite3.connect("copy.sqlite")) as connection:
        connection.executescript(state["sqlite"])
    for key, fields in state["redis"].items():
        redis.client.hset(key, mapping=fields)


def main(program, folder):
    with postgres_server(LOGICAL) as pg, mariadb_server(BINARY_LOG) as maria:
        for uses in SOURCES:
            with tempfile.TemporaryDirectory() as home, chdir(home), redis_server() as redis:
                database = filled((maria if uses == "mysql_cdc" else pg).new_database(), uses)
                command = [program, "run", job_of(uses, database, redis)]
                subprocess.run(command, check=True, env=os.environ | {"ROWMILL_KEY": KEY})
                stored = capture(redis)
            Path(folder, f"{uses}.json").write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

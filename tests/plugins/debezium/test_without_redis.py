"""An install without rowmill-redis reads files, and says what Redis streams need."""

import json
import subprocess
import sys
from pathlib import Path

from support import read_jsonl
from support.live import write_job

WITHOUT_REDIS = """
import sys
sys.modules["rowmill_redis"] = sys.modules["redis"] = None
from rowmill.cli import main
main()
"""


def run_without_redis(**options):
    job = write_job(("debezium", options), [("jsonl", {"path": "out/"})])
    command = [sys.executable, "-c", WITHOUT_REDIS, "run", job]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_files_are_read():
    source = {"connector": "oracle", "db": "shop", "table": "users"}
    event = {"before": None, "after": {"id": 7}, "source": source, "op": "c"}
    Path("events.jsonl").write_text(json.dumps(event) + "\n")
    result = run_without_redis(path="events.jsonl", key=["id"])
    assert result.returncode == 0, result.stderr
    assert [row["id"] for file in Path("out").rglob("*.jsonl") for row in read_jsonl(file)] == [7]


def test_streams_name_the_missing_plugin():
    result = run_without_redis(redis={"url": "redis://:hunter2@127.0.0.1:1", "streams": ["s"]})
    assert result.returncode == 2
    assert "needs the plugin rowmill-redis" in result.stderr
    assert "hunter2" not in result.stderr

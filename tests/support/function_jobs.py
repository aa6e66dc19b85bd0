"""A job file whose source and steps are Python functions."""

from pathlib import Path

FUNCTIONS = """
import itertools, pathlib, time

def users():
    return [{"id": n, "email": f"user{n}@example.test", "phone": "1"} for n in range(1, 31)]

def endless():
    for n in itertools.count():
        if n == 100:
            pathlib.Path("started").touch()
        yield {"id": n, "email": "x", "phone": "1"}

def slow():
    for row in users():
        time.sleep(0.02)
        yield row

def fussy(row):
    if row["id"] == 2:
        raise ValueError(row["email"])
    return row
"""
PROTECT = """
  - {uses: hash, with: {fields: email, length: 16}}
  - {uses: drop, with: {fields: phone}}
"""


def job(function="users", steps=PROTECT, path="out.jsonl", more=""):
    Path("functions.py").write_text(FUNCTIONS)
    Path("job.yaml").write_text(
        f"source: {{uses: python, with: {{function: 'functions.py:{function}'}}}}\n"
        f"transform: {steps}\noutput: [{{uses: jsonl, with: {{path: '{path}'}}}}]\n{more}"
    )
    return "job.yaml"


def files():
    return {path.name for path in Path().iterdir()} - {"__pycache__", ".rowmill"}

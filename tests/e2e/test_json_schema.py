"""The JSON Schema of job files agrees with the loader."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

import rowmill
from rowmill.job.loader import JOB_KEYS
from support import ROOT, rowmill_cli

EXAMPLES = sorted(ROOT.glob("docs/examples/*/job.yaml"))
FILE = {"uses": "jsonl", "with": {"path": "a.jsonl"}}


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(rowmill_cli("schema").stdout)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


@pytest.fixture(scope="module")
def registry():
    return rowmill.Registry.installed()


def step(uses, **options):
    return {"transform": [{"uses": uses, "with": options}]}


def redis(**options):
    return {"output": [{"uses": "redis", "with": {"url": "redis://127.0.0.1", **options}}]}


def test_every_example_job_is_valid(validator):
    assert len(EXAMPLES) >= 4
    for path in EXAMPLES:
        validator.validate(YAML(typ="safe").load(path))


def test_every_key_of_a_job_is_described(validator):
    assert set(JOB_KEYS) <= validator.schema["properties"].keys()


RIGHT = [
    {"transform": None, "on_error": "${MODE:-stop}", "retries": "${N:-1}", "new_fields": "drop"},
    {"transform": {"uses": "umlaut", "tables": "a", "optional": True}},
    {"tests": [{"given": [{"a": 1}], "expected": []}]},
    step("hash", fields="email", length="${N:-32}", trim="${T:-true}"),
    step("hash", fields=["email"], algorithm="${A:-hmac-sha256}", salt=None),
    step("filter", expression="a", language="${L:-jmespath}"),
    step("lookup", field="a", reference=FILE),
    redis(key="primary_key", timeout_seconds=1.5),
    redis(key={"uses": "template", "with": {"template": "{id}"}}),
]
WRONG = [
    {"outputs": []},
    {"output": []},
    {"on_error": "skip"},
    {"source": {"uses": "hash", "with": {"fields": ["a"]}}},
    {"source": {"uses": "jsonl"}},
    {"source": FILE | {"tables": ["a"]}},
    {"transform": [{"uses": "hash", "fields": ["a"]}]},
    step("hsah", fields=["a"]),
    step("hash", feilds=["a"]),
    step("hash", fields=[1]),
    step("hash", fields=["a"], length="long"),
    step("hash", fields=["a"], trim="maybe"),
    step("lookup", field="a", reference={"uses": "jsonl", "with": {"pth": "a"}}),
    redis(key="no_such_builder"),
    redis(key={"uses": "template"}),
]


@pytest.mark.parametrize("change", RIGHT + WRONG, ids=json.dumps)
def test_the_schema_and_the_loader_agree(validator, registry, change):
    job = {"source": FILE, "output": [FILE]} | change
    Path("job.yaml").write_text(json.dumps(job))
    assert validator.is_valid(job) == (change in RIGHT)
    if change in RIGHT:
        rowmill.load_jobs(Path("job.yaml"), registry)
    else:
        with pytest.raises(rowmill.JobError):
            rowmill.load_jobs(Path("job.yaml"), registry)

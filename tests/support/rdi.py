"""Writing and running RDI folders."""

import json
from pathlib import Path

import attrs

import rowmill
from rowmill.host import run
from support.memory import Batches

REGISTRY = rowmill.Registry.installed()
UNUSED_DATABASE = {"type": "postgresql", "host": "127.0.0.1", "port": 1, "database": "shop"}


def connection(database):
    settings = {name: getattr(database, name) for name in ("host", "port", "user", "password")}
    return {"type": database.scheme, "database": database.name, **settings}


def write_folder(redis, jobs, database=None, source=None, **config):
    """Write `rdi/`, with a file for each job by its name."""
    folder = Path("rdi")
    (folder / "jobs").mkdir(parents=True, exist_ok=True)
    origin = {"connection": connection(database) if database else UNUSED_DATABASE}
    target = {"type": "redis", "host": "127.0.0.1", "port": redis.port if redis else 1}
    config = {
        "sources": {"main": origin | (source or {})},
        "targets": {"target": {"connection": target}},
        **config,
    }
    (folder / "config.yaml").write_text(json.dumps(config, indent=1))
    for name, job in jobs.items():
        text = job if isinstance(job, str) else json.dumps(job, indent=1, ensure_ascii=False)
        (folder / "jobs" / f"{name}.yaml").write_text(text, encoding="utf-8")
    return folder


def load(folder, *batches):
    """Load a folder. Given batches take the place of its database."""
    jobs = rowmill.load_jobs(folder, REGISTRY)
    if not batches:
        return jobs
    source = attrs.evolve(jobs[0].source, component=Batches(list(batches)))
    return [attrs.evolve(jobs[0], source=source)]


def run_folder(folder, *batches):
    return run(load(folder, *batches))


def job(table, *steps, output=None, **source):
    outputs = [output] if isinstance(output, dict) else output or []
    return {
        "source": {"table": table, **source},
        "transform": list(steps),
        "output": [{"uses": "redis.write", "with": options} for options in outputs],
    }


def step(uses, **options):
    return {"uses": uses, "with": options}


def jmespath(expression):
    return {"expression": expression, "language": "jmespath"}


def sql(expression):
    return {"expression": expression, "language": "sql"}

"""Run job.yaml with only the plugins that are named, so that the guards can be left out."""

import sys
from importlib import import_module
from pathlib import Path

import rowmill
from rowmill.host import run

registry = rowmill.Registry()
for name in sys.argv[1:]:
    registry.add(name, import_module(f"rowmill_{name}"))
run(rowmill.load_jobs(Path("job.yaml"), registry))
assert Path("job.accepted").exists() == ("guard" in sys.argv)

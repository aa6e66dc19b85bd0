"""Installs a plugin of one module for a test."""

import os
from pathlib import Path

from rowmill import Registry


def install(name, code):
    """Lay a distribution out as an installer does, and return the variables that show it."""
    info = Path("site", f"{name}-1.2.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(f"[rowmill]\nsame = {name}\n")
    Path("site", f"{name}.py").write_text(code)
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join([str(Path("site").absolute()), *inherited])}


def installed(monkeypatch, name=None, code="", **variables):
    if name:
        install(name, code)
        monkeypatch.syspath_prepend(Path("site").absolute())
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    return Registry.installed()

"""Telling an RDI folder from rowmill's own jobs."""

from pathlib import Path
from typing import Final

from rowmill import JobError
from rowmill.host import YamlFile, read_yaml

_NAMES: Final = ("config.yaml", "config.yml")
_SIGNS: Final = frozenset({"sources", "targets", "connections"})


def find_config(path: Path) -> YamlFile | None:
    """Return the `config.yaml` of the RDI folder at this path, if it is one."""
    if config := _config([path] if path.name in _NAMES else [path / name for name in _NAMES]):
        return config
    jobs = (path if path.is_dir() else path.parent).resolve()
    if jobs.name == "jobs" and _config([jobs.parent / name for name in _NAMES]):
        raise JobError(f"{path} is part of an RDI folder; name the whole folder, {jobs.parent}")
    return None


def _config(candidates: list[Path]) -> YamlFile | None:
    for file in (read_yaml(path) for path in candidates if path.is_file()):
        if isinstance(file.value, dict) and "source" not in file.value and _SIGNS & {*file.value}:
            return file
    return None

"""The packages installed in a process. A worker with others could produce different rows."""

import hashlib
import sys
from collections.abc import Mapping
from functools import cache
from importlib import metadata, util
from pathlib import Path


@cache
def inventory() -> dict[str, str]:
    """Return versions by name. Builds from git share a version, so the code is digested too."""
    found = {
        "Python": "{}.{}".format(*sys.version_info),
        "polars": metadata.version("polars"),
        "rowmill-core": _build(metadata.version("rowmill-core"), "rowmill"),
    }
    for point in metadata.entry_points(group="rowmill"):
        if point.dist:
            found[point.dist.name] = _build(point.dist.version, point.module.partition(".")[0])
    return found


def _build(version: str, module: str) -> str:
    spec = util.find_spec(module)
    if spec is None or spec.origin is None:
        return version
    origin, digest = Path(spec.origin), hashlib.sha256()
    for path in (
        sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
    ):
        digest.update(path.read_bytes())
    return f"{version} (code {digest.hexdigest()[:8]})"


def differences(wanted: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    return [
        f"has {name} {found[name]}, not {version}" if name in found else f"lacks {name}"
        for name, version in sorted(wanted.items())
        if found.get(name) != version
    ]

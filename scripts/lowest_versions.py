"""Print constraints that hold each library that a member requires at its lower bound."""

import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def requirements():
    for path in (ROOT / "core" / "pyproject.toml", *ROOT.glob("plugins/*/pyproject.toml")):
        project = tomllib.loads(path.read_text(encoding="utf-8"))["project"]
        for needs in (project["dependencies"], *project.get("optional-dependencies", {}).values()):
            yield from (need for need in needs if not need.startswith("rowmill-"))


def lowest(requirement):
    found = re.match(r"([\w.-]+)(?:\[.*\])?[>~=]=([\w.]+)", requirement)
    if not found:
        sys.exit(f"{requirement} must begin with a lower bound, as in name>=1.2")
    return f"{found[1]}=={found[2]}"


if __name__ == "__main__":
    print(*sorted(set(map(lowest, requirements()))), sep="\n")

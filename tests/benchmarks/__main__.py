"""Run the benchmarks, as `make bench` does."""

import argparse
import compileall
import json
import os
import platform
import sys
import traceback
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench, BenchmarkError
from support import ROOT
from support.public_data import MissingDataError
from support.servers import MissingServerError

RESULTS = ROOT / ".tools" / "benchmarks"
NAMES = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--scale", type=float, default=1, help="the share of the rows to use")
    parser.add_argument("--runs", type=int, help="how often to run each program")
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - set(NAMES):
        parser.error(f"no benchmark named {min(unknown)!r}; choose from {', '.join(NAMES)}")
    if arguments.scale <= 0 or (arguments.runs is not None and arguments.runs < 1):
        parser.error("the scale and the number of runs must be above 0")
    return arguments


def problems(name, bench):
    """Run one benchmark and return what went wrong, so that the others still run."""
    try:
        module = import_module(f"benchmarks.bench_{name}")
        print(f"\n{name}: {module.__doc__.splitlines()[0]}")
        module.run(bench)
    except MissingDataError as error:
        print(f"  SKIPPED: {error}")
    except (BenchmarkError, MissingServerError) as error:
        print(f"  FAILED: {error}")
    except Exception:
        traceback.print_exc()
    else:
        if bench.scale == 1:
            RESULTS.mkdir(parents=True, exist_ok=True)
            costs = {way: asdict(cost) for way, cost in bench.costs.items()}
            (RESULTS / f"{name}.json").write_text(json.dumps(costs, indent=1))
        return [f"missed {label}" for label in bench.missed]
    return ["failed"]


def main():
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    # Installers compile everything but the editable packages.
    for folder in ("core", "plugins"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    if arguments.scale != 1:
        print(f"A trial on {arguments.scale:g} of the rows: targets are not judged.")
    found = [
        f"{name}: {problem}"
        for name in arguments.only or NAMES
        for problem in problems(name, Bench(scale=arguments.scale, runs=arguments.runs))
    ]
    sys.exit("\n".join(["", *found]) if found else 0)


main()

"""Run the soak test's scenarios, and print what they went through."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from soak import SoakError, faults, migrations
from soak.scenario import OUTPUTS, SCENARIOS, Settings, prepared
from support import ROWMILL

_LONG_FORM = {"bursts": 60, "statements": 255_000, "changes": 140, "faults": 80}


def _parse():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS, help="the scenarios to run")
    add("--seed", type=int, default=1)
    add("--scale", type=float, default=1, help="multiplies the four sizes")
    for name, size in _LONG_FORM.items():
        add(f"--{name}", type=int, default=size, help=f"in each scenario; default: {size:,}")
    add("--processes", type=int, default=2, help="how many scenarios run at once")
    add("--program", default=ROWMILL, help="the rowmill command to test")
    add("--change-kinds", nargs="+", choices=migrations.KINDS, default=migrations.KINDS)
    add("--fault-kinds", nargs="+", choices=faults.KINDS, default=faults.KINDS)
    add("--outputs", nargs="+", choices=OUTPUTS, default=OUTPUTS)
    return parser.parse_args()


def _run(settings):
    """The folder stays if the scenario fails."""
    folder = Path(tempfile.mkdtemp(prefix=f"rowmill-soak-{settings.scenario}-"))
    with prepared(settings, folder) as scenario:
        try:
            result = scenario.run()
        except SoakError as error:
            (folder / "failure.txt").write_text(str(error), encoding="utf-8")
            raise
    shutil.rmtree(folder)
    return result


def _counts(results):
    def total(name):
        return sum(getattr(result, name) for result in results)

    changes = sum((result.changes for result in results), Counter())
    truncations = changes.pop("truncate", 0)
    return (
        f"{total('statements'):,} statements, {changes.total():,} schema changes, "
        f"{truncations:,} truncations, {sum(r.faults.total() for r in results):,} faults, "
        f"{total('acceptances'):,} acceptances, {total('comparisons'):,} comparisons"
    )


def main():
    options, started, results = _parse(), time.monotonic(), []
    shared = {name: max(round(getattr(options, name) * options.scale), 0) for name in _LONG_FORM}
    shared["bursts"] = max(shared["bursts"], 1)
    for name in ("seed", "program", "change_kinds", "fault_kinds", "outputs"):
        shared[name] = getattr(options, name)
    with ProcessPoolExecutor(options.processes) as pool:
        scenarios = [Settings(scenario=name, **shared) for name in options.only]
        running = {pool.submit(_run, settings): settings for settings in scenarios}
        for future in as_completed(running):
            try:
                results.append(result := future.result())
            except SoakError as error:
                print(f"FAILED: {error}\n", flush=True)
            else:
                print(f"{running[future]}: {_counts([result])}, {result.seconds:.0f} s")
                print(f"  memory: {result.memory}", flush=True)
    print(f"\n{len(results)} of {len(scenarios)} passed in {time.monotonic() - started:.0f} s")
    print(_counts(results))
    for name in ("changes", "faults"):
        kinds = sum((getattr(result, name) for result in results), Counter())
        print(f"  {name}: {', '.join(f'{kind} {n}' for kind, n in sorted(kinds.items()))}")
    return len(results) < len(scenarios)


if __name__ == "__main__":
    sys.exit(main())

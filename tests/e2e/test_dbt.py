"""The example dbt project, built by the real dbt with dbt-duckdb."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from decimal import Decimal

import duckdb
import pytest

from support import ROOT, example, shared_data

pytestmark = pytest.mark.optional

DBT = ROOT / ".tools" / "dbt" / "bin" / "dbt"
THRESHOLDS = "few_orders_are_unmatched"


def build(folder, *arguments, code=0):
    """Run `dbt build`, and return each node's status and count of failures."""
    if not DBT.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("dbt is missing; run `make dbt`")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("DBT_")}
    done = subprocess.run(
        [DBT, "build", "--profiles-dir", ".", *arguments],
        cwd=folder,
        env={**variables, "DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == code, done.stdout + done.stderr
    results = json.loads((folder / "target" / "run_results.json").read_text())["results"]
    return {each["unique_id"].split(".")[2]: (each["status"], each["failures"]) for each in results}


def totals(folder):
    with duckdb.connect(folder / "fruit.duckdb", read_only=True) as database:
        return database.execute("FROM totals").fetchall()


def test_the_project_warns_then_fails_and_keeps_its_totals():
    folder = example("dbt-fruit")
    share, expected = 17, [("south", "5.95"), ("north", "4.95"), ("west", "0.45")]
    with suppress(pytest.skip.Exception):  # the public data, if it is there
        for seed in shared_data("fruit").glob("fruit_*.csv"):
            shutil.copyfile(seed, folder / "seeds" / seed.name)
        share, expected = 20, [("ripu", 27), ("anders", 24), ("doug", 7), ("amy", 5), ("azzam", 4)]
    expected = [(user, Decimal(total)) for user, total in expected]

    assert build(folder)[THRESHOLDS] == ("warn", share)
    assert totals(folder) == expected

    (folder / "seeds" / "fruit_user_input.csv").write_text(
        "fruit_user_input,quantity,user_name\nturnip,1,east\n"
    )
    results = build(folder, "--select", "fruit_user_input+", code=1)
    assert (results[THRESHOLDS], results["totals"][0]) == (("fail", 100), "skipped")
    assert totals(folder) == expected

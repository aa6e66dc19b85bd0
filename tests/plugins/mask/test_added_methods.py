"""Methods of other plugins, installed with pip in a new environment outside the checkout."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support import ROOT, read_jsonl
from support.environments import Environment, pin_versions, run, with_their_plugins

SECRET = "a-very-secret-pepper"
OTHERS = """
import rowmill, rowmill_mask

@rowmill.component
class Peppered(rowmill_mask.KeyedMethod):
    digits: int = rowmill.option("How many digits.")
    pepper: str = rowmill.option("A second secret.", secret=True, env="PEPPER")

    def apply(self, values, field):
        if self.digits > 9:
            raise RuntimeError(f"too many for {self.pepper}")
        numbers = rowmill_mask.keyed_numbers(values, self.key, self.pepper)
        return numbers.cast(str).str.head(self.digits)

@rowmill.component
class Clashing(Peppered):
    locale: int = rowmill.option("A number.", default=1)

@rowmill.hookimpl
def rowmill_mask_methods():
    return {"peppered": Peppered, "clashing": Clashing, "broken": "no_such_module:Broken"}
"""


def manual_blocks():
    page = (ROOT / "docs" / "masking.md").read_text(encoding="utf-8")
    section = page.partition("## Adding a method")[2].partition("\n## ")[0]
    return re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', section, re.S)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")
    ignored = shutil.ignore_patterns("__pycache__")
    copies = [
        shutil.copytree(member, folder / member.name, ignore=ignored)
        for member in (ROOT / "core", *with_their_plugins(ROOT, "mask", "jsonl"))
    ]
    (others := folder / "others").mkdir()
    (others / "others.py").write_text(OTHERS)
    (others / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "others"\nversion = "1"\nentry-points.rowmill.others = "others"\n'
        '[tool.hatch.build]\ninclude = ["others.py"]\n'
    )
    environment = Environment(folder / "environment", pin_versions(folder / "constraints.txt"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each command compiles anew
        environment.uv_install("pip", "hatchling")
        environment.uv_install("--no-build-isolation", *copies, others)
        yield environment


def mask(environment, code=0, **options):
    """Run a job that masks one row, and return its result or else its error."""
    Path("in.jsonl").write_text('{"plate": "B-XY 1234"}\n')
    job = {
        "source": {"uses": "jsonl", "with": {"path": "in.jsonl"}},
        "transform": [{"uses": "mask", "with": {"fields": "plate", **options}}],
        "output": [{"uses": "jsonl", "with": {"path": "out.jsonl"}}],
    }
    Path("job.yaml").write_text(json.dumps(job))
    done = environment.rowmill("run", "job.yaml", code=code)
    return done.stderr if code else read_jsonl(Path("out.jsonl"))[0]["plate"]


def test_the_manuals_method_is_installed_and_used(environment):
    assert "digits" in mask(environment, code=2, method="redact", digits=1)
    variables = {
        "PATH": f"{environment.bin}{os.pathsep}{os.environ['PATH']}",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one the wrong way round
    }
    *files, (_, _, commands), (_, _, expected) = manual_blocks()
    for _, title, code in files:
        Path(title).parent.mkdir(parents=True, exist_ok=True)
        Path(title).write_text(code, encoding="utf-8")
    assert expected in run("sh", "-ec", commands, **variables).stdout
    assert mask(environment, method="digits") == "B-XY ####"
    assert "'symbol'" in mask(environment, code=2, method="digits", symbol="##")
    shown = " ".join(environment.rowmill("pipe", "mask", "--help").stdout.split())
    assert "digits: the character that replaces each digit. Default: #." in shown


def test_required_and_secret_options(environment, monkeypatch):
    assert "peppered needs 'digits'" in mask(environment, code=2, method="peppered")
    monkeypatch.setenv("PEPPER", SECRET)
    assert re.fullmatch(r"\d{4}", mask(environment, method="peppered", digits=4))
    failure = mask(environment, code=1, method="peppered", digits=10)
    assert "RuntimeError" in failure
    assert SECRET not in failure
    assert mask(environment, method="constant") == "***"


def test_a_faulty_method_fails_only_the_jobs_that_use_it(environment):
    assert "no_such_module" in mask(environment, code=2, method="broken")
    assert "fake declares the option 'locale'" in mask(environment, code=2, method="clashing")
    assert mask(environment, method="partial", keep_last=2) == "*******34"

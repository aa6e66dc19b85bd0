"""Plugins are found through real entry points, and one that is broken harms no other."""

from pathlib import Path

import pytest

from rowmill import JobError, Kind, Registry
from support import parse_jsonl, rowmill_cli
from support.distributions import install, installed

SHOUT = """
import rowmill

@rowmill.component
class Shout(rowmill.ValueTransform):
    "Write text in capitals."

    def apply(self, values, field):
        return values.str.to_uppercase()

@rowmill.hookimpl
def rowmill_transforms():
    return {{"{name}": Shout}}
"""


def pipe(step, env, code=0):
    command = f"pipe from-jsonl --path - {step} --fields a to-jsonl --path -"
    return rowmill_cli(*command.split(), env=env, input='{"a": ["x"], "b": "y"}\n', code=code)


def test_a_third_party_transform_is_listed_and_runs():
    env = install("loud", SHOUT.format(name="shout"))
    assert "Write text in capitals. [loud 1.2]" in rowmill_cli("plugins", env=env).stdout
    assert parse_jsonl(pipe("shout", env).stdout) == [{"a": ["X"], "b": "y"}]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import no_such_driver", "No module named 'no_such_driver'"),
        ("raise SystemExit(3)", "SystemExit"),
        ("import rowmill\n@rowmill.hookimpl\ndef rowmill_transfroms(): ...", "rowmill_transfroms"),
        ("import rowmill\n@rowmill.hookimpl\ndef rowmill_transforms(): 1 / 0", "ZeroDivisionError"),
        ("import rowmill\n@rowmill.hookimpl\ndef rowmill_transforms(): ...", "{name: class}"),
    ],
)
def test_a_broken_plugin_is_reported_and_the_others_work(code, reason):
    done = pipe("drop", install("broken", code))
    assert parse_jsonl(done.stdout) == [{"b": "y"}]
    assert "plugin broken 1.2 failed to load" in done.stderr
    assert reason in done.stderr


@pytest.mark.parametrize("place", ["no_such_module:Shout", "json:dumps"])
def test_a_class_given_by_its_place_is_imported_only_when_it_is_wanted(place):
    code = f"import rowmill\n@rowmill.hookimpl\ndef rowmill_transforms(): return {{'x': '{place}'}}"
    env = install("lazy", code)
    assert "lazy" not in pipe("drop", env).stderr
    assert "plugin lazy 1.2 failed to load" in pipe("x", env, code=2).stderr
    assert "plugin lazy 1.2 failed to load" in rowmill_cli("plugins", env=env).stderr


def test_two_plugins_that_claim_one_name_are_both_named():
    install("first", SHOUT.format(name="shout"))
    env = install("second", SHOUT.format(name="shout"))
    for done in (pipe("shout", env, code=2), rowmill_cli("plugins", env=env, code=2)):
        assert "'shout' is provided by both first 1.2 and second 1.2" in done.stderr
    pipe("drop", env)


@pytest.mark.parametrize(("version", "older"), [(0, "the plugin"), (2, "rowmill")])
def test_a_plugin_for_another_api_is_not_loaded(monkeypatch, version, older):
    code = f"ROWMILL_API = {version}\n{SHOUT.format(name='shout')}"
    registry = installed(monkeypatch, f"api{version}", code)
    expected = (
        f"version {version} of the plugin API, and this rowmill has version 1; upgrade {older}"
    )
    with pytest.raises(JobError, match=expected):
        registry.find(Kind.TRANSFORM, "shout")


def test_a_guard_that_is_not_loaded_stops_jobs_that_protect():
    env = install("watchful", "import rowmill\n@rowmill.hookimpl\ndef rowmill_guards(): return {}")
    done = pipe("hash", env, code=2)
    assert "its entry point's name must end in 'guard'" in done.stderr
    assert done.stdout == ""


def test_no_package_name_is_made_up():
    with pytest.raises(JobError, match="install the plugin that has it") as raised:
        Registry().find(Kind.TRANSFORM, "geocode")
    assert "rowmill-geocode" not in str(raised.value)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("\n1 / 0", "own.py:2: ZeroDivisionError"),
        ("def (", "own.py: SyntaxError"),
        ("def rowmill_transforms(): ...", "own.py implements no hook"),
        ("ROWMILL_API = 7", "version 7 of the plugin API"),
    ],
)
def test_a_plugin_file_that_does_not_load_is_an_error(code, reason):
    Path("own.py").write_text(code)
    with pytest.raises(JobError, match=reason):
        Registry().add_file(Path("own.py"))


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        ("return values", "values", "apply must return a Polars series, not NoneType"),
        (
            "@rowmill.component\nclass Shout(rowmill.ValueTransform):",
            "class Shout(rowmill.ValueTransform):\n    loud: bool = rowmill.option('Whether.')",
            "Shout has options, so mark it @rowmill.component",
        ),
    ],
)
def test_a_first_plugins_usual_mistakes_are_named(right, wrong, reason):
    env = install("first", SHOUT.format(name="shout").replace(right, wrong))
    assert reason in pipe("shout", env, code=2).stderr

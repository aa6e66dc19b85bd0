"""What `.importlinter` cannot say: declared dependencies, and the public names of `rowmill`."""

import ast
import re
import tomllib
from configparser import ConfigParser
from importlib import import_module
from importlib.util import resolve_name
from inspect import ismodule

import pytest

import rowmill
from support import ROOT

CORE = ROOT / "core"
PLUGINS = sorted(path.parent for path in ROOT.glob("plugins/*/pyproject.toml"))


def names_used(source, package):
    """Yield the line and dotted name of each import, and of each `rowmill.name`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                yield from ((node.lineno, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                base = resolve_name("." * level + (module or ""), package)
                yield from ((node.lineno, f"{base}.{alias.name}") for alias in names)
            case ast.Attribute(value=ast.Name(id=name), attr=attribute) if "rowmill" in name:
                yield node.lineno, f"{name}.{attribute}"


def uses(member):
    """Yield each use in a member: the file within `src`, the line and the parts of the name."""
    for path in sorted((member / "src").rglob("*.py")):
        file = path.relative_to(member / "src")
        for line, name in names_used(path.read_bytes(), ".".join(file.parent.parts)):
            yield file, line, name.split(".")


def is_public(parts):
    """`rowmill` lists its names, and so does each module among them, such as `toolkit`."""
    if not parts or parts[0] not in rowmill.__all__:
        return not parts
    inner = getattr(rowmill, parts[0])
    return not (parts[1:] and ismodule(inner)) or parts[1] in inner.__all__


def is_in_facade(parts):
    package, *names = parts
    return len(names) < 2 and set(names) <= set(getattr(import_module(package), "__all__", ()))


def project(member):
    return tomllib.loads((member / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def as_module(requirement):
    return re.match(r"[\w.-]+", requirement)[0].replace("-", "_").lower()


def declared(member):
    extras = project(member).get("optional-dependencies", {}).values()
    needs = [*project(member)["dependencies"], *(need for extra in extras for need in extra)]
    return {as_module(need) for need in needs}


def test_every_form_of_import_is_seen():
    source = "import a.b\nfrom c import d\ndef f():\n  from ..e import g\n  rowmill.engine.run()"
    found = {name for _, name in names_used(source, "rowmill.cli")}
    assert found == {"a.b", "c.d", "rowmill.e.g", "rowmill.engine"}


def test_the_import_linter_reads_every_package():
    config = ConfigParser()
    config.read(ROOT / ".importlinter", encoding="utf-8")
    packages = {path.parent.name for path in ROOT.glob("plugins/*/src/*/__init__.py")}
    assert set(config["importlinter"]["root_packages"].split()) == {"rowmill", *packages}


def test_the_core_depends_on_no_plugin():
    assert [need for need in declared(CORE) if need.startswith("rowmill")] == []


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: plugin.name)
class TestPlugin:
    def test_uses_only_public_names(self, plugin):
        wrong = [
            f"{file}:{line} uses {'.'.join(name)}"
            for file, line, name in uses(plugin)
            if name[0] == "rowmill" and not is_public(name[1:])
        ]
        assert wrong == []

    def test_imports_only_the_plugins_that_it_declares(self, plugin):
        allowed = {as_module(project(plugin)["name"]), *declared(plugin)}
        wrong = [
            f"{file}:{line} imports {'.'.join(name)}"
            for file, line, name in uses(plugin)
            if name[0].startswith("rowmill_") and name[0] not in allowed
        ]
        assert wrong == []

    def test_imports_other_plugins_only_by_their_facades(self, plugin):
        own = as_module(project(plugin)["name"])
        wrong = [
            f"{file}:{line} imports {'.'.join(name)}"
            for file, line, name in uses(plugin)
            if name[0].startswith("rowmill_") and name[0] != own and not is_in_facade(name)
        ]
        assert wrong == []

    def test_depends_on_the_core_and_not_on_the_meta_package(self, plugin):
        assert declared(plugin) & {"rowmill", "rowmill_core"} == {"rowmill_core"}


def test_the_manuals_partial_install_names_every_package_that_it_needs():
    manual = (ROOT / "docs" / "installing.md").read_text(encoding="utf-8")
    commands = re.findall(r"^pip install (\./[^#\n]*)", manual, re.MULTILINE)
    assert commands
    installed = set()
    for command in commands:
        members = [ROOT / folder for folder in command.split()]
        installed |= {as_module(project(member)["name"]) for member in members}
        needs = {as_module(need) for member in members for need in project(member)["dependencies"]}
        assert {need for need in needs if need.startswith("rowmill")} <= installed

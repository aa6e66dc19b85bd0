"""Writing a job file, with variables in place of its secrets."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from rowmill.errors import JobError
from rowmill.job.builder import KINDS
from rowmill.job.option_types import Option, alternatives, options_of
from rowmill.job.secrets import url_credentials
from rowmill.job.variables import environment
from rowmill.registry import Kind, Registry


def save_job(given: Mapping[str, Any], path: Path, registry: Registry) -> list[str]:
    """Write a valid job to a new file, and return the variables that stand for its secrets."""
    saver = _Saver(registry, Path.cwd())
    job = dict(given)
    job["source"] = saver.entry(Kind.SOURCE, given["source"])
    for key, kind in (("transform", Kind.TRANSFORM), ("output", Kind.DESTINATION)):
        if key in given:
            job[key] = [saver.entry(kind, entry) for entry in given[key]]
    if path.parent.resolve() != Path.cwd():
        job["directory"] = os.path.relpath(Path.cwd(), path.parent.resolve())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            YAML().dump(job, file)
    except OSError as error:
        raise JobError(f"cannot save {path}: {error.strerror}; choose another name") from None
    return list(saver.variables)


def without_secrets(
    entries: Sequence[tuple[Kind, Mapping[str, Any]]], registry: Registry, directory: Path
) -> tuple[list[dict[str, Any]], list[str]]:
    """Replace the secrets in a job's entries by variables.

    Return the entries and variable names.
    """
    saver = _Saver(registry, directory)
    return [saver.entry(kind, entry) for kind, entry in entries], list(saver.variables)


class _Saver:
    def __init__(self, registry: Registry, directory: Path) -> None:
        self.variables: dict[str, Any] = {}
        self._registry = registry
        self._environment = environment(directory)

    def entry(self, kind: Kind, given: Mapping[str, Any]) -> dict[str, Any]:
        if "with" not in given:
            return dict(given)
        component = self._registry.find(kind, given["uses"])
        return {**given, "with": self._options(component, given["with"], given["uses"])}

    def _options(self, component: type, given: Mapping[str, Any], uses: str) -> dict[str, Any]:
        options = options_of(component)
        return {name: self._value(options[name], value, uses) for name, value in given.items()}

    def _value(self, option: Option, value: Any, uses: str) -> Any:
        if option.secret and isinstance(value, dict):
            return {key: self._value(option, item, f"{uses}_{key}") for key, item in value.items()}
        if option.secret is True or (option.secret and url_credentials(str(value))):
            is_reference = re.fullmatch(r"\$\{\w+\}", str(value))
            return value if is_reference else self._variable(option, value, uses)
        for kind in alternatives(option.type) if isinstance(value, dict) else ():
            if kind in KINDS:
                return self.entry(KINDS[kind], value)
            if isinstance(kind, type) and options_of(kind):
                return self._options(kind, value, uses)
        return value

    def _variable(self, option: Option, value: Any, uses: str) -> str:
        """Prefer a variable that already holds the value; never take one that holds another."""
        known = {**self._environment, **self.variables}
        own = re.sub(r"\W", "_", f"ROWMILL_{uses}_{option.name}").upper()
        fresh = [option.env or own, own, *(f"{own}_{n}" for n in range(2, len(known) + 3))]
        holding = [name for name in (*fresh, *known) if known.get(name) == value and name != "_"]
        name = next(iter(holding), None) or next(name for name in fresh if name not in known)
        self.variables[name] = value
        return f"${{{name}}}"

"""The code that all contract checks share: building the component and collecting failures."""

import os
import pickle
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

from rowmill.contracts.context import FAILURES, Context
from rowmill.job.builder import Builder
from rowmill.job.option_types import options_of
from rowmill.job.secrets import Secrets
from rowmill.registry import Kind, installed_once

Options = Mapping[str, Any] | None

_SOUNDS_SECRET: Final = re.compile(r"(^|_)(password|passphrase|secret|token|api_key)$")


class ContractError(AssertionError):
    """A component breaks its contract. `problems` gives the reason for each failed check."""

    def __init__(self, name: str, problems: Mapping[str, str]) -> None:
        lines = (f"\n- {check}: {problem}" for check, problem in problems.items())
        super().__init__(f"{name} breaks its contract:{''.join(lines)}")
        self.problems = problems


class CheckFailedError(Exception):
    """Ends one check."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise CheckFailedError(otherwise)


def pickled(value: Any) -> Any:
    return pickle.loads(pickle.dumps(value))


class Checker:
    """Runs the checks on one component, and collects those that fail."""

    def __init__(self, kind: Kind, component: type | str, options: Options) -> None:
        self._class = (
            installed_once().find(kind, component) if isinstance(component, str) else component
        )
        self._options = options or {}
        self._secrets = Secrets()
        self._problems: dict[str, str] = {}
        self._contexts: list[Context] = []
        self.shown: list[object] = []
        """What a user or an output would see, and so must hold no secret."""
        self.component = self.build(Path.cwd())
        with self.check("options"):
            self._check_options()

    def build(self, directory: Path) -> Any:
        builder = Builder(
            installed_once(), directory, os.environ, secrets=self._secrets, expands=False
        )
        return builder.instance(self._class, self._options)

    def context(self, **settings: Any) -> Context:
        self._contexts.append(Context(**settings))
        return self._contexts[-1]

    @contextmanager
    def check(self, name: str) -> Iterator[None]:
        """Record a failure in the block under this name, and continue after it."""
        try:
            yield
        except CheckFailedError as error:
            self._problems.setdefault(name, str(error))
        except FAILURES as error:
            frames = "".join(traceback.format_tb(error.__traceback__)[-3:]).rstrip()
            self._problems.setdefault(name, f"{type(error).__name__}: {error}\n{frames}")

    def stop_if_failed(self, name: str) -> None:
        """End here if a check failed that all later ones build on."""
        if name in self._problems:
            self.end()

    def end(self) -> None:
        with self.check("secrets"):
            told = [(context.notes, list(context.counts)) for context in self._contexts]
            for thing in (self.component, *told, *self.shown):
                text = repr(thing)
                require(self._secrets.scrub(text) == text, f"a secret shows in {text:.500}")
        if self._problems:
            problems = {name: self._secrets.scrub(text) for name, text in self._problems.items()}
            raise ContractError(self._class.__name__, problems)

    def _check_options(self) -> None:
        require(self._class.__doc__, "the class needs a docstring, which 'rowmill plugins' shows")
        for name, option in options_of(self._class).items():
            require(option.help, f"declare {name!r} with rowmill.option('What it is for.')")
            if _SOUNDS_SECRET.search(name) and option.type in (str, str | None):
                require(option.secret, f"declare {name!r} with secret=True, or messages show it")

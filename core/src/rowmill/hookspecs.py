"""Every hook. A plugin is a module in the entry-point group `rowmill` that implements some.

Import inside a hook, not at the top of the module: every plugin is loaded for `--help`.
In place of a class, a hook may give "module:Class", which only a job that uses it imports.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from pathlib import Path

    import click

    from rowmill.contracts.destination import Destination
    from rowmill.contracts.guard import Guard
    from rowmill.contracts.key_builder import KeyBuilder
    from rowmill.contracts.language import Language
    from rowmill.contracts.runner import Runner
    from rowmill.contracts.source import Source
    from rowmill.contracts.transform import Transform

API_VERSION: Final = 1
"""Rises when a hook or contract changes so that plugins must too. See `ROWMILL_API` in the docs."""

hookspec = pluggy.HookspecMarker("rowmill")
"""The decorator that declares a plugin's own hook. See `rowmill_hookspecs`."""
hookimpl = pluggy.HookimplMarker("rowmill")
"""The decorator that marks a function as a plugin's implementation of a hook."""


@hookspec
def rowmill_sources() -> Mapping[str, type[Source] | str]:
    """Return source classes by the name that a job `uses`."""
    raise NotImplementedError


@hookspec
def rowmill_transforms() -> Mapping[str, type[Transform] | str]:
    """Return transform classes by the name that a job `uses`."""
    raise NotImplementedError


@hookspec
def rowmill_destinations() -> Mapping[str, type[Destination] | str]:
    """Return destination classes by the name that a job `uses`."""
    raise NotImplementedError


@hookspec
def rowmill_key_builders() -> Mapping[str, type[KeyBuilder] | str]:
    """Return key builder classes by the name that a destination's `key` `uses`."""
    raise NotImplementedError


@hookspec
def rowmill_languages() -> Mapping[str, type[Language] | str]:
    """Return expression language classes by the name that `language` gives."""
    raise NotImplementedError


@hookspec
def rowmill_guards() -> Mapping[str, type[Guard]]:
    """Return guard classes by name. Each watches every job that protects anything."""
    raise NotImplementedError


@hookspec
def rowmill_runners() -> Mapping[str, type[Runner] | str]:
    """Return runner classes by the name that `--runner` takes."""
    raise NotImplementedError


@hookspec(firstresult=True)
def rowmill_load_jobs(path: Path, registry: Any, keeps_unset: bool) -> Sequence[Any] | None:
    """Load another tool's file or folder as `rowmill.Job`s, or return None if it is not yours.

    `registry` is the `rowmill.Registry` of the installed plugins. `keeps_unset` is true when the
    jobs are only described, so that variables need not be set; pass it to `host.Builder`.
    """
    raise NotImplementedError


@hookspec
def rowmill_on_event(event: Any) -> None:
    """Receive a `rowmill.Event`. The run waits for this hook, and fails if it raises."""
    raise NotImplementedError


@hookspec
def rowmill_hookspecs() -> object:
    """Return a module of hooks of your own, each marked with `rowmill.hookspec`."""
    raise NotImplementedError


@hookspec
def rowmill_commands() -> Iterable[click.Command] | Mapping[str, Iterable[click.Command]]:
    """Return commands for the command line: a list, or lists by their heading in `--help`."""
    raise NotImplementedError

"""Find personal data, draft the job that protects it, and audit the output.

To add a detector, return a `Detector` from the hook `rowmill_detectors`. The class is imported when
first used, so that `rowmill --help` does not wait for Polars.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click
import lazy_loader

import rowmill
import rowmill_privacy.commands as commands
import rowmill_privacy.hookspecs as hookspecs

if TYPE_CHECKING:
    from rowmill_privacy import detector

# No __dir__: pluggy reads every name that dir() lists, which would import them all.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


@rowmill.hookimpl
def rowmill_hookspecs() -> object:
    return hookspecs


@rowmill.hookimpl
def rowmill_commands() -> dict[str, list[click.Command]]:
    return {"Protect personal data": [commands.scan, commands.audit]}


@rowmill.hookimpl
def rowmill_detectors() -> Iterable["detector.Detector"]:
    from rowmill_privacy.standard import DETECTORS

    return DETECTORS

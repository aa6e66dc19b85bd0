"""Find personal data, draft the job that protects it, and audit the output."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

import rowmill
from rowmill_privacy import commands, hookspecs

if TYPE_CHECKING:
    from rowmill_privacy.detector import Detector


@rowmill.hookimpl
def rowmill_hookspecs() -> object:
    return hookspecs


@rowmill.hookimpl
def rowmill_commands() -> dict[str, list[click.Command]]:
    return {"Protect personal data": [commands.scan, commands.audit]}


@rowmill.hookimpl
def rowmill_detectors() -> Iterable["Detector"]:
    from rowmill_privacy.standard import DETECTORS

    return DETECTORS

"""Start a project or a plugin, and test a job."""

import click

import rowmill
from rowmill_scaffold.init import init
from rowmill_scaffold.job_tests import test
from rowmill_scaffold.new_plugin import new_plugin


@rowmill.hookimpl
def rowmill_commands() -> dict[str, list[click.Command]]:
    return {"Write a job": [init, test], "Extend rowmill": [new_plugin]}

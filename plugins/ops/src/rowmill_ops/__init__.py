"""Commands to operate a pipeline: its jobs, runs, checkpoints, records and rejected rows."""

import sys

import click

import rowmill
from rowmill_ops import commands


@rowmill.hookimpl
def rowmill_commands() -> dict[str, list[click.Command]]:
    return {
        "Operate it": [
            commands.status,
            commands.deploy,
            commands.trace,
            commands.rejected,
            commands.list_jobs,
            commands.describe_job,
        ]
    }


@rowmill.hookimpl
def rowmill_on_event(event: "rowmill.Event") -> None:
    if isinstance(event, rowmill.Following) or "rowmill_ops.control_server" in sys.modules:
        from rowmill_ops import control_server

        control_server.on_event(event)
    if (
        isinstance(event, (rowmill.events.Committed, rowmill.events.RunEnded))
        and event.job.remembers
    ):
        from rowmill_ops import history

        history.record(event)

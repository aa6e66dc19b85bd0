"""A runner's options as flags of the command that names it."""

from __future__ import annotations

import os
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import click

from rowmill.cli.shared import registry_of
from rowmill.registry import Kind

if TYPE_CHECKING:
    from rowmill.contracts.runner import Runner

_PREFIX: Final = "runner_option_"


class WithRunnerFlags(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [word for arg in args for word in arg.split("=", 1)]
        name = next((name for flag, name in pairwise(words) if flag == "--runner"), None)
        if name and not ctx.resilient_parsing:
            from rowmill.cli.stage import flag_settings
            from rowmill.job.option_types import options_of

            for option in options_of(registry_of(ctx).find(Kind.RUNNER, name)).values():
                settings = flag_settings(option)
                settings.pop("negatable", None)
                flag = "--" + option.name.replace("_", "-")
                self.params.append(
                    click.Option([flag, _PREFIX + option.name], default=None, **settings)
                )
        return super().parse_args(ctx, args)


def build_runner(ctx: click.Context, flags: dict[str, Any]) -> Runner | None:
    if (name := flags["runner"]) is None:
        return None
    from rowmill.job.builder import Builder

    options = {
        flag.removeprefix(_PREFIX): value
        for flag, value in flags.items()
        if flag.startswith(_PREFIX) and value is not None
    }
    builder = Builder(registry_of(ctx), Path.cwd(), os.environ, expands=False)
    runner: Runner = builder.component(Kind.RUNNER, {"uses": name, "with": options})
    return runner

"""`rowmill reset`."""

from pathlib import Path

import click

from rowmill.cli import shared
from rowmill.errors import JobError, did_you_mean


@click.command()
@click.option(
    "--dir",
    "path",
    type=click.Path(path_type=Path),
    default=Path(),
    help="A folder of jobs, or one job file.  [default: .]",
)
@click.option("--job", "name", help="Only this job.")
@click.option(
    "--table", "tables", multiple=True, help="Load only this table again. It may be repeated."
)
@click.option("--drop", is_flag=True, help="Also remove what the source keeps in its server.")
@click.pass_context
def reset(
    ctx: click.Context, path: Path, name: str | None, tables: tuple[str, ...], drop: bool
) -> None:
    """Have the next run load everything again, in place of the earlier rows."""
    from rowmill.engine.reporting.events import Event, Noted
    from rowmill.engine.resuming.reset import reset as mark_for_reset
    from rowmill.job.loader import load_jobs
    from rowmill.toolkit import printable

    jobs = load_jobs(path, shared.registry_of(ctx))
    if name is not None and name not in (names := [job.name for job in jobs]):
        hint = did_you_mean(name, names) or f"; choose from {', '.join(names)}"
        raise JobError(f"there is no job {name!r} with a state of its own{hint}")
    jobs = [job for job in jobs if name in (None, job.name)]
    events: list[Event] = []
    concerned = mark_for_reset(jobs, drop=drop, tables=tables, on_event=events.append)
    for job in jobs:
        if job in concerned:
            outcome = f"reset; the next run loads {', '.join(tables) or 'everything'} again"
        else:
            outcome = "nothing to reset" + ("" if tables else "; each run loads everything")
        notes = (each for each in events if isinstance(each, Noted) and each.job is job)
        for line in (f"{job.name}: {outcome}", *(f"  {n.label}: {n.text}" for n in notes)):
            click.echo(printable(line))

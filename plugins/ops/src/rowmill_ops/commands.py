"""The commands. Each imports its modules only when it runs, so that `--help` stays quick."""

from __future__ import annotations

import sys
from itertools import chain
from pathlib import Path

import click

import rowmill

directory = click.option(
    "--dir",
    "path",
    type=click.Path(path_type=Path),
    default=Path(),
    help="A folder of jobs, an RDI folder or one job file.  [default: .]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines for machines.")


def _load(path: Path, *, connects: bool = True) -> list[rowmill.Job]:
    registry = click.get_current_context().find_object(rowmill.Registry)
    return rowmill.load_jobs(
        path, registry or rowmill.Registry.installed(), keeps_unset=not connects
    )


def _load_if_valid(path: Path) -> list[rowmill.Job]:
    """Return no jobs if the files have a mistake: their follower still runs, and must be found."""
    try:
        return _load(path, connects=False)
    except rowmill.JobError:
        return []


def _echo_err(message: str) -> None:
    click.echo(message, err=True)


@click.command()
@directory
@as_json
def list_jobs(path: Path, as_json: bool) -> None:
    """List the jobs, with what each reads, does and writes."""
    from rowmill_ops import display, job_views

    rows = [job.summary() for job in job_views.views_of(_load(path, connects=False))]
    display.echo(map(display.json_text, rows) if as_json else display.table(rows))


@click.command()
@click.argument("name")
@directory
@as_json
def describe_job(name: str, path: Path, as_json: bool) -> None:
    """Show one job's source, steps and outputs, without its secrets."""
    from rowmill_ops import display, job_views

    for job in job_views.named(name, job_views.views_of(_load(path, connects=False))):
        details = job.details()
        display.echo([display.json_text(details)] if as_json else display.description(details))


@click.command()
@click.argument("path", type=click.Path(path_type=Path), default=Path())
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    help="Records of each table.  [default: 10, or 100 from a follower]",
)
@click.option(
    "--seconds",
    type=click.FloatRange(min=0, min_open=True),
    default=20,
    show_default=True,
    metavar="NUMBER",
    help="How long to watch a follower.",
)
@click.option("--sample", is_flag=True, help="Read the first records, even if a follower runs.")
@click.option("--rejected", "only_rejected", is_flag=True, help="Look for rejected records only.")
@click.option("--show-sensitive", is_flag=True, help="On a terminal, show protected values too.")
@as_json
def trace(
    path: Path,
    limit: int | None,
    seconds: float,
    sample: bool,
    only_rejected: bool,
    show_sensitive: bool,
    as_json: bool,
) -> None:
    """Show records at each step: a follower's as they come, or else the first. Writes nothing."""
    from rowmill_ops import control_client, display, tracing

    if not sample and (followed := control_client.find(path, _load_if_valid(path))):
        if show_sensitive:
            _echo_err("Warning: a follower gives out no protected value; add --sample to see them.")
        request = {"seconds": seconds, "only_rejected": only_rejected, "as_json": as_json}
        display.echo(control_client.trace(followed, {**request, "limit": limit or 100}, _echo_err))
        return
    if show_sensitive and not (sys.stdout.isatty() and sys.stderr.isatty()):
        click.echo("Warning: --show-sensitive works only on a terminal; it is off.", err=True)
        show_sensitive = False
    records = tracing.trace_jobs(
        _load(path), limit=limit or 10, only_rejected=only_rejected, show_sensitive=show_sensitive
    )
    for record in records:
        display.echo([display.json_text(record)] if as_json else display.trace(record))
    if not records:
        click.echo("No record is rejected." if only_rejected else "There are no records.", err=True)


@click.command()
@directory
@click.option("--job", "name", help="Only this job's rows.")
@click.option("--table", help="Only this table's rows.")
@click.option(
    "-n", "--limit", type=click.IntRange(min=1), default=20, show_default=True, help="Rows to show."
)
@click.option("--oldest", is_flag=True, help="Start with the oldest, not the newest.")
@as_json
def rejected(
    path: Path, name: str | None, table: str | None, limit: int, oldest: bool, as_json: bool
) -> None:
    """Show the rows that runs have set aside: where each came from, its key and the reason."""
    from rowmill_ops import display, rejects

    jobs = _load(path, connects=False)
    records, total = rejects.find(jobs, name=name, table=table, limit=limit, oldest=oldest)
    for record in records:
        display.echo([display.json_text(record)] if as_json else display.reject(record))
    summary = f"Showing {len(records):,} of {total:,} rejected." if total else "No rejected rows."
    click.echo(summary, err=True)


@click.command()
@directory
@click.option("--job", "name", help="Only this job.")
@click.option(
    "-n", "--limit", type=click.IntRange(min=1), default=5, show_default=True, help="Runs to show."
)
@as_json
def status(path: Path, name: str | None, limit: int, as_json: bool) -> None:
    """Show each job's follower and last runs, and where its outputs stand."""
    from rowmill_ops import control_client, display, job_status

    live = {
        each.stats["job"]: each.stats for each in control_client.find(path, _load_if_valid(path))
    }
    try:
        jobs, problem = _load(path), "the files no longer hold this job"
    except rowmill.JobError as error:
        if not live:
            raise
        jobs, problem = [], str(error)
    loaded = {job.name for job in jobs}
    orphans = [each for each in live if each not in loaded and name in (None, each)]
    chosen = [] if name in orphans else job_status.chosen(jobs, name)
    for found in chain(
        (job_status.status_of(job, limit) for job in chosen),
        (job_status.unloaded(each, problem) for each in orphans),
    ):
        found["follower"] = live.get(found["job"])
        display.echo([display.json_text(found)] if as_json else job_status.lines(found))


@click.command()
@directory
def deploy(path: Path) -> None:
    """Check the jobs against the live schema, and hand them to their follower."""
    from rowmill_ops import control_client, display

    display.echo(
        control_client.deploy(path, lambda connects: _load(path, connects=connects), _echo_err)
    )

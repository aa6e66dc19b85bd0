"""`rowmill init`."""

import shlex
from pathlib import Path

import click

from rowmill import JobError


@click.command(short_help="Create a small runnable project, or a commented job.")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default=Path())
@click.option("--source", help="Write a commented job for this source, not the sample.")
@click.option("--destination", help="The commented job's destination.")
@click.pass_context
def init(ctx: click.Context, directory: Path, source: str | None, destination: str | None) -> None:
    """Create a runnable project on a sample SQLite database, with a new key in .env.

    With --source and --destination, write a commented job for them instead.
    """
    from rowmill_guard import provide_key
    from rowmill_scaffold import commented, sample

    if bool(source) != bool(destination):
        raise JobError("give both --source and --destination, or neither for the sample project")
    if source and destination:
        files = {"job.yaml": commented.job(ctx.find_root().obj, source, destination).encode()}
        next_step = "Fill in job.yaml, then: rowmill check"
    else:
        files = {"customers.yaml": sample.JOB.encode(), "shop.sqlite": sample.database()}
        next_step = "Next: rowmill run"
    if taken := [str(directory / name) for name in files if (directory / name).exists()]:
        raise JobError(f"{taken[0]} exists already; choose another folder")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (directory / name).write_bytes(content)
        is_new = provide_key(directory)
    except OSError as error:
        raise JobError(f"cannot write {error.filename or directory}: {error.strerror}") from None
    click.echo(f"Created {', '.join(str(directory / name) for name in files)}.", err=True)
    if is_new:
        click.echo(
            f"A new key is in {directory / '.env'}. Keep it: digests depend on it.", err=True
        )
    click.echo(f"{next_step} {shlex.quote(str(directory))}", err=True)

"""`rowmill preview`."""

from __future__ import annotations

import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rowmill.cli import shared

if TYPE_CHECKING:
    from rowmill.data.values import Row

_NARROWEST_COLUMN = 12


@click.command()
@shared.job_path
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    help="Rows of each table.",
)
@shared.show_sensitive
@click.pass_context
def preview(ctx: click.Context, path: Path, limit: int, show_sensitive: bool) -> None:
    """Show the first output rows: a table on a terminal, else JSON Lines. Nothing is written."""
    from rowmill.data.json import encode_json_lines
    from rowmill.engine.running.preview import stream
    from rowmill.job.loader import load_jobs

    jobs = load_jobs(path, shared.registry_of(ctx))
    batches = list(stream(jobs, limit=limit, show_sensitive=show_sensitive))
    for table, group in groupby(batches, lambda batch: batch.schema.table):
        rows = [row for batch in group for row in batch.documents()]
        click.echo(f"{table}: {len(rows)} {'row' if len(rows) == 1 else 'rows'}", err=True)
        if not (rows and sys.stdout.isatty() and _print_table(rows)):
            with suppress(BrokenPipeError):  # The reader has seen enough.
                click.echo(encode_json_lines(rows), nl=False)


def _print_table(rows: list[Row]) -> bool:
    """Print rows as a table, unless it has too many columns to be read."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from rowmill.data.json import encode_json

    def cell(value: object) -> Text:
        # JSON's escapes keep control characters in a value from acting on the terminal.
        text = encode_json(value).decode()
        return Text(text[1:-1] if text[0] == '"' else text, style="dim" if value is None else "")

    console, table = Console(), Table()
    names = list(dict.fromkeys(name for row in rows for name in row))
    if len(names) * _NARROWEST_COLUMN > console.width:
        return False
    for name in names:
        table.add_column(cell(name), overflow="ellipsis")
    for row in rows:
        table.add_row(*(cell(row[name]) if name in row else "" for name in names))
    console.print(table)
    return True

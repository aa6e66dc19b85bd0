"""Format records as lines of text, with control characters escaped."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from rowmill import Row
from rowmill.toolkit import encode_json, printable
from rowmill_ops.visibility import HIDDEN


def echo(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def json_text(value: Any) -> str:
    return encode_json(value).decode()


def _value(value: Any) -> str:
    return HIDDEN if value is HIDDEN else json_text(value)


def _fields(row: Row) -> str:
    return ", ".join(f"{name}: {_value(value)}" for name, value in row.items())


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else "-" if value is None else str(value)


def table(rows: Sequence[Row]) -> Iterator[str]:
    lines = [[name.upper() for name in rows[0]], *(list(map(_cell, r.values())) for r in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield "  ".join(map(str.ljust, line, widths)).rstrip()


def description(job: Row) -> Iterator[str]:
    for name in ("name", "server", "db", "schema", "table", "on_error"):
        yield f"{name + ':':10}{_cell(job[name])}"
    for key, entries in {"source": [job["source"]], "transform": job["transform"]}.items():
        yield from _entries(key, entries)
    yield from _entries("output", job["output"])


def _entries(key: str, entries: Sequence[Row]) -> Iterator[str]:
    yield f"{key}:" if entries else f"{key}: none"
    for entry in entries:
        tables = f" on {_cell(entry['tables'])}" if "tables" in entry else ""
        yield f"  {entry['uses']}{tables}" + (f"  ({entry['origin']})" if entry["origin"] else "")
        yield from (f"    {name}: {json_text(value)}" for name, value in entry["with"].items())


def trace(record: Row) -> Iterator[str]:
    yield f"{record['position']}: {record['operation']}, job {record['job']}"
    if committed := record["committed"]:
        delay = (record["arrived"] - committed).total_seconds() * 1000
        yield f"  committed  {_moment(committed)}"
        yield f"  arrived    {_moment(record['arrived'])}  {delay:,.0f} ms later"
    for name in ("before", "record"):
        if record[name] is not None:
            yield f"  {name}  {_fields(record[name])}"
    for step in record["steps"]:
        effect = {0: f"{record['outcome']}", 1: "" if step["changes"] else "no change"}
        remark = effect.get(step["rows"], f"{step['rows']} rows")
        yield f"  {step['step']}  {step['microseconds']} µs  {remark}".rstrip()
        yield from map(_change, step["changes"])
    yield from (f"  result  {_fields(row)}" for row in record["result"])
    for output in record["outputs"]:
        yield f"  {output['output']}" + ("  rejected" if "error" in output else "")
        yield from (f"    {label}: {text}" for label, text in output.get("actions", ()))
        yield from indented(output.get("error"))
    yield from indented(record["reason"])
    yield ""


def _moment(when: datetime) -> str:
    return when.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _change(change: Row) -> str:
    values = [_value(change[side]) for side in ("from", "to") if side in change]
    sign = "~" if len(values) == 2 else "+" if "to" in change else "-"
    return f"    {sign} {change['field']}: {' -> '.join(values)}"


def reject(record: Row) -> Iterator[str]:
    key = f"  key {_fields(record['key'])}" if record["key"] else ""
    yield f"{record['time']}  job {record['job']}  {record['position']}{key}"
    yield from indented(f"{record['step']}: {record['reason']}")


def indented(message: str | None) -> Iterator[str]:
    yield from (f"    {line}" for line in message.split("\n")) if message else ()

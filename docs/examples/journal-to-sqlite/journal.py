"""A source that resumes: it reads the changes that were appended to a file since the last run."""

from pathlib import Path

import msgspec

import rowmill
from rowmill.toolkit import RESET_ADVICE, decode_json, read_versioned

IMAGES = {"insert": ["after"], "update": ["before", "after"], "delete": ["before"], "truncate": []}


@rowmill.component
class Journal(rowmill.Source):
    """Read one table's changes from a file that only grows, with one JSON object on each line."""

    path: Path = rowmill.option("The journal.")
    key: str = rowmill.option("The field that identifies a row.", default="id")

    def open(self, context):
        return JournalReader(self.path, self.key, context)


class Position(msgspec.Struct):
    version: int = 1
    offset: int = 0


class JournalReader(rowmill.Reader):
    resumes = True
    yields_changes = True

    def __init__(self, path, key, context):
        self.path, self.key, self.context = path, key, context
        self.schema = rowmill.Schema(path.stem, key=(key,), open=True)
        self.schemas = [self.schema]
        self.locations = [str(path.resolve())]
        # Later lines wait for the next run, so that every pass ends at the same position.
        self.end = path.stat().st_size

    def partitions(self, demand):
        since = read_versioned(demand.since, Position, newest=1) if demand.since else Position()
        if since.offset > self.end:
            raise rowmill.RunError(f"{self.path} is shorter than in the last run; {RESET_ADVICE}")
        return [since.offset]

    def read(self, partition):
        changes = []
        for place, line in self.lines(partition):
            try:
                change = self.parse(line)
            except rowmill.BadRowError as error:
                self.context.reject_unread(self.schema.table, place, error)
                continue
            is_truncation = change.op is rowmill.Op.TRUNCATE
            if is_truncation or len(changes) == rowmill.BATCH_ROWS:
                yield rowmill.Batch.from_changes(self.schema, changes)
                changes = []
            if is_truncation:
                yield rowmill.Batch.truncation(self.schema)
            else:
                changes.append(change)
        yield rowmill.Batch.from_changes(self.schema, changes)

    def lines(self, start):
        self.offset = start
        with self.path.open("rb") as file:
            file.seek(start)
            for line in file:
                if not line.endswith(b"\n") or self.offset + len(line) > self.end:
                    return  # The line was not complete when the source was opened.
                yield f"{self.path.name}, byte {self.offset}", line
                self.offset += len(line)

    def parse(self, line):
        entry = decode_json(line)
        if not isinstance(entry, dict) or entry.get("op") not in list(IMAGES):
            raise rowmill.BadRowError(f"'op' must be one of {', '.join(IMAGES)}")
        images = {name: entry.get(name) for name in IMAGES[entry["op"]]}
        for name, row in images.items():
            if not isinstance(row, dict) or row.get(self.key) is None:
                raise rowmill.BadRowError(f"{name!r} must be a row with the field {self.key!r}")
        return rowmill.Change(op=rowmill.Op(entry["op"]), **images)

    def position(self):
        return msgspec.to_builtins(Position(offset=self.offset))


@rowmill.hookimpl
def rowmill_sources():
    return {"journal": Journal}

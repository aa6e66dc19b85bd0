import shutil
import sys
from collections import defaultdict
from pathlib import Path

import rowmill
from rowmill import Start, component, option
from rowmill.toolkit import replace_file


@component
class WriteLines(rowmill.Destination):
    """Write JSON Lines."""

    path: str = option("A file, a folder that ends in /, or - for standard output.")

    @property
    def writes_stdout(self):
        return self.path == "-"

    @classmethod
    def in_dataset(cls, dataset, options):
        return {"path": f"{Path(options.get('path', ''), dataset)}/"}

    def plan(self, schemas, context):
        if self.writes_stdout:
            return _Stdout()
        path = context.directory / self.path
        return _Folder(path, schemas, context.job) if self.path.endswith("/") else _File(path)


class _Stdout(rowmill.Load, rowmill.Writer):
    staged = False

    def writer(self, schema, part, context):
        return self

    def write(self, batch):
        sys.stdout.buffer.write(rowmill.encode_json_lines(batch.documents()))
        sys.stdout.flush()


class _Buffer(rowmill.Writer):
    def __init__(self, table):
        self.table, self.lines = table, []

    def write(self, batch):
        self.lines.append(rowmill.encode_json_lines(batch.documents()))

    def finish(self):
        return self.table, b"".join(self.lines)


class _File(rowmill.Load):
    def __init__(self, path):
        self.path, self.locations = path, [str(path)]

    def writer(self, schema, part, context):
        return _Buffer(schema.table)

    def commit(self, receipts, context):
        self.path.write_bytes(b"".join(lines for _, lines in receipts))


class _Folder(_File, rowmill.CheckpointStore):
    """Each commit adds one numbered file to the folder of each table."""

    def __init__(self, path, schemas, job):
        self.path, self.locations = path, [str(path / schema.table) for schema in schemas]
        self.checkpoints, self.checkpoint = self, path / f"{job}.checkpoint"
        self.next_checkpoint = None
        self.replaces = True

    def start(self, start, *, reconciles):
        self.replaces = start is not Start.RESUME

    def read(self):
        return self.checkpoint.read_text() if self.checkpoint.exists() else None

    def write(self, text):
        self.path.mkdir(parents=True, exist_ok=True)
        replace_file(self.checkpoint, text.encode())

    def stage(self, text):
        self.next_checkpoint = text

    def commit(self, receipts, context):
        tables = defaultdict(bytes)
        for table, lines in receipts:
            tables[self.path / table] += lines
        for folder, lines in tables.items():
            if self.replaces:
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(folder / f"{len(list(folder.iterdir())):05}.jsonl", lines)
        if self.next_checkpoint:
            self.write(self.next_checkpoint)

"""A destination that takes changes: it mirrors tables as JSON documents in a SQLite file."""

import sqlite3
from contextlib import closing
from pathlib import Path

import rowmill
from rowmill.toolkit import Mark, decode_json, encode_json

ONE_ROW = "job = ? AND name = ? AND key = ?"


@rowmill.component
class Documents(rowmill.Destination):
    """Keep each row as a JSON document in a SQLite file, under its table's name and its key."""

    path: Path = rowmill.option("The SQLite file.")

    def plan(self, schemas, context):
        for schema in schemas:
            if not schema.key:
                raise rowmill.JobError(f"{schema.table} has no key to find its rows by")
        return DocumentsLoad(self.path, context.job)


def connect(path):
    """Start a transaction. The engine writes in one thread and commits in another."""
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    db.execute("BEGIN IMMEDIATE")
    db.execute("CREATE TABLE IF NOT EXISTS rows (job, name, key, body, UNIQUE (job, name, key))")
    db.execute("CREATE TABLE IF NOT EXISTS checkpoints (job PRIMARY KEY, body)")
    return db


class Checkpoints(rowmill.CheckpointStore):
    def __init__(self, path, job):
        self.path, self.job, self.staged = path, job, None

    def read(self):
        if not self.path.exists():
            return None
        with closing(sqlite3.connect(self.path)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'checkpoints'").fetchone():
                return None  # The first run was killed before its commit.
            row = db.execute("SELECT body FROM checkpoints WHERE job = ?", [self.job]).fetchone()
        return row and row[0]

    def write(self, text):
        with closing(connect(self.path)) as db:
            self.put(db, text)
            db.commit()

    def stage(self, text):
        self.staged = text

    def put(self, db, text):
        db.execute("REPLACE INTO checkpoints VALUES (?, ?)", [self.job, text])


class DocumentsLoad(rowmill.Load):
    """A round is one transaction, so its rows and its checkpoint appear together or not at all."""

    accepts_changes = True

    def __init__(self, path, job):
        self.path, self.job = path, job
        self.locations = [str(path.resolve())]
        self.checkpoints = Checkpoints(path, job)
        self.db = None

    def merges(self, schema):
        return True

    def start(self, start, *, reconciles):
        if reconciles:
            raise rowmill.JobError("it cannot reconcile deletes; use a source of changes")
        self.replaces = start is not rowmill.Start.RESUME

    def begin(self):
        self.is_new = not self.path.exists()
        self.db = connect(self.path)
        if self.replaces:
            self.db.execute("DELETE FROM rows WHERE job = ?", [self.job])

    def writer(self, schema, part, context):
        return DocumentsWriter(self.db, schema, context)

    def commit(self, receipts, context):
        if self.checkpoints.staged:
            self.checkpoints.put(self.db, self.checkpoints.staged)
        self.db.commit()
        self.db.close()
        self.db = None

    def abort(self):
        if self.db:
            self.db.close()  # This rolls the transaction back.
            self.db = None
            if self.is_new:
                self.path.unlink()


class DocumentsWriter(rowmill.Writer):
    def __init__(self, db, schema, context):
        self.db, self.schema, self.context = db, schema, context
        self.table = [context.job, schema.table]
        self.deleted = {}

    def write(self, batch):
        if batch.is_truncation:
            self.db.execute("DELETE FROM rows WHERE job = ? AND name = ?", self.table)
            return
        marks = batch.marks or [Mark(rowmill.Op.SNAPSHOT)] * len(batch)
        for index, (row, mark) in enumerate(zip(batch.documents(), marks, strict=True)):
            key = [row.get(name) for name in self.schema.key]
            if None in key:
                self.context.reject(batch, index, rowmill.BadRowError("its key is null"))
            else:
                self.apply([*self.table, encode_json(key).decode()], row, mark)

    def apply(self, where, row, mark):
        if mark.op is rowmill.Op.DELETE:
            self.deleted = self.stored(where)
            self.db.execute(f"DELETE FROM rows WHERE {ONE_ROW}", where)
        elif mark.op is not rowmill.Op.BEFORE:
            if mark.unchanged:  # If the update changed the key, its old row was just deleted.
                old = self.stored(where) or self.deleted
                row = row | {name: old[name] for name in mark.unchanged if name in old}
            body = encode_json(row).decode()
            self.db.execute("REPLACE INTO rows VALUES (?, ?, ?, ?)", [*where, body])

    def stored(self, where):
        found = self.db.execute(f"SELECT body FROM rows WHERE {ONE_ROW}", where).fetchone()
        return decode_json(found[0].encode()) if found else {}


@rowmill.hookimpl
def rowmill_destinations():
    return {"documents": Documents}

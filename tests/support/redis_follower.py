"""A change source whose rounds a test writes out, and a job that takes it to Redis."""

import attrs

import rowmill
from rowmill import Batch, Change, Op
from rowmill.host import run


@attrs.frozen
class Log(rowmill.Source):
    """Gives `snapshot` to an output without a checkpoint, and `changes` to one that has one.

    Among the batches, a function is called once those before it are on their way.
    """

    snapshot: list
    changes: list = ()
    yields_changes: bool = True
    resumes: bool = True

    def open(self, context):
        return _Reader(self)


class _Reader(rowmill.Reader):
    repeatable = True

    def __init__(self, source):
        self.source = source
        self.resumes, self.yields_changes = source.resumes, source.yields_changes
        batches = [each for each in (*source.snapshot, *source.changes) if not callable(each)]
        self.schemas = list({batch.schema.table: batch.schema for batch in batches}.values())

    def partitions(self, demand):
        self.since = demand.since or 0
        return [self.source.changes if self.since else self.source.snapshot]

    def read(self, partition):
        for each in partition:
            if callable(each):
                each()
            else:
                yield each

    def position(self):
        return self.since + 1


def snapshot(schema, *rows):
    return Batch.from_changes(schema, [Change(op=Op.SNAPSHOT, after=row) for row in rows])


def job(server, source, name="job", on_error="stop", **options):
    output = rowmill.destination("redis", **{"url": server.url, **options})
    return rowmill.read(source).job([output], name=name, on_error=on_error)


def load(server, *batches, then=(), **options):
    """Run a change stream's job: `batches` are its snapshot, and `then` its changes."""
    return run([job(server, Log(batches, then), **options)])


def follow(server, *batches, **options):
    return run([job(server, Log([], batches), **options)])

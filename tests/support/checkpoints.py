"""A source that resumes, and a destination in memory that stores its checkpoint."""

import attrs

import rowmill
from rowmill import Batch, Field, Schema, Start, Type
from rowmill.toolkit import Next

SCHEMA = Schema("t", [Field("id", Type.INTEGER), Field("email", Type.TEXT)], key=("id",))


@attrs.define
class Log(rowmill.Source):
    """The numbers below `end`, at most `round_rows` in a round."""

    end: int
    round_rows: int = 100
    outages: int = 0
    acknowledged: list = attrs.field(factory=list)

    def open(self, context):
        if self.outages:
            self.outages -= 1
            raise rowmill.TransientError("the connection was refused")
        return LogReader(self)


class LogReader(rowmill.Reader):
    resumes = True
    schemas = (SCHEMA,)

    def __init__(self, log):
        self.log = log

    def partitions(self, demand):
        self.demand, first = demand, demand.since or 0
        last = self.log.end if demand.shares_end else min(self.log.end, first + self.log.round_rows)
        return [range(first, last)]

    def read(self, partition):
        self.at = partition.stop
        yield Batch.from_documents(SCHEMA, [{"id": n, "email": f"u{n}@x.test"} for n in partition])

    def position(self):
        return self.at

    def acknowledge(self):
        self.log.acknowledged.append(self.at)
        return Next.ROUND if self.at < self.log.end else Next.END

    def describe(self, position):
        return {"next": str(position)}


class Store(rowmill.Destination, rowmill.Load, rowmill.Writer, rowmill.CheckpointStore):
    """Publishes its rows and its checkpoint together."""

    def __init__(self):
        self.ids, self.text, self.starts, self.commits, self.error = [], None, [], 0, None
        self.checkpoints, self.staged_text = self, None

    def plan(self, schemas, context):
        return self

    def start(self, start, *, reconciles):
        self.starts.append(start)

    def begin(self):
        self.new = list(self.ids) if self.starts[-1] is Start.RESUME else []

    def writer(self, schema, part, context):
        return self

    def write(self, given):
        if isinstance(given, str):
            self.text = given
        else:
            self.new += [row["id"] for row in given.documents()]

    def read(self):
        return self.text

    def stage(self, text):
        self.staged_text = text

    def commit(self, receipts, context):
        if self.error:
            error, self.error = self.error, None
            raise error
        self.ids, self.text, self.commits = self.new, self.staged_text, self.commits + 1


def hashed(log, **options):
    return rowmill.read(log).add_step("hash", **{"fields": "email", **options})

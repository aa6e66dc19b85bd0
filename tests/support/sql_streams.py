"""A source whose tables have declared types and differ from run to run."""

import rowmill
from rowmill import Batch, Field, Schema, Type
from support.sql_targets import Script, inserts, job_for, load

ELSEWHERE = {"dialect": "another"}


def integer(name, bits=32, **facts):
    bounds = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    details = ELSEWHERE | {"bounds": bounds}
    return Field(name, Type.INTEGER, source_type="int", details=details, **facts)


def text(name, length=None, **facts):
    return Field(name, Type.TEXT, source_type="text", length=length, details=ELSEWHERE, **facts)


def number(name, precision, scale):
    sizes = {"precision": precision, "scale": scale}
    return Field(name, Type.DECIMAL, source_type="numeric", details=ELSEWHERE, **sizes)


def table(*fields, name="t", key=("id",), **facts):
    facts.setdefault("source_columns", frozenset(field.name for field in fields))
    return Schema(name, fields, key=key, **facts)


ID = integer("id", nullable=False)


def reread(schema, *rows):
    return [Batch.truncation(schema), inserts(schema, *rows)]


class Stream:
    """Each call is one more run, with the source's tables as they then are."""

    def __init__(self, target, *, changes=True, **options):
        self.target, self.changes, self.options, self.runs = target, changes, options, 0

    def script(self, schemas, batches=()):
        rounds = [*[[]] * self.runs, list(batches)]
        return Script(schemas, rounds, changes=self.changes)

    def run(self, schemas, *batches, **options):
        report = load(self.script(schemas, batches), self.target, **self.options | options)
        self.runs += 1
        return report

    def write(self, schema, *rows, **options):
        return self.run([schema], *([inserts(schema, *rows)] if rows else []), **options)

    def reset(self, schema):
        rowmill.host.reset([job_for(self.script([schema]), self.target, **self.options)])
        self.runs = 0

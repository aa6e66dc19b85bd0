"""A failure of the machine ends the run with its cause, and is never a row's fault."""

import errno
import os
import sqlite3
from pathlib import Path

import polars as pl
import pytest

import rowmill
from support.memory import Memory

ROWS = [{"id": n, "email": f"user{n}@example.test"} for n in range(4)]


def fail_with(number):
    def fail():
        raise OSError(number, os.strerror(number), "user1@example.test")

    return fail


def wrapped():
    try:
        fail_with(errno.ENOSPC)()
    except OSError:
        raise rowmill.BadRowError("cannot convert it") from None


def full_sqlite():
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE t(x); PRAGMA max_page_count = 2")
    database.execute("INSERT INTO t VALUES (zeroblob(100000))")


def panic():
    raise pl.exceptions.PanicException("an `Err` value: Os { code: 24, kind: TooManyOpenFiles }")


class Raising(rowmill.Transform, rowmill.Step):
    def __init__(self, fail):
        self.fail = fail

    def bind(self, schema, context):
        self.schema = schema
        return self

    def apply(self, batch):
        return self.fail()


def run(fail, shape, on_error):
    resource = rowmill.resource(ROWS).add_step("hash", fields="id")
    if shape == "rows":
        resource.add_map(lambda row: fail())
    else:
        resource.add_step(Raising(fail))
    return resource.run(Memory(), on_error=on_error)


@pytest.mark.parametrize("on_error", ["stop", "reject"])
@pytest.mark.parametrize("shape", ["rows", "batches"])
@pytest.mark.parametrize(
    ("fail", "cause"),
    [
        (fail_with(errno.EMFILE), "Too many open files; raise the limit"),
        (fail_with(errno.ENOSPC), "No space left on device; free some space"),
        (fail_with(errno.ECONNREFUSED), "Connection refused"),
        (lambda: bytes(2**62), "free some memory"),
        (lambda: __import__("not_installed_anywhere"), "ModuleNotFoundError"),
        (wrapped, "No space left on device"),
        (full_sqlite, "No space left on device"),
        (panic, "Too many open files"),
    ],
)
def test_the_run_ends_with_the_cause(fail, cause, shape, on_error):
    with pytest.raises(rowmill.RunError, match=cause) as caught:
        run(fail, shape, on_error)
    assert "Fix the row" not in str(caught.value)
    assert "example.test" not in str(caught.value)
    assert not Path(".rowmill").exists()


@pytest.mark.parametrize("shape", ["rows", "batches"])
@pytest.mark.parametrize("fail", [fail_with(errno.ENOENT), lambda: int("(os error 24)")])
def test_a_row_s_own_error_is_rejected_whatever_the_caller_is_handling(fail, shape):
    try:
        fail_with(errno.ENOSPC)()
    except OSError:
        assert run(fail, shape, "reject").rejected == len(ROWS)

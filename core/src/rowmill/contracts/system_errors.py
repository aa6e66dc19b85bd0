"""Tells system failures, such as a full disk, from bad rows, so no valid row is rejected."""

import errno
import re
import traceback
from collections.abc import Iterator
from typing import Final

import polars as pl

from rowmill.errors import BadRowError, RowmillError

_EXHAUSTED: Final = frozenset(
    {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.EAGAIN}
    | {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE}
)
_UNREACHABLE: Final = frozenset(
    {errno.ECONNREFUSED, errno.ECONNRESET, errno.ECONNABORTED, errno.EPIPE, errno.ETIMEDOUT}
    | {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH}
)
_SQLITE: Final = {"NOMEM": errno.ENOMEM, "FULL": errno.ENOSPC, "IOERR": errno.EIO}
# Rust libraries give the number only in their text, in one of these two forms.
_RUST_CODE: Final = re.compile(r"\(os error (\d+)\)|\bOs \{ code: (\d+),")
_FROM_RUST: Final = (OSError, pl.exceptions.PanicException, pl.exceptions.ComputeError)


def concerns_row(error: BaseException) -> bool:
    """Say whether an error that was raised on a row may be that row's fault."""
    if system_errno(error):
        return False
    if isinstance(error, RowmillError):
        return isinstance(error, BadRowError)
    return not isinstance(error, ImportError | ConnectionError | TimeoutError)


def system_errno(error: BaseException) -> int | None:
    """Return the errno of the resource or network failure behind an error, if there is one."""
    # A BadRowError caused by an unreachable server means that the row held the server's address.
    wanted = _EXHAUSTED if isinstance(error, BadRowError) else _EXHAUSTED | _UNREACHABLE
    return next((number for number in map(_errno, _causes(error)) if number in wanted), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or _handled_within(error)


def _handled_within(error: BaseException) -> BaseException | None:
    """Return the error's context, unless it is an exception that rowmill's caller is handling."""
    earlier = error.__context__
    if earlier is None or earlier.__traceback__ is None:
        return None
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return earlier if earlier.__traceback__.tb_frame in frames else None


def _errno(error: BaseException) -> int | None:
    if isinstance(error, MemoryError):
        return errno.ENOMEM
    if isinstance(error, OSError) and error.errno:
        return error.errno
    if isinstance(error, RuntimeError) and error.args == ("can't start new thread",):
        return errno.EAGAIN
    if isinstance(error, _FROM_RUST) and (found := _RUST_CODE.search(str(error))):
        return int(found[1] or found[2])
    if name := getattr(error, "sqlite_errorname", None):
        return _SQLITE.get(name.split("_")[1])
    return None

"""One expression as a SQLite statement, with a parameter in place of each field."""

import re
from collections.abc import Mapping
from contextlib import closing
from typing import Final

import apsw
import apsw.ext
import attrs

from rowmill import JobError, Type
from rowmill_rdi.sqlite.result_type import result_type

_OPENING: Final = b"SELECT ("
_NAME: Final = re.compile(rb'"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|[\w$\x80-\xff]+')
_ALLOWED: Final = (apsw.SQLITE_SELECT, apsw.SQLITE_FUNCTION, apsw.SQLITE_READ)
_VOLATILE: Final = re.compile(
    r"\brandom(blob)?\s*\(|\bcurrent_(date|time|timestamp)\b|'now'"
    r"|\b(date|time|datetime|julianday|unixepoch)\s*\(\s*\)|\bstrftime\s*\(\s*'[^']*'\s*\)",
    re.IGNORECASE,
)
MOST_REFERENCES: Final = 1000


def connect() -> apsw.Connection:
    """Open an empty database in memory that can compute and do nothing else."""
    connection = apsw.Connection(":memory:")
    connection.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)  # "text" is a field, never a string
    connection.execute("SELECT * FROM json_each(1), json_tree(1)").fetchall()  # declares them
    connection.authorizer = lambda action, *_: (
        apsw.SQLITE_OK if action in _ALLOWED else apsw.SQLITE_DENY
    )
    return connection


@attrs.frozen
class Statement:
    sql: str
    references: Mapping[str, str]
    """Each parameter, in the order of binding, and the field that it stands for."""
    volatile: bool
    result_type: Type | None

    @property
    def only_copies(self) -> bool:
        return re.fullmatch(r"SELECT \(\s*:rowmill_0\s*\)", self.sql) is not None


def prepare(text: str) -> Statement:
    """Find an expression's fields: they are the columns that SQLite's parser reports as unknown."""
    sql, names = _OPENING + text.encode() + b"\n)", list[str]()
    with closing(connect()) as connection:
        while len(names) <= MOST_REFERENCES:
            try:
                details = apsw.ext.query_info(connection, sql.decode(), explain=True)
            except apsw.AuthError:
                raise JobError("the SQL may only compute a value from the row's fields") from None
            except (apsw.Error, ValueError) as error:
                start, end, name = _unknown_column(sql, error)
                sql = b"%s :rowmill_%d %s" % (sql[:start], len(names), sql[end:])
                names.append(name)
                continue
            is_one = len(details.description) == 1 and not details.query_remaining
            if not is_one or details.bindings_count != len(names):
                raise JobError("the SQL must be one expression, with no parameters")
            # SQLite numbers parameters in the order of the text, but resolves them in another
            # order.
            references = {
                str(p): names[int(str(p).removeprefix("rowmill_"))] for p in details.bindings_names
            }
            logical = result_type(details.explain or ())
            return Statement(sql.decode(), references, bool(_VOLATILE.search(text)), logical)
    raise JobError(f"the SQL names fields more than {MOST_REFERENCES:,} times, the limit")


def _unknown_column(sql: bytes, error: Exception) -> tuple[int, int, str]:
    start = getattr(error, "error_offset", -1)
    token = _NAME.match(sql, start) if start >= 0 else None
    if not (token and str(error).startswith("no such column")):
        problem = str(error).replace('near ")"', "at its end or at a bracket")
        raise JobError(f"invalid SQLite expression: {problem}") from None
    name = token[0].decode()
    if sql[token.end() :].lstrip().startswith(b"."):
        path = str(error).removeprefix("no such column: ")
        raise JobError(f'quote the whole path of a nested field, as in "{path}"') from None
    if name[0] in '"`[':
        name = name[1:-1].replace(name[0] * 2, name[0])
    return start, token.end(), name

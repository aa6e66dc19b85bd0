"""A query's input rows. They are spooled to disk, since the last row can change a SQL type."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Final

import attrs
import polars as pl

from rowmill import BadRowError, Field, JobError, RunError, Type
from rowmill.toolkit import Column, Spool, common_type, count_digits
from rowmill_duckdb import exchange, long_numbers
from rowmill_duckdb.connection import Connection, connect, quoted
from rowmill_duckdb.places import DecimalPlaces

_MOST_FIELDS: Final = 2_000
_PARSED: Final = (Type.DATE, Type.TIME, Type.TIMESTAMP, Type.TIMESTAMPTZ, Type.INTERVAL)


@attrs.define
class ColumnProfile:
    """The types and sizes of one column's values so far, which decide its SQL type."""

    types: set[Type] = attrs.field(factory=set)
    whole_digits: int = 0
    scale: int = 0
    is_unsigned: bool = False
    places: DecimalPlaces = attrs.field(factory=DecimalPlaces)

    @classmethod
    def declared(cls, field: Field) -> "ColumnProfile":
        return cls({field.type}, scale=field.scale or 0)

    def observe(self, column: Column) -> None:
        logical, values = column.field.type, column.values.drop_nulls()
        if values.is_empty():
            return
        self.types.add(logical)
        if logical is Type.INTEGER:
            ends = values.gather([values.arg_min() or 0, values.arg_max() or 0])
            self.is_unsigned |= ends[1] >= 2**63
            values = ends.cast(pl.String)
        if logical in (Type.INTEGER, Type.DECIMAL):
            whole_digits, scale = count_digits(exchange.plain(values))
            self.whole_digits = max(self.whole_digits, whole_digits)
            self.scale = max(self.scale, scale)
            if column.field.scale is None:
                self.places.observe(values)

    @property
    def type(self) -> Type | None:
        return common_type(self.types) if self.types else None

    def sql_type(self, name: str) -> str:
        if self.type is None:
            return '"NULL"'
        if self.type is Type.DECIMAL:
            if self.whole_digits + self.scale > exchange.WIDEST:
                raise RunError(
                    f"the numbers in {name!r} need more than {exchange.WIDEST} digits between "
                    "them; cast the field to text or float first"
                )
            return exchange.decimal_type(self.whole_digits, self.scale)
        if self.is_unsigned and self.type is Type.INTEGER:
            return "UBIGINT"
        return exchange.to_duckdb(Column.from_python(Field(name, self.type), []))[1]


class HeldRows:
    """Collects a query's input, and then loads it into the DuckDB table `rows`."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self.count = 0
        self.profiles = {field.name: ColumnProfile.declared(field) for field in fields}
        self._stack = ExitStack()
        self._file: tempfile.SpooledTemporaryFile[bytes] | None = None
        self._spool: Spool[tuple[Sequence[Column], int]] | None = None
        self._checker: Connection | None = None

    def check(self, column: Column) -> Column:
        """Raise BadRowError unless SQL can hold each value exactly."""
        if column.field.type in (*_PARSED, Type.DECIMAL):
            values, sql_type = exchange.to_duckdb(column)
            if column.field.type in _PARSED and not self._parses(values, sql_type):
                raise BadRowError(
                    f"SQL's {column.field.type} cannot hold the value of {column.field.name!r}"
                )
        return column

    def _parses(self, values: pl.Series, sql_type: str) -> bool:
        self._checker = self._checker or self._stack.enter_context(closing(connect()))
        self._checker.register("batch", exchange.ArrowStream(pl.DataFrame({"v": values})))
        query = f"SELECT count(v) = count(TRY_CAST(v AS {sql_type})) FROM batch"
        return bool(self._checker.execute(query).fetchall()[0][0])

    def add(self, columns: Sequence[Column], rows: int, *, may_save: bool) -> None:
        for column in columns:
            self.profiles.setdefault(column.field.name, ColumnProfile()).observe(column)
        if len(self.profiles) > _MOST_FIELDS:
            raise RunError(f"the rows have over {_MOST_FIELDS:,} fields; name those that you need")
        # The file has no name, so nothing is left of it however the process ends.
        self._file = self._file or self._stack.enter_context(tempfile.SpooledTemporaryFile())  # noqa: SIM115
        if may_save:  # Until then, the file stays in memory.
            self._file.rollover()
        self._spool = self._spool or Spool(self._file)
        self._spool.add((columns, rows))
        self.count += rows

    def load(self, connection: Connection) -> None:
        """Make the table `rows`, whose rowid counts in input order."""
        spellings: dict[str, str] = {}
        for name in self.profiles:
            if (other := spellings.setdefault(name.encode().lower().decode(), name)) != name:
                raise JobError(f"SQL cannot tell {other!r} from {name!r}; rename one of them first")
            if not name or "\0" in name:
                raise JobError(f"SQL cannot have a field named {name!r}; rename it first")
        types = [
            f"{quoted(name)} {profile.sql_type(name)}" for name, profile in self.profiles.items()
        ]
        connection.execute(f"CREATE TABLE rows ({', '.join(types) or '_ BOOLEAN'})")
        # One transaction around these would keep every registered batch in memory.
        for columns, rows in self._spool or ():
            series, selected = {"number": pl.int_range(rows, eager=True)}, []
            for at, column in enumerate(columns):
                if column.values.null_count() < rows:
                    series[f"c{at}"] = self._in_final_type(column)
                    selected.append(f"c{at} AS {quoted(column.field.name)}")
            connection.register("rowmill batch", exchange.ArrowStream(pl.DataFrame(series)))
            selected = selected or [f"NULL AS {quoted(next(iter(self.profiles), '_'))}"]
            connection.execute(
                f'INSERT INTO rows BY NAME SELECT {", ".join(selected)} FROM "rowmill batch"'
            )
        self.close()

    def _in_final_type(self, column: Column) -> pl.Series:
        name = column.field.name
        if self.profiles[name].type is not Type.JSON:
            return exchange.to_duckdb(column)[0]
        return long_numbers.wrap(column.widen(Type.JSON).values)

    def close(self) -> None:
        self._stack.close()

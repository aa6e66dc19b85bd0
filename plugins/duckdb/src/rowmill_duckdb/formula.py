"""An SQL expression bound to a table, and run on its batches."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, Final

import duckdb
import polars as pl

from rowmill import (
    BadRowError,
    BadRowsError,
    Batch,
    Expression,
    Field,
    Formula,
    JobError,
    Schema,
    Type,
    did_you_mean,
)
from rowmill.toolkit import Column
from rowmill_duckdb import exchange
from rowmill_duckdb.connection import connect, quoted
from rowmill_duckdb.errors import expression_failure, rounding_error, summary
from rowmill_duckdb.syntax import Syntax, analyse, catchable, rounds_implicitly

_ROW_NUMBER: Final = '"rowmill row number"'
# Only this many bad rows of a batch get their exact cause, since each costs a query.
_EXPLAINED_ROWS: Final = 5


class SqlExpression(Expression):
    def __init__(self, text: str) -> None:
        self._syntax = analyse(text)

    def bind(self, schema: Schema, *, for_key: bool = False) -> Formula:
        syntax = self._syntax
        names = sorted({_resolve(name, schema) for name in syntax.names})
        if len({name.lower() for name in names}) < len(names):
            raise JobError("SQL cannot tell apart fields that differ in case alone; rename one")
        if syntax.is_bare_name:
            return _Copy(names[0], schema)
        return _Query(syntax, names, schema, for_key=for_key)


def _resolve(name: str, schema: Schema) -> str:
    """Find the field with exactly this name, or else the only one that differs in case alone."""
    if name in schema.by_name:
        return name
    alike = [known for known in schema.names if known.lower() == name.lower()]
    if len(alike) == 1:
        return alike[0]
    if schema.open:
        return name
    hint = did_you_mean(name, schema.names) or "; text goes in 'single quotes'"
    raise JobError(f"{schema.table} has no field {name!r}{hint}")


class _Copy(Formula):
    def __init__(self, name: str, schema: Schema) -> None:
        self.copies = self._name = name
        self.reads = frozenset({name})
        self.field = schema.certain(name)

    def evaluate(self, batch: Batch) -> Column | list[Any]:
        if batch.is_columnar:
            return batch.column(self._name)
        return [row.get(self._name) for row in batch.documents()]


class _Query(Formula):
    """Runs once for each group of rows with the same types, so no row affects another's result."""

    def __init__(self, syntax: Syntax, names: list[str], schema: Schema, *, for_key: bool) -> None:
        self.reads = frozenset(names)
        self.volatile = syntax.volatile
        self._names = names
        self._sql = syntax.key_sql if for_key else syntax.sql
        self._connection = connect()
        self._fields: dict[str, Field] = {}
        known = [field for name in names if (field := schema.certain(name))]
        self._unscaled = [f.name for f in known if f.type is Type.DECIMAL and f.scale is None]
        if len(known) == len(names):
            try:
                _, field = self._prepare([Column.from_python(field, []) for field in known], 0)
            # No row has been read, so DuckDB's message cannot quote a value.
            except duckdb.Error as error:
                self.close()
                raise JobError(f"the expression does not fit the table: {summary(error)}") from None
            self.field = Field("", field.type) if self._unscaled else field

    def evaluate(self, batch: Batch) -> Column | list[Any]:
        groups = self._groups(batch)
        columns, reasons = [], dict[int, str]()
        for rows in groups:
            try:
                columns.append(self._run(batch.take(rows)))
            except BadRowsError as error:
                reasons |= {rows[index]: reason for index, reason in error.reasons.items()}
        if reasons:
            raise BadRowsError(batch, reasons)
        if self.field and any(column.field.type is not self.field.type for column in columns):
            raise BadRowError("an integer is too large for this expression; cast it to decimal")
        if len(groups) == 1:
            return columns[0]
        order = pl.Series([index for rows in groups for index in rows]).arg_sort()
        if self.field:
            return Column(self.field, pl.concat(c.values for c in columns).gather(order))
        values = [value for column in columns for value in column.to_python()]
        return [values[index] for index in order]

    def _groups(self, batch: Batch) -> list[Sequence[int]]:
        traits: list[Iterable[object]]
        if batch.schema.open:
            traits = [
                [_type_key(row.get(name)) for row in batch.documents()] for name in self._names
            ]
        else:
            traits = [exchange.decimal_places(batch.column(n).values) for n in self._unscaled]
        groups: dict[object, list[int]] = {}
        for index, trait in enumerate(zip(*traits, strict=True)):
            groups.setdefault(trait, []).append(index)
        return list(groups.values()) or [range(len(batch))]

    def _run(self, batch: Batch) -> Column:
        columns = [batch.column(name) for name in self._names]
        try:
            rows, field = self._prepare(columns, len(batch), untyped_nulls=batch.schema.open)
        # Binding reads no row, so DuckDB's message cannot quote a value.
        except duckdb.Error as error:
            reason = f"the expression does not fit this row: {summary(error)}"
            raise BadRowsError(batch, dict.fromkeys(range(len(batch)), reason)) from None
        query = f"SELECT {self._sql} AS result, {_ROW_NUMBER} FROM {rows}"
        try:
            result = self._connection.sql(
                f"SELECT {exchange.exported('result', field)} FROM ({query}) ORDER BY {_ROW_NUMBER}"
            )
            values = pl.DataFrame(result.materialize()).to_series()
        except duckdb.Error as error:
            cause = expression_failure(error)
            reasons = self._reasons(batch, rows) if len(batch) > 1 else {0: cause}
            raise BadRowsError(batch, reasons) if reasons else BadRowError(cause) from None
        if len(values) != len(batch):
            raise BadRowError("the expression did not give exactly one value for the row")
        return exchange.from_duckdb(values, field)

    def _reasons(self, batch: Batch, rows: str) -> dict[int, str]:
        """Return the cause for each failing row.

        One query finds the rows, but not the causes. So the first few rows are also run one by one.
        """
        probe = f"SELECT TRY([{catchable(self._sql)}]) IS NULL FROM {rows} ORDER BY {_ROW_NUMBER}"
        try:
            bad = pl.DataFrame(self._connection.sql(probe).materialize()).to_series().arg_true()
        # TRY does not accept a volatile function.
        except duckdb.Error:
            return {}
        reasons = {}
        for index in bad[:_EXPLAINED_ROWS]:
            try:
                self._run(batch.take([index]))
            except BadRowError as error:
                reasons[index] = str(error)
            else:
                return {}
        causes = ", or ".join(dict.fromkeys(reasons.values()))
        guess = f"the expression fails, probably as on earlier rows: {causes}"
        return {index: reasons.get(index, guess) for index in bad}

    def _prepare(
        self, columns: list[Column], rows: int, *, untyped_nulls: bool = False
    ) -> tuple[str, Field]:
        """Register the columns. Return the subquery that reads them, and the results' type."""
        series, inputs = {"number": pl.int_range(rows, eager=True)}, [f"number AS {_ROW_NUMBER}"]
        types = [f"0 AS {_ROW_NUMBER}"]
        for at, column in enumerate(columns):
            series[f"c{at}"], sql_type = exchange.to_duckdb(column)
            is_untyped = untyped_nulls and column.values.null_count() == rows
            for selected, source in ((inputs, f"c{at}"), (types, "NULL")):
                value = "NULL" if is_untyped else f"CAST({source} AS {sql_type})"
                selected.append(f"{value} AS {quoted(column.field.name)}")
        self._connection.register("batch", exchange.ArrowStream(pl.DataFrame(series)))
        source = f"(SELECT {', '.join(inputs)} FROM batch)"
        query = f"SELECT {self._sql} FROM {source}"
        if query not in self._fields:
            if rounds_implicitly(
                self._connection, f"SELECT {self._sql} FROM (SELECT {', '.join(types)})"
            ):
                raise rounding_error()
            self._fields[query] = exchange.field_of("", self._connection.sql(query).types[0])
        return source, self._fields[query]

    def close(self) -> None:
        self._connection.close()


def _type_key(value: Any) -> object:
    """Return what decides a value's SQL type."""
    if isinstance(value, Decimal):
        return value.as_tuple().exponent
    if type(value) is int:
        return int, -(2**63) <= value < 2**63
    return type(value), getattr(value, "tzinfo", None) is None

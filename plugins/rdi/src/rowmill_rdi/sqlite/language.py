"""Evaluating SQLite expressions on batches."""

import os
from collections.abc import Iterable
from contextlib import closing
from decimal import Decimal
from functools import cached_property
from typing import Any, Final

import apsw

from rowmill import (
    JSON_NULL,
    BadRowError,
    Batch,
    Expression,
    Field,
    Formula,
    JobError,
    Language,
    Schema,
    Type,
    component,
    did_you_mean,
    option,
)
from rowmill.toolkit import Column
from rowmill_rdi.sqlite.statement import Statement, connect, prepare

_BOUND_AS_THEY_ARE: Final = frozenset({type(None), bool, int, float, str, bytes})
_FLOAT_DIGITS: Final = 15
_STAND_IN: Final = os.urandom(16)
"""The prefix of a blob that stands for a number inside SQLite, so that no digit is lost."""

_Exact = dict[tuple[int, Any], Decimal]
"""The exact numbers that may be returned, by row and by the value that was bound for them."""


@component
class Sqlite(Language):
    """One SQLite expression over a row's fields. It is what `sql` means in an RDI folder."""

    absent_is_null: bool = option("Read a field that the table lacks as null.", default=False)

    def compile(self, text: str) -> Expression:
        return _Expression(prepare(text), self.absent_is_null)


class _Expression(Expression):
    def __init__(self, statement: Statement, absent_is_null: bool) -> None:
        self._statement = statement
        self._absent_is_null = absent_is_null

    def bind(self, schema: Schema, *, for_key: bool = False) -> Formula:
        for name in () if schema.open or self._absent_is_null else self._names:
            if name not in schema.by_name and name.partition(".")[0] not in schema.by_name:
                hint = did_you_mean(name, schema.names) or "; text goes in 'single quotes'"
                raise JobError(f"{schema.table} has no field {name!r}{hint}")
        return _Formula(self._statement, schema, for_key)

    @property
    def _names(self) -> Iterable[str]:
        return self._statement.references.values()


class _Formula(Formula):
    def __init__(self, statement: Statement, schema: Schema, for_key: bool) -> None:
        self._statement = statement
        self._schema = schema
        self._for_key = for_key
        self.volatile = statement.volatile
        names = statement.references.values()
        self.reads = frozenset(self._path(name)[0] for name in names)
        field = schema.certain(next(iter(names))) if statement.only_copies else None
        if field and field.type in (Type.INTEGER, Type.TEXT, Type.BYTES):
            self.field, self.copies = field, field.name
        elif statement.result_type:
            self.field = Field("", statement.result_type)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_connection"}

    @cached_property
    def _connection(self) -> apsw.Connection:
        connection = connect()
        if self._for_key:
            connection.create_scalar_function("concat", lambda *parts: _joined("", *parts))
            connection.create_scalar_function("concat_ws", _joined)
        return connection

    @cached_property
    def _compared(self) -> set[str]:
        from rowmill_rdi.sqlite.comparisons import compared_with_numbers  # slow to import

        def is_text(parameter: str) -> bool:
            field = self._schema.by_name.get(self._statement.references[parameter])
            return field is not None and field.type is Type.TEXT

        return compared_with_numbers(self._statement.sql, is_text)

    @cached_property
    def _returned(self) -> set[str]:
        from rowmill_rdi.sqlite.comparisons import returned

        return set() if self._for_key else self._of_json(returned(self._statement.sql))

    @cached_property
    def _put_into_json(self) -> set[str]:
        from rowmill_rdi.sqlite.comparisons import put_into_json

        return set() if self._for_key else self._of_json(put_into_json(self._statement.sql))

    def _of_json(self, parameters: set[str]) -> set[str]:
        """Leave out the decimal columns, which are text to RDI. A number in JSON is not."""
        columns = {field.name for field in self._schema.fields if field.type is Type.DECIMAL}
        return {each for each in parameters if self._statement.references[each] not in columns}

    def _path(self, name: str) -> list[str]:
        return [name] if name in self._schema.by_name else name.split(".")

    def evaluate(self, batch: Batch) -> Column | list[Any]:
        if self.copies:
            return batch.column(self.copies)
        references = self._statement.references
        exact: _Exact = {}
        columns = [self._bound(batch, each, name, exact) for each, name in references.items()]
        rows = zip(*columns, strict=True) if columns else [()] * len(batch)
        try:
            results = self._connection.cursor().executemany(self._statement.sql, rows).fetchall()
        except OverflowError:
            raise BadRowError("an integer is beyond SQLite's 64 bits; use jmespath") from None
        if len(results) != len(batch):
            raise JobError("the SQL must be one expression, which gives one value for each row")
        if exact:
            return [exact.get((row, value), value) for row, (value,) in enumerate(results)]
        return [value for (value,) in results]

    def _bound(self, batch: Batch, parameter: str, name: str, exact: _Exact) -> list[Any]:
        """Return one parameter's values, and add to `exact`."""
        field = self._schema.certain(name)
        if batch.is_columnar and field and field.type is not Type.JSON:
            values = batch.column(name).values.to_list()
            if field.type is Type.DECIMAL and parameter in self._compared:
                return [None if text is None else _number(text) for text in values]
            return values
        values = _read(batch, name, self._path(name))
        if _BOUND_AS_THEY_ARE.issuperset(map(type, values)):
            return values
        bound = [self._scalar(value, parameter, name) for value in values]
        for row, value in enumerate(values):
            if isinstance(value, Decimal) and parameter in self._returned:
                if parameter not in self._compared:
                    bound[row] = _STAND_IN + parameter.encode()
                exact.setdefault((row, bound[row]), value)
        return bound

    def _scalar(self, value: Any, parameter: str, name: str) -> Any:
        if type(value) in _BOUND_AS_THEY_ARE:
            return value
        if value is JSON_NULL:
            return None
        if isinstance(value, Decimal):
            if parameter in self._compared:
                return _number(str(value))
            if parameter not in self._put_into_json:
                return str(value)
            if len(value.normalize().as_tuple().digits) > _FLOAT_DIGITS:
                raise BadRowError(f"SQLite's JSON would round field {name!r}; use jmespath")
            return float(value)
        if isinstance(value, dict | list):
            raise BadRowError(f'field {name!r} holds an object or array; name a value as "a.b"')
        return Column.infer(name, [value]).values[0]

    def close(self) -> None:
        if connection := vars(self).pop("_connection", None):
            connection.close()


def _read(batch: Batch, name: str, path: list[str]) -> list[Any]:
    values: list[Any]
    if not batch.is_columnar:
        values = [row.get(path[0]) for row in batch.documents()]
    elif path[0] in batch.schema.by_name:
        values = batch.column(path[0]).to_python()
    else:
        return [None] * len(batch)
    for inner in path[1:]:
        values = [value.get(inner) if type(value) is dict else None for value in values]
    if len(path) > 1 and not batch.is_columnar:  # the dot may be part of a field's own name
        rows = batch.documents()
        return [row.get(name, value) for row, value in zip(rows, values, strict=True)]
    return values


def _number(text: str) -> int | float:
    if "." in text and len(text) <= _FLOAT_DIGITS:
        return float(text)
    whole, _, fraction = text.partition(".")
    is_small_integer = len(whole) < 19 and whole.lstrip("-").isdigit() and not fraction.strip("0")
    return int(whole) if is_small_integer else float(text)


def _joined(*arguments: Any) -> str:
    """`concat_ws` for keys: leaving out a null would give different rows one key."""
    if None in arguments:
        raise BadRowError("a part of the key is null; filter such rows out, or use coalesce")
    separator, *parts = map(
        str if {str, int}.issuperset(map(type, arguments)) else _text, arguments
    )
    return separator.join(parts)


def _text(value: Any) -> str:
    if isinstance(value, str | int):
        return str(value)
    with closing(apsw.Connection(":memory:")) as connection:
        return str(connection.execute("SELECT CAST(? AS TEXT)", (value,)).get)

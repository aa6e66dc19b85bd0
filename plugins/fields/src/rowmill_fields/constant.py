"""A constant from the job file, which acts as an expression."""

from typing import Any

from rowmill import BadRowError, Batch, Expression, Formula, JobError, Schema
from rowmill.toolkit import Column, own_row


class Constant(Expression, Formula):
    reads = frozenset()

    def __init__(self, value: Any) -> None:
        try:
            self._value = own_row({"value": value})["value"]
        except BadRowError as error:
            raise JobError(str(error)) from None
        self._column = Column.infer("", [self._value])
        self.field = self._column.field

    def bind(self, schema: Schema, *, for_key: bool = False) -> Formula:
        return self

    def evaluate(self, batch: Batch) -> Column | list[Any]:
        if batch.schema.open:
            return [self._value] * len(batch)
        return Column(self._column.field, self._column.values.new_from_index(0, len(batch)))

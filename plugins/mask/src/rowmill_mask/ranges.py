"""The method `range`, which takes `width` for numbers or `unit` for dates."""

from typing import Literal

import polars as pl

from rowmill import Context, Field, JobError, Schema, Step, component, option
from rowmill_mask.dates import DateRange
from rowmill_mask.method import Method
from rowmill_mask.numbers import NumberRange


@component
class Range(Method):
    """Replace each number or date with the lower end of its range."""

    width: float | None = option("The width of a range of numbers.", default=None)
    unit: Literal["day", "month", "quarter", "year", "decade"] | None = option(
        "The period that a date is truncated to.", default=None
    )

    def __attrs_post_init__(self) -> None:
        if (self.width is None) == (self.unit is None):
            raise JobError("range needs either 'width', for numbers, or 'unit', for dates")
        if self.width is not None and not 1e-18 <= self.width <= 1e18:
            raise JobError("'width' must lie between 1e-18 and 1e18")

    def bind(self, schema: Schema, context: Context) -> Step:
        return self._variant().bind(schema, context)

    def apply(self, values: pl.Series, field: Field) -> pl.Series:
        return self._variant().apply(values, field)

    def _variant(self) -> Method:
        if self.width:
            return NumberRange(fields=self.fields, width=self.width)
        return DateRange(fields=self.fields, unit=self.unit or "")

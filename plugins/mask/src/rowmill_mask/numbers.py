"""The method `range` for numbers: each becomes the lower end of its range."""

import re
from decimal import ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import Final

import polars as pl

from rowmill import BadRowError, Field, Type, component
from rowmill.toolkit import Column
from rowmill_mask.method import NUMBERS, FieldMismatchError, Method, integer_bounds

_NUMBER: Final = re.compile(r"[+-]?(\d{1,400}(\.\d{0,400})?|\.\d{1,400})([eE][+-]?\d{1,3})?", re.A)
_EXACT: Final = Context(prec=4000, rounding=ROUND_FLOOR)


@component
class NumberRange(Method):
    width: float

    accepts = NUMBERS | {Type.TEXT}

    @cached_property
    def _width(self) -> Decimal:
        return Decimal(format(Decimal(str(self.width)).normalize(), "f"))

    def output(self, field: Field) -> Field:
        if field.type is Type.INTEGER or field.precision is not None:
            step = Decimal(1).scaleb(-(field.scale or 0))
            if _EXACT.remainder(self._width, step) and _EXACT.remainder(step, self._width):
                raise FieldMismatchError(
                    field, f"counts in steps of {step}; make 'width' a multiple of that"
                )
        if field.type is Type.TEXT:  # -9 may become -10
            return Field(field.name, Type.TEXT, nullable=field.nullable)
        return field

    def apply(self, values: pl.Series, field: Field) -> pl.Series:
        if field.type is Type.INTEGER:
            wide, width = pl.lit(values).cast(pl.Int128), max(int(self._width), 1)
            end = (wide - wide % width).clip(integer_bounds(field)[0])
            return pl.select(end.cast(values.dtype)).to_series()
        texts = Column(field, values).text()
        distinct = texts.drop_nulls().unique()
        ends = pl.Series([self._lower_end(text, field) for text in distinct], dtype=pl.String)
        return texts.replace(distinct, ends).cast(values.dtype)

    def _lower_end(self, text: str, field: Field) -> str:
        if not text:  # a missing number in a CSV file
            return text
        if not _NUMBER.fullmatch(text):
            raise BadRowError(
                "a value is not a finite number such as 1234.5; convert it first, or choose "
                "another method"
            )
        whole, rest = _EXACT.divmod(Decimal(text), self._width)
        end = _EXACT.multiply(_EXACT.subtract(whole, int(rest < 0)), self._width)
        end = end or end.copy_abs()
        if field.type is Type.DECIMAL and field.precision is not None:
            step = Decimal(1).scaleb(-(field.scale or 0))
            lowest = _EXACT.multiply(1 - 10**field.precision, step)
            end = _EXACT.quantize(max(end, lowest), step)
        return format(end, "f")

"""A cell's value as the text that a clean CSV file would hold."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Final

_CONTROL: Final = re.compile("_x(00[01][0-9A-Fa-f])_")
_FIXED_DIGITS: Final = re.compile(r"0(?:\\?[- ]?0)+")
_LITERALS: Final = re.compile(r'"[^"]*"|\[[^]]*]|\\.')


def cell_text(value: Any, number_format: str | None, mark: str) -> str | None:
    """Return a cell's text. A number keeps its stored digits, however few the sheet shows."""
    shown = number_format or ""
    match value:
        case bool():
            return str(value).lower()
        case int() | float():
            return _number(value, shown).replace(".", mark)
        case datetime() if value.time() == time() and "h" not in _LITERALS.sub("", shown).lower():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return _duration(value)
    return _CONTROL.sub(lambda found: chr(int(found[1], 16)), value) if value else None


def _number(value: int | float, shown: str) -> str:
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
        number = Decimal(repr(value))
        return format(number, "f") if abs(number.adjusted()) < 20 else repr(value)
    digits = str(int(value))
    # A format such as 00000 pads with zeros, as for the postcode 01067.
    if value >= 0 and _FIXED_DIGITS.fullmatch(shown):
        return digits.zfill(shown.count("0"))
    return digits


def _duration(value: timedelta) -> str:
    minutes, rest = divmod(abs(value), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
    sign = "-" if value < timedelta() else ""
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"

"""Converting one value to another type, only where no information is lost."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Any, Final, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

from rowmill import JSON_NULL, BadRowError, JobError, component, option
from rowmill.toolkit import decode_json, encode_json

Target = Literal[
    "text",
    "integer",
    "float",
    "decimal",
    "boolean",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "uuid",
    "json",
]

_NUMBER: Final = re.compile(
    r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?|inf|infinity|nan)", re.ASCII | re.IGNORECASE
)
_BELOW_MICROSECONDS: Final = re.compile(r"[.,]\d{6}0*[1-9]")
_EXACT: Final = Context(prec=38, traps=[Inexact, InvalidOperation])
_BOOLEANS: Final = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_TEMPORAL: Final = ("date", "time", "timestamp", "timestamptz")


@component
class Conversion:
    field: str = option("The field's name or path.")
    to: Target = option("The new type.")
    scale: int | None = option("For decimal: the number of places.", default=None)
    format: str | None = option("For dates and times: a layout such as %d.%m.%Y.", default=None)
    time_zone: str | None = option("The zone of timestamps that have none.", default=None)
    null_if: tuple[str, ...] = option("Texts that stand for null.", default=())

    def __attrs_post_init__(self) -> None:
        if self.scale is not None and not (self.to == "decimal" and 0 <= self.scale <= 38):
            raise JobError("'scale' goes with 'to: decimal', and is from 0 to 38")
        if self.format and self.to not in _TEMPORAL:
            raise JobError(f"'format' goes with {', '.join(_TEMPORAL)}")
        if self.format and self.to != "time" and not re.search("%[YyGcx]", self.format):
            raise JobError("'format' has no year; add %Y")
        if self.time_zone and not self.to.startswith("timestamp"):
            raise JobError("'time_zone' goes with timestamp and timestamptz")
        try:
            if self.time_zone:
                ZoneInfo(self.time_zone)
        except (LookupError, ValueError, OSError):
            raise JobError("'time_zone' is unknown; give one such as Europe/Oslo or UTC") from None

    def convert(self, value: Any) -> Any:
        """Convert a value that is not null, or raise BadRowError."""
        is_text = type(value) is str
        if is_text and value in self.null_if:
            return None
        if self.to == "json":
            value = decode_json(value) if is_text else value
            return JSON_NULL if value is None else value
        if type(value) is bool and self.to in ("integer", "float", "decimal"):
            value = int(value)
        text = value if is_text else _text(value)
        if self.to == "text":
            return text
        parse: Callable[[str], Any] = getattr(self, f"_{self.to}")
        try:
            return parse(text.strip())
        except (ValueError, LookupError, ArithmeticError):
            hint = " in ISO 8601; give its 'format'" if self.to in _TEMPORAL else ""
            hint = " in that 'format'" if self.format else hint
            raise BadRowError(
                f"the value is no {self.to}{hint}; if it means null, list it under 'null_if'"
            ) from None

    def _boolean(self, text: str) -> bool:
        return _BOOLEANS[text.lower()]

    def _uuid(self, text: str) -> UUID:
        return UUID(text)

    def _integer(self, text: str) -> int:
        number = _number(text)
        if (whole := int(number)) != number:
            raise BadRowError("the value has a fraction; round it first, in add_field")
        if not -(2**63) <= whole < 2**63:
            raise BadRowError("the value is too large for an integer; cast it to decimal")
        return whole

    def _float(self, text: str) -> float:
        number = _number(text)
        result = float(number)
        if number.is_finite() and number not in (Decimal(repr(result)), Decimal(result)):
            raise BadRowError("the value has more digits than a float holds; cast it to decimal")
        return result

    def _decimal(self, text: str) -> str:
        number = _number(text)
        if self.scale is not None:
            try:
                number = number.quantize(Decimal(1).scaleb(-self.scale), context=_EXACT)
            except ArithmeticError:
                raise BadRowError(
                    f"the value has more than {self.scale} places or 38 digits; raise 'scale', or "
                    "round it first, in add_field"
                ) from None
        return format(number, "f")

    def _moment(self, text: str) -> datetime:
        _refuse_nanoseconds(text)
        return datetime.strptime(text, self.format) if self.format else datetime.fromisoformat(text)

    def _date(self, text: str) -> date:
        moment = self._moment(text)
        if moment.time() != time() or moment.utcoffset():
            raise BadRowError("the value has a time of day; cut it off first, in add_field")
        return moment.date()

    def _time(self, text: str) -> time:
        _refuse_nanoseconds(text)
        clock = self._moment(text).timetz() if self.format else time.fromisoformat(text)
        if clock.tzinfo:
            raise BadRowError("the value has a time zone, which a time cannot hold")
        return clock

    def _timestamp(self, text: str) -> datetime:
        moment = self._moment(text)
        if moment.tzinfo is None:
            return moment
        if not self.time_zone:
            raise BadRowError("the value has a time zone; cast to timestamptz, or set 'time_zone'")
        return moment.astimezone(ZoneInfo(self.time_zone)).replace(tzinfo=None)

    def _timestamptz(self, text: str) -> datetime:
        moment = self._moment(text)
        if moment.tzinfo is None:
            if not self.time_zone:
                raise BadRowError("the value has no time zone; set 'time_zone'")
            moment = moment.replace(tzinfo=ZoneInfo(self.time_zone))
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise BadRowError("the clocks of 'time_zone' skipped or repeated this time")
        return moment.astimezone(UTC)


def _text(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    if isinstance(value, Decimal):
        return str(value)
    return encode_json(value).decode().strip('"')


def _number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return Decimal(text)


def _refuse_nanoseconds(text: str) -> None:
    if _BELOW_MICROSECONDS.search(text):
        raise BadRowError("the value has nanoseconds, which would be cut; keep it as text")

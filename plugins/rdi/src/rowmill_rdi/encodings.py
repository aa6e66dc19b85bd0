"""Values as RDI's transforms see them, which is as Debezium spells them."""

import re
from collections.abc import Callable
from functools import partial
from typing import Final, Literal

import attrs
import polars as pl

from rowmill import BadRowError, Context, Field, Type, to_native
from rowmill.toolkit import Column

Encoder = Callable[[pl.Series], pl.Series]

_MICROSECONDS: Final = {"ms": 1000, "us": 1}
_CLOCK: Final = r"^(-?)(\d+):(\d\d):(\d\d)(?:\.(\d{6}))?(?:Z|([+-])(\d\d):(\d\d)(?::(\d\d))?)?$"
_DAY: Final = 86_400_000_000


@attrs.frozen(kw_only=True)
class Encodings:
    """Debezium's `decimal.handling.mode`, `binary.handling.mode` and `time.precision.mode`."""

    decimals: Literal["string", "precise", "double"] = "string"
    binary: Literal["bytes", "base64", "base64-url-safe", "hex"] = "bytes"
    times: Literal["adaptive_time_microseconds", "adaptive", "connect", "isostring"] = (
        "adaptive_time_microseconds"
    )

    def encoder(
        self, field: Field, context: Context, *, is_postgres: bool
    ) -> tuple[Type, Encoder] | None:
        """Return a column's new type and its conversion, or None if it stays as it is."""
        source_type = field.source_type or ""
        match field.type:
            case Type.DECIMAL if self.decimals == "double":
                return Type.FLOAT, lambda values: values.cast(pl.Float64)
            case Type.BYTES if self.binary != "bytes":
                return Type.TEXT, self._binary
            case Type.UUID | Type.INTERVAL:
                return Type.TEXT, lambda values: values
            case Type.TEXT if field.length and source_type.startswith("character("):
                return Type.TEXT, lambda values: values.str.pad_end(field.length or 0)
            case Type.TIME if "with time zone" in source_type:
                return Type.TEXT, _utc_clock
            case Type.TIMESTAMPTZ:
                digits = 6 if is_postgres else _precision(source_type, 0)
                return Type.TEXT, lambda values: _zoned(_dated(values, field, context), digits)
            case Type.DATE | Type.TIME | Type.TIMESTAMP if self.times == "isostring":
                return Type.TEXT, lambda values: values + "Z"
            case Type.TIME:
                is_coarse = self.times == "adaptive" and _precision(source_type, 6) <= 3
                unit = "ms" if is_coarse or self.times == "connect" else "us"
                return Type.INTEGER, lambda values: _clock(values) // _MICROSECONDS[unit]
            case Type.DATE | Type.TIMESTAMP:
                is_coarse = _precision(source_type, 6 if is_postgres else 0) <= 3
                unit = "ms" if is_coarse or self.times == "connect" else "us"
                return Type.INTEGER, partial(_since_1970, field, unit, context)
        return None

    def _binary(self, values: pl.Series) -> pl.Series:
        text = values.bin.encode("hex" if self.binary == "hex" else "base64")
        is_for_urls = self.binary == "base64-url-safe"
        return text.str.replace_many(["+", "/"], ["-", "_"]) if is_for_urls else text


def _precision(source_type: str, default: int) -> int:
    digits = re.search(r"\((\d)\)", source_type)
    return int(digits[1]) if digits else default


def _dated(values: pl.Series, field: Field, context: Context) -> pl.Series:
    """Make MySQL's all-zero date null, as Debezium does."""
    is_zero = values.str.starts_with("0000-00-00")
    if not is_zero.any():
        return values
    context.note(f"zero dates in {field.name!r} are null, as in RDI")
    return values.clone().set(is_zero.fill_null(False), None)


def _since_1970(field: Field, unit: str, context: Context, values: pl.Series) -> pl.Series:
    native = to_native(Column(field, _dated(values, field, context)))
    if native is None:
        raise BadRowError(
            "the date has no number since 1970, as with infinity or a year beyond 9999; "
            "set time.precision.mode: isostring under the source's advanced.source"
        )
    if field.type is Type.DATE:
        return native.to_physical().cast(pl.Int64)
    return native.dt.epoch("us") // _MICROSECONDS[unit]


def _zoned(values: pl.Series, digits: int) -> pl.Series:
    """Give each timestamp as many digits of a second as its column has."""
    padded = values.str.replace(r"(:\d\d)Z", "${1}.000000Z")
    return padded.str.replace(rf"(\.\d{{{digits}}})\d*Z" if digits else r"()\.\d+Z", "${1}Z")


def _clock(values: pl.Series) -> pl.Series:
    """Count microseconds since midnight in UTC. MySQL's times may be negative or exceed a day."""
    sign, *clock, zone_sign, zone_hours, zone_minutes, zone_seconds = (
        values.str.extract_groups(_CLOCK).struct.unnest().get_columns()
    )
    hours, minutes, seconds, fraction = (part.cast(pl.Int64).fill_null(0) for part in clock)
    zone = [part.cast(pl.Int64).fill_null(0) for part in (zone_hours, zone_minutes, zone_seconds)]
    local = (hours * 3600 + minutes * 60 + seconds) * 1_000_000 + fraction
    offset = (zone[0] * 3600 + zone[1] * 60 + zone[2]) * 1_000_000
    if sign.null_count() != values.null_count():
        raise BadRowError("the time is not of the form hh:mm:ss")
    return local * _factor(sign) - offset * _factor(zone_sign.fill_null(""))


def _factor(signs: pl.Series) -> pl.Series:
    return 1 - 2 * (signs == "-").cast(pl.Int64)


def _utc_clock(values: pl.Series) -> pl.Series:
    return (_clock(values) % _DAY * 1000).cast(pl.Time).dt.to_string("%H:%M:%S%.fZ")

"""What Parquet's types cannot say about a column, kept in the column's own metadata."""

from typing import Any, Final

import attrs
import pyarrow as pa

from rowmill import BadRowError, Field, RunError, Type
from rowmill.toolkit import decode_json, encode_json

_KEY: Final = b"rowmill"
_VERSION: Final = 1
_DETAILS: Final = {"source_type": str, "precision": int, "scale": int, "length": int}
_NEVER_TEXT: Final = (Type.BOOLEAN, Type.INTEGER, Type.FLOAT, Type.BYTES)


def described(field: Field, least_scale: int | None) -> dict[bytes, bytes]:
    """Return a column's metadata.

    Trailing zeros after the first `least_scale` decimal places are only Parquet's padding.
    """
    details = {name: value for name in _DETAILS if (value := getattr(field, name)) is not None}
    if least_scale is not None:
        details["least_scale"] = least_scale
    return {_KEY: encode_json({"version": _VERSION, "type": field.type.value, **details})}


def restored(plain: Field, stored: pa.Field, file: str) -> Field:
    """Add the metadata to a field, unless another tool has since given the column a new type."""
    if _KEY not in (stored.metadata or {}):
        return plain
    try:
        about = decode_json(stored.metadata[_KEY])
        logical = Type(about["type"]) if about["version"] == _VERSION else None
    except (BadRowError, KeyError, TypeError, ValueError):
        logical = None
    if logical is None:
        raise RunError(
            f"{file}: column {plain.name!r} has metadata that is damaged or from a newer "
            "rowmill; upgrade, or write the file again"
        )
    if logical is not plain.type and (plain.type is not Type.TEXT or logical in _NEVER_TEXT):
        return plain
    details: dict[str, Any] = {
        n: about[n] if type(about.get(n)) is kind else None for n, kind in _DETAILS.items()
    }
    if logical is plain.type is Type.DECIMAL and details["scale"] not in (None, plain.scale):
        return plain
    return attrs.evolve(plain, type=logical, **details)


def least_scale(stored: pa.Field) -> int | None:
    """Return the `least_scale` in a column's metadata, which `restored` must have accepted."""
    if _KEY not in (stored.metadata or {}) or not pa.types.is_decimal(stored.type):
        return None
    scale = decode_json(stored.metadata[_KEY]).get("least_scale")
    return scale if type(scale) is int and 0 <= scale < stored.type.scale else None

"""Recognising the placeholder that Debezium sends for an unavailable value, in each type."""

import hashlib
from base64 import b64decode, b64encode, urlsafe_b64encode
from decimal import Decimal
from typing import Any
from uuid import UUID

from rowmill import JobError, Row
from rowmill.toolkit import encode_json
from rowmill_debezium.events import MISREAD


class Placeholder:
    def __init__(self, setting: str) -> None:
        content = _content(setting)
        text = content.decode(errors="replace")
        uuid = UUID(bytes=hashlib.md5(content, usedforsecurity=False).digest(), version=3)
        encoded = (encode(content).decode() for encode in (b64encode, urlsafe_b64encode))
        self._texts = {setting, text, content.hex(), str(uuid), *encoded}
        self._map = {text: text}
        self._texts.add(encode_json(self._map).decode())
        self._numbers = list(memoryview(content).cast("b"))  # Java's bytes have a sign

    def fields_in(self, row: Row) -> set[str]:
        """Return the fields that hold the placeholder, in a row that is not yet decoded."""
        texts = self._texts
        return {
            name
            for name, value in row.items()
            if (value in texts if type(value) is str else self._is_container(value))
        }

    def _is_container(self, value: Any) -> bool:
        """In an array of text or bytes it is the only item; an array of numbers holds its bytes."""
        if type(value) is not list:
            return type(value) is dict and value == self._map
        if len(value) == 1 and type(value[0]) is str and value[0] in self._texts:
            return True
        if len(value) != len(self._numbers):
            return False
        try:
            return value == self._numbers or self._is_decimals(value)
        except MISREAD:
            return False

    def _is_decimals(self, items: list[Any]) -> bool:
        if type(items[0]) is dict:
            numbers = [Decimal(f"{_unscaled(item['value'])}E{-item['scale']}") for item in items]
            return numbers == self._numbers
        # The scale is in the schema, which an event may lack, so any one will do.
        unscaled = list(map(_unscaled, items))
        factor = max(map(abs, unscaled)) // max(map(abs, self._numbers))
        return str(factor).rstrip("0") == "1" and unscaled == [n * factor for n in self._numbers]


def _content(setting: str) -> bytes:
    try:
        content = bytes.fromhex(setting[4:]) if setting.startswith("hex:") else setting.encode()
    except ValueError:
        content = b""
    if not content:
        raise JobError("'placeholder' must be some text, or hex: and pairs of hex digits")
    return content


def _unscaled(text: str) -> int:
    return int.from_bytes(b64decode(text, validate=True), signed=True)

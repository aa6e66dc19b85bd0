"""The functions that Redis Data Integration adds to JMESPath."""

import base64
import hashlib
import re
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, Final
from xml.parsers.expat import ExpatError

from rowmill import BadRowError, JobError
from rowmill.toolkit import decode_json, own_row
from rowmill_jmespath.interpreter import Interpreter
from rowmill_jmespath.standard import StandardFunctions, takes
from rowmill_jmespath.syntax import Node, parse
from rowmill_jmespath.values import map_leaves

ALGORITHMS: Final = sorted(hashlib.algorithms_guaranteed - {"shake_128", "shake_256"})


class Functions(StandardFunctions):
    @takes("array")
    def _func_concat(self, items: list[Any]) -> str | None:
        texts: list[Any] = list(map(self.dialect.spell, items))
        return None if None in texts else "".join(texts)

    @takes("string|null")
    def _func_upper(self, text: str | None) -> str | None:
        return text and text.upper()

    @takes("string|null")
    def _func_lower(self, text: str | None) -> str | None:
        return text and text.lower()

    @takes("string|null")
    def _func_capitalize(self, text: str | None) -> str | None:
        return text and " ".join(word.capitalize() for word in text.split())

    @takes("string|null", "number")
    def _func_left(self, text: str | None, count: int) -> str | None:
        return text and text[:count]

    @takes("string|null", "number")
    def _func_right(self, text: str | None, count: int) -> str | None:
        return text and (text[-count:] if count else "")

    @takes("string|null", "number", "number")
    def _func_mid(self, text: str | None, start: int, count: int) -> str | None:
        return text and text[start : start + count]

    @takes("string|null", "string", "string")
    def _func_replace(self, text: str | None, old: str, new: str) -> str | None:
        return text.replace(old, new) if text and old else text

    @takes("string", "string", "string")
    def _func_regex_replace(self, text: str, pattern: str, new: str) -> str:
        return re.sub(pattern, new, text)

    @takes("string|null", "?string|null")
    def _func_split(self, text: str | None, separator: str | None = ",") -> list[str] | None:
        return None if text is None else text.split(separator)

    @takes("any", "array")
    def _func_in(self, value: Any, items: list[Any]) -> bool:
        return bool(self._func_contains(items, value))

    @takes("any", "?string")
    def _func_hash(self, value: Any, algorithm: str = "sha1") -> str:
        value = self.dialect.view(value)
        if value is not None and not isinstance(value, str):
            value = self.dialect.json(value, sort_keys=True, ensure_ascii=False)
        return hashlib.new(algorithm, (value or "").encode()).hexdigest()

    @takes("string")
    def _func_json_parse(self, text: str) -> Any:
        value = decode_json(text)
        return map_leaves(value, _as_float) if self.dialect.float_fractions else value

    @takes("string")
    def _func_base64_decode(self, text: str) -> str:
        return base64.b64decode(text).decode()

    @takes("object|null")
    def _func_to_entries(self, record: dict[str, Any] | None) -> list[Any] | None:
        if record is None:
            return None
        return [{"key": name, "value": value} for name, value in record.items()]

    @takes("array|null")
    def _func_from_entries(self, entries: list[Any] | None) -> dict[str, Any] | None:
        if entries is None:
            return None
        named = (entry for entry in entries if type(entry) is dict and "key" in entry)
        return {self._func_to_string(entry["key"]): entry.get("value") for entry in named}

    @takes("object|null", "string")
    def _func_filter_entries(self, record: Any, predicate: str) -> dict[str, Any] | None:
        if record is None:
            return None
        test, interpreter = _predicate(predicate), Interpreter(self)

        def passes(name: str, value: Any) -> bool:
            try:
                return bool(interpreter.visit(test, {"key": name, "value": value}))
            except BadRowError:
                return False

        return {name: value for name, value in record.items() if passes(name, value)}

    @takes("string|number")
    def _func_time_delta_days(self, moment: Any) -> int:
        return _since(moment).days

    @takes("string|number")
    def _func_time_delta_seconds(self, moment: Any) -> int:
        return _since(moment) // timedelta(seconds=1)

    @takes()
    def _func_uuid(self) -> str:
        return str(uuid.uuid4())

    @takes("string|null")
    def _func_xml_to_dict(self, text: str | None) -> Any:
        import xmltodict

        try:
            return text and own_row(xmltodict.parse(text, disable_entities=True))
        except ExpatError:
            raise BadRowError("xml_to_dict() was given text that is not XML") from None


@lru_cache(maxsize=100)
def _predicate(text: str) -> Node:
    try:
        return parse(text, Functions.FUNCTION_TABLE)
    except JobError:  # the text may come from the row
        raise BadRowError("filter_entries() was given a predicate that is not JMESPath") from None


def _as_float(value: Any) -> Any:
    is_huge = type(value) is int and not -(2**63) <= value < 2**64
    return float(value) if is_huge or isinstance(value, Decimal) else value


def _since(moment: Any) -> timedelta:
    if isinstance(moment, str):
        then = datetime.fromisoformat(moment)
    else:
        then = datetime.fromtimestamp(0, UTC) + timedelta(seconds=float(moment))
    return datetime.now(UTC) - then.replace(tzinfo=then.tzinfo or UTC)

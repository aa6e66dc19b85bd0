"""The pattern of a table's keys, and scanning for the keys that match it."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import Any, Final, NamedTuple

from rowmill.toolkit import decode_json
from rowmill_redis.client import Client
from rowmill_redis.values import comparable

_RESERVED: Final = b"rowmill:"


class KeyPattern(NamedTuple):
    prefix: str
    """Empty if the keys have no fixed start, so that any key might be one."""
    rest: str
    """A regular expression for what follows the prefix."""
    example: str
    fields: tuple[str, ...] | None
    """The fields in which a hash or document repeats all of its key's values."""

    @property
    def shown(self) -> str:
        return f"{self.prefix}*" if self.rest else self.prefix

    @property
    def plain(self) -> re.Pattern[bytes]:
        """Matches a key whose values have no colon."""
        return re.compile((re.escape(self.prefix) + self.rest.replace(".*", "[^:]*")).encode())

    def overlaps(self, other: "KeyPattern") -> bool:
        """Say whether the two patterns are known to match some of the same keys."""
        pairs = (self, other), (other, self)
        return all(a.prefix for a, _ in pairs) and any(
            a.plain.fullmatch(b.example.encode()) for a, b in pairs
        )

    def among(self, keys: list[bytes]) -> list[bytes]:
        """Return the keys that match, from a sorted list."""
        start = self.prefix.encode()
        whole = re.compile((re.escape(self.prefix) + self.rest).encode(), re.DOTALL)
        alike = (
            keys[bisect_left(keys, start) : bisect_left(keys, start + b"\xff")] if start else keys
        )
        found = filter(whole.fullmatch, alike)
        return list(found) if start else [key for key in found if not key.startswith(_RESERVED)]


def glob(prefix: str) -> bytes:
    return re.sub(r"[][*?\\]", r"\\\g<0>", prefix).encode() + b"*"


def scan(
    client: Client, shapes: Mapping[str, Sequence[KeyPattern]]
) -> Iterator[tuple[str, KeyPattern, list[bytes]]]:
    """Yield each table's keys, some at a time, in one pass for all tables."""
    prefixes = [shape.prefix for each in shapes.values() for shape in each]
    start = commonprefix(prefixes)  # noqa: RUF071 (these are no paths)
    for found in client.scan(glob(start)) if prefixes else ():
        found.sort()
        for table, each in shapes.items():
            yield from ((table, shape, keys) for shape in each if (keys := shape.among(found)))


def confirmed_keys(
    client: Client, shape: KeyPattern, kind: str, keys: list[bytes]
) -> list[bytes] | None:
    """Leave out keys that only share a prefix with rows. Return None if there is no way to tell.

    For example, t:id:a:b may be the row "a:b", or another program's data about the row "a".
    """
    plain, start = shape.plain, len(shape.prefix.encode())
    doubtful = [key for key in keys if not plain.fullmatch(key)] if start else []
    if not doubtful:
        return keys
    if shape.fields is None:
        return None
    foreign = {
        key
        for key, values in zip(doubtful, held(client, kind, doubtful, shape.fields), strict=True)
        if not plain.fullmatch(key[:start] + _without(key[start:], values))
    }
    return [key for key in keys if key not in foreign]


def held(client: Client, kind: str, keys: list[bytes], fields: Sequence[str]) -> list[Any]:
    """Return the texts that each hash or document holds in these fields."""
    if kind == "hash":
        return client.each("HMGET", keys, *fields)
    documents = (decode_json(text or b"{}") for text in client.each("JSON.GET", keys))
    return [
        [comparable(each.get(name), kind) for name in fields]
        for each in (each if isinstance(each, dict) else {} for each in documents)
    ]


def _without(text: bytes, values: list[bytes | None]) -> bytes:
    """Replace the colons in the last occurrence of each value in a key."""
    for value in sorted(filter(None, values), key=len, reverse=True):
        text = value.replace(b":", b"_").join(text.rsplit(value, 1))
    return text

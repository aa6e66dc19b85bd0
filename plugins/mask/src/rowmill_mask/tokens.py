"""Reversible tokens. docs/masking.md defines the format, and `rm1_` tokens must never change."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final

import polars as pl

from rowmill import Field, RunError, Type, column_dtype, component
from rowmill.toolkit import Column
from rowmill_mask.keys import derive
from rowmill_mask.method import KeyedMethod

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

TOKEN: Final = re.compile(r"rm\d+_[\w-]{43,}", re.ASCII)

_PREFIX: Final = "rm1_"
_ASSOCIATED: Final = [_PREFIX.encode()]
_BLOCK: Final = 16
_LONGEST_SIZED: Final = 4096  # in bytes; tokens of wider columns are unbounded text
_TAGS: Final = {
    Type.BOOLEAN: b"b",
    Type.INTEGER: b"i",
    Type.FLOAT: b"f",
    Type.DECIMAL: b"n",
    Type.TEXT: b"s",
    Type.BYTES: b"x",
    Type.DATE: b"d",
    Type.TIME: b"t",
    Type.TIMESTAMP: b"m",
    Type.TIMESTAMPTZ: b"z",
    Type.INTERVAL: b"p",
    Type.UUID: b"u",
    Type.JSON: b"j",
}
_TYPES: Final = {tag: logical for logical, tag in _TAGS.items()}
_MOST_BYTES: Final = {
    Type.BOOLEAN: 5,
    Type.INTEGER: 20,
    Type.FLOAT: 24,
    Type.UUID: 36,
}


@lru_cache(maxsize=8)
def _cipher(key: str) -> "AESSIV":
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(derive(key, "token", 64))


def _encrypt(cipher: "AESSIV", plain: bytes) -> str:
    padded = plain + b"\x80" + bytes(-(len(plain) + 1) % _BLOCK)  # hides the exact length
    return _PREFIX + urlsafe_b64encode(cipher.encrypt(padded, _ASSOCIATED)).rstrip(b"=").decode()


@component
class Token(KeyedMethod):
    keeps_distinct = True

    def apply(self, values: pl.Series, field: Field) -> pl.Series:
        cipher, tag = _cipher(self.key), _TAGS[field.type]
        if field.type is Type.FLOAT:  # Python's repr is stable; Polars' format may change
            values = pl.Series([repr(value) for value in values])
        elif field.type is not Type.BYTES:
            values = Column(field, values).text()
        plain = values.cast(pl.Binary).to_list()
        tokens = [None if each is None else _encrypt(cipher, tag + each) for each in plain]
        return pl.Series(tokens, dtype=pl.String)

    def output(self, field: Field) -> Field:
        most = 4 * field.length if field.length else _MOST_BYTES.get(field.type)
        length = None
        if most and most <= _LONGEST_SIZED:
            length = len(_encrypt(_cipher(self.key), bytes(1 + most)))
        return Field(field.name, Type.TEXT, nullable=field.nullable, length=length)


def unmask(token: str, key: str) -> Any:
    """Return the value that a token stands for, in the type that it had."""
    from cryptography.exceptions import InvalidTag

    if not TOKEN.fullmatch(token):
        raise RunError("this is not a token; one starts with rm1_ and has at least 47 characters")
    if not token.startswith(_PREFIX):
        raise RunError("a later version of rowmill made this token; upgrade rowmill")
    try:
        padded = _cipher(key).decrypt(urlsafe_b64decode(token[len(_PREFIX) :] + "=="), _ASSOCIATED)
    except (InvalidTag, ValueError):
        raise RunError("the token was made with another key, or has been cut or changed") from None
    logical, plain = _TYPES[padded[:1]], padded.rstrip(b"\0")[1:-1]
    match logical:
        case Type.BYTES:
            return plain
        case Type.TEXT:
            return plain.decode()
        case Type.BOOLEAN:
            return plain == b"true"
        case Type.INTEGER:
            return int(plain)
        case Type.FLOAT:
            return float(plain)
    values = pl.Series([plain.decode()], dtype=column_dtype(logical))
    return Column(Field("token", logical), values).to_python()[0]

"""Passing long JSON numbers through a query as strings, since DuckDB would round them.

The string's first character is written as a Unicode escape. That marks the string as a number to
restore afterwards, without changing its value.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Final

import polars as pl

_TOKEN: Final = re.compile(r'"(?:[^"\\]|\\.)*+"|-?\d[\d.eE+-]*')
_MARKED: Final = re.compile(r'"\\u00(2d|3\d)([\d.eE+-]*)"')
_LONG: Final = r"[\d.]{16}|\d[eE][+-]?\d{3}"


def wrap(texts: pl.Series) -> pl.Series:
    return _rewritten(texts, f"{_LONG}|{_MARKED.pattern}", _wrapped)


def quote(texts: pl.Series) -> pl.Series:
    """Turn long numbers into unmarked strings, for an expression, whose result is not restored."""
    return _rewritten(texts, _LONG, lambda t: t if t.startswith('"') or _fits(t) else f'"{t}"')


def unwrap(texts: pl.Series) -> pl.Series:
    return _rewritten(texts, _MARKED.pattern, lambda token: _unmarked(token) or token)


def _rewritten(texts: pl.Series, sign: str, rewrite: Callable[[str], str]) -> pl.Series:
    rows = texts.str.contains(sign).arg_true()
    changed = [_TOKEN.sub(lambda token: rewrite(token[0]), text) for text in texts.gather(rows)]
    return texts.clone().scatter(rows, changed) if changed else texts


def _unmarked(token: str) -> str | None:
    marked = _MARKED.fullmatch(token)
    return chr(int(marked[1], 16)) + marked[2] if marked else None


def _wrapped(token: str) -> str:
    if token.startswith('"'):
        return f'"{text}"' if (text := _unmarked(token)) else token
    return token if _fits(token) else f'"\\u{ord(token[0]):04x}{token[1:]}"'


def _fits(number: str) -> bool:
    if number.lstrip("-").isdigit():
        return -(2**63) <= Decimal(number) < 2**64
    return Decimal(repr(float(number))) == Decimal(number)

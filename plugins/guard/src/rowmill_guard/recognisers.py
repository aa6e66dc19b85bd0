"""Quick, vectorised recognisers of personal data, shared by the guards, `scan` and `mask`.

Other plugins import them from `rowmill_guard`. Each takes a series of text, which may hold nulls.

They judge by shape and check digit alone, and leave out shapes that ordinary data has too, such as
a phone number of bare digits. For certainty, pass what they find to a validator library.
"""

from collections.abc import Callable
from string import ascii_uppercase
from typing import Final

import attrs
import polars as pl

_GAP: Final = r"[ \u00a0\u202f]"
_EDGE: Final = r"(?-u:\b)"  # a Unicode word boundary would put the search on its slow path


@attrs.frozen
class Recogniser:
    """Finds one kind of personal data in a series of text, by its pattern and check digit."""

    name: str
    shape: str
    """A regular expression for one value, also inside other text. It has no capturing group."""
    check: Callable[[pl.Series], pl.Series] | None = None
    """A further test for values that match `shape`, such as a check digit."""

    def matches(self, values: pl.Series) -> pl.Series:
        """Say whether each whole value is of this kind. A null gives False."""
        found = values.str.contains(rf"^\s*(?:{self.shape})\s*$").fill_null(False)
        if self.check and len(at := found.arg_true()):
            found = found.scatter(at, self.check(values.gather(at).str.strip_chars()))
        return found

    def find(self, texts: pl.Series) -> pl.Series:
        """Return, for each text, a list of the values of this kind inside it."""
        found = texts.str.extract_all(self.shape)
        if self.check is None:
            return found
        candidates = found.explode().drop_nulls().unique()
        valid = candidates.filter(self.matches(candidates))
        return found.list.filter(pl.element().is_in(valid.implode()))

    def replace(self, texts: pl.Series, replacement: str) -> pl.Series:
        """Replace the values of this kind inside each text. No text affects another's result."""
        if self.check is None:
            return texts.str.replace_all(self.shape, replacement.replace("$", "$$"))
        found = self.find(texts)
        at = (found.list.len() > 0).arg_true()
        results = []
        for text, values in zip(texts.gather(at), found.gather(at).to_list(), strict=True):
            for value in sorted(dict.fromkeys(values), key=len, reverse=True):
                text = text.replace(value, replacement)
            results.append(text)
        return texts.clone().scatter(at, results) if results else texts


def comparable(values: pl.Series) -> pl.Series:
    """Keep letters and digits only, in lower case, so that two spellings of a value are equal."""
    return values.str.to_lowercase().str.replace_all(r"[^\p{L}\p{N}]+", "")


def _is_phone(values: pl.Series) -> pl.Series:
    digits = values.str.count_matches("[0-9]")
    is_international = values.str.contains(r"^\(?\+")
    is_other = values.str.contains(
        r"^\+[0-9]+\.[0-9]{1,6}$|^[0-9]{2}[-/][0-9]{2}[-/][0-9]{4}(?: |$)|^[0-9]{5}-[0-9]{4}$"
        r"|^[0-9]{3}-[0-9]{2}-[0-9]{4}$"
    )  # a signed amount, a date, a ZIP+4 code, a social security number
    return (digits + is_international >= 9) & (digits <= 17) & ~is_other


def _passes_luhn(values: pl.Series) -> pl.Series:
    digits = values.str.replace_all("[^0-9]", "").str.pad_start(19, "0").to_frame("digits")
    each = [pl.col("digits").str.slice(at, 1).cast(pl.Int32) for at in range(19)]
    total = pl.sum_horizontal(*each[::2], *(2 * d - 9 * (d > 4) for d in each[1::2]))
    return digits.select(total % 10 == 0).to_series()


def _passes_mod_97(values: pl.Series) -> pl.Series:
    text = comparable(values).str.to_uppercase()
    numbers = {letter: str(number) for number, letter in enumerate(ascii_uppercase, 10)}
    digits = (text.str.slice(4) + text.str.head(4)).str.replace_many(numbers).str.pad_start(75, "0")
    rest = digits.str.head(15).cast(pl.Int64) % 97
    for at in range(15, 75, 15):
        rest = (rest * 10**15 + digits.str.slice(at, 15).cast(pl.Int64)) % 97
    return rest == 1


def _word(*shapes: str) -> str:
    return f"{_EDGE}(?:{'|'.join(shapes)}){_EDGE}"


_PHONE_GAP: Final = r"[ \u00a0\u202f./\u2010-\u2013-]"
_PHONE_REST: Final = rf"(?:{_PHONE_GAP}{{0,3}}(?:\([0-9]{{1,5}}\)|[0-9])){{5,14}}{_EDGE}"
_OCTET: Final = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_HEX: Final = r"[0-9a-fA-F]{1,4}"

EMAIL: Final = Recogniser(
    "email", r"[\p{L}\p{N}_][\p{L}\p{N}_.%+'-]*@(?:[\p{L}\p{N}-]+\.)+\p{L}[\p{L}\p{N}-]*\p{L}"
)
"""The recogniser of email addresses."""
PHONE: Final = Recogniser(
    "phone",
    "|".join(
        [
            rf"(?:\+ ?[1-9]|\(\+[1-9][0-9]{{0,2}}\)|\(0[0-9]{{1,5}}\)){_PHONE_REST}",
            rf"{_EDGE}0(?:[1-9][0-9]{{0,4}}|0[1-9][0-9]{{0,2}})(?:{_GAP}|[/-]){_PHONE_REST}",
            rf"(?:{_EDGE}1[ -]?)?\([0-9]{{3}}\) ?[0-9]{{3}}[ .-]?[0-9]{{4}}{_EDGE}",
            _word(r"(?:1[.-])?[0-9]{3}[.-][0-9]{3}[.-][0-9]{4}", r"0[1-9](?:\.[0-9]{2}){4}"),
        ]
    ),
    _is_phone,
)
IBAN: Final = Recogniser(
    "iban",
    _word(
        r"[A-Za-z]{2}[0-9]{2}[A-Za-z0-9]{11,30}",
        # The last groups must hold a digit, so that a short word after an IBAN is not matched.
        rf"[A-Za-z]{{2}}[0-9]{{2}}(?:{_GAP}[A-Za-z0-9]{{4}}){{2}}"
        rf"(?:{_GAP}[A-Za-z0-9]{{3}}[0-9]|{_GAP}[0-9][A-Za-z0-9]{{3}}){{0,5}}"
        rf"(?:{_GAP}[A-Za-z0-9]{{0,2}}[0-9]|{_GAP}[0-9][A-Za-z0-9]{{0,2}})?",
    ),
    _passes_mod_97,
)
CARD: Final = Recogniser(
    "card",
    _word(
        r"[2-6][0-9]{13,18}",
        rf"[2-6][0-9]{{3}}(?:(?:{_GAP}|-)[0-9]{{4}}){{3}}",
        rf"3[0-9]{{3}}(?:{_GAP}|-)[0-9]{{6}}(?:{_GAP}|-)[0-9]{{4,5}}",
    ),
    _passes_luhn,
)
IP_ADDRESS: Final = Recogniser(
    "ip_address",
    _word(
        rf"{_OCTET}(?:\.{_OCTET}){{3}}",
        rf"{_HEX}(?::{_HEX}){{7}}",
        rf"[0-9a-fA-F]{{4}}(?::{_HEX}){{0,5}}::{_HEX}(?::{_HEX}){{0,5}}",
    ),
)
NATIONAL_ID: Final = Recogniser(
    "national_id",
    _word(
        r"[0-8][0-9]{2}-[0-9]{2}-[0-9]{4}",  # United States
        r"(?i-u:[A-CEGHJ-PR-TW-Z]{2} ?[0-9]{2} ?[0-9]{2} ?[0-9]{2} ?[A-D])",  # United Kingdom
        r"[0-9]{2} ?[0-7][0-9][01][0-9]{3} ?[A-Z] ?[0-9]{3}",  # Germany, pension insurance
        r"756\.[0-9]{4}\.[0-9]{4}\.[0-9]{2}",  # Switzerland
        r"(?i-u:[A-Z]{6}[0-9]{2}[A-EHLMPRST][0-9]{2}[A-Z][0-9]{3}[A-Z])",  # Italy
        r"[0-9]{3}\.[0-9]{3}\.[0-9]{3}-[0-9]{2}",  # Brazil
    ),
)
RECOGNISERS: Final = (EMAIL, IBAN, CARD, NATIONAL_ID, IP_ADDRESS, PHONE)
"""Every recogniser: `email`, `iban`, `card`, `national_id`, `ip_address` and `phone`.

Replace values in this order, because the phone pattern also matches parts of the others.
"""


def recognised(values: pl.Series) -> pl.Series:
    """Say whether each whole value is of a kind that one of `RECOGNISERS` knows."""
    found = EMAIL.matches(values)
    for recogniser in RECOGNISERS[1:]:
        if found.all():
            break
        found |= recogniser.matches(values)
    return found

"""The method `fake`. Faker makes a fixed list of values, and the key picks one for each input."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Final, Literal

import attrs
import polars as pl

from rowmill import Context, Field, JobError, Schema, Step, Type, component, did_you_mean, option
from rowmill_mask.keys import keyed_numbers
from rowmill_mask.method import FieldMismatchError, KeyedMethod, Method, selected, unique_groups

Kind = Literal[
    "name",
    "first_name",
    "last_name",
    "username",
    "email",
    "phone",
    "address",
    "city",
    "state",
    "postcode",
    "country",
    "company",
    "job",
]

ALWAYS_UNIQUE: Final = ("email", "username")
"""Kinds that get a suffix by default, since they identify a person even without a unique index."""

_DRAWS: Final = 8192
_PROVIDERS: Final = {
    "email": "user_name",
    "username": "user_name",
    "address": "street_address",
    "state": "administrative_unit",
}
_DOMAIN: Final = "@example.com"  # reserved by RFC 2606
_AREA_CODES: Final = (202, 206, 212, 213, 303, 305, 312, 404, 415, 503, 512, 602, 617, 702, 808)
_NO_COUNTRY: Final = "+999"  # reserved by the ITU
_DIGITS: Final = pl.Series(list("0123456789abcdefghjkmnpqrstvwxyz"))
_SUFFIX_DIGITS: Final = 13  # 64 bits
_PHONE_DIGITS: Final = 20


@cache
def choices(kind: str, locale: str) -> pl.Series:
    """Return all values of a kind, shortest first."""
    if kind == "phone":  # 555-0100 to 555-0199 are set aside for fiction
        return pl.Series([f"+1 {a} 555 01{line:02}" for a in _AREA_CODES for line in range(100)])
    from faker import Faker
    from faker.config import AVAILABLE_LOCALES

    if locale not in AVAILABLE_LOCALES:
        hint = did_you_mean(locale, AVAILABLE_LOCALES) or "; name one such as de_DE"
        raise JobError(f"Faker has no locale {locale!r}{hint}")
    faker = Faker(locale, use_weighting=False)
    faker.seed_instance(0)
    for provider in faker.get_providers():  # it_IT's cities have a different order in each process
        if isinstance(cities := getattr(provider, "cities", None), list):
            vars(provider)["cities"] = sorted(cities)
    draw = getattr(faker, _PROVIDERS.get(kind, kind), None)
    made = {" ".join(str(draw()).split()) for _ in range(_DRAWS)} if draw else set()
    if kind == "email":
        made = {user for user in made if re.fullmatch(r"[a-z0-9]+([._-][a-z0-9]+)*", user)}
    if len(made := made - {""}) < 2:
        raise JobError(f"Faker makes no {kind} for {locale}; choose another 'locale'")
    return pl.Series(sorted(made, key=lambda value: (len(value), value)))


@component
class Fake(KeyedMethod):
    """Replace each text with a realistic one of some kind, such as a name."""

    kind: Kind = option("What to make, such as name, email, phone or address.")
    locale: str = option("The language and country, as Faker names them.", default="en_US")
    unique: bool | None = option(
        "Whether to add a keyed suffix; emails, usernames and unique columns get one.", default=None
    )

    key_fields: frozenset[str] = frozenset()
    """The selected fields in a primary, unique or foreign key. `bind` sets them for each table."""

    accepts = frozenset({Type.TEXT})

    def __attrs_post_init__(self) -> None:
        choices(self.kind, self.locale)  # raises for an unknown locale

    def depends_on(self, directory: Path) -> object:
        """Return a digest of the list of fakes, which an upgrade of Faker may change."""
        values = choices(self.kind, self.locale).str.join("\n").item()
        return hashlib.sha256(values.encode()).hexdigest()

    def bind(self, schema: Schema, context: Context) -> Step:
        # A foreign key refers to a unique column, so both need the suffix to still join.
        groups = [*unique_groups(schema), *(key.fields for key in schema.foreign_keys)]
        key_fields = frozenset(selected(schema, self.fields, sum(groups, ())))
        for_table = attrs.evolve(self, key_fields=key_fields)  # type: ignore[misc]
        return Method.bind(for_table, schema, context)

    def keeps_distinct_in(self, name: str) -> bool:
        if self.unique is not None:
            return self.unique
        return self.kind in ALWAYS_UNIQUE or name in self.key_fields

    def _is_unique(self, field: Field) -> bool:
        return self.keeps_distinct_in(field.name)

    def _choices(self, field: Field) -> pl.Series:
        """Return the fakes to pick from.

        Unique fakes come from the shorter half, whatever the column's length, so that a foreign
        key gets the same fake as the column that it refers to.
        """
        values = choices(self.kind, self.locale)
        if self._is_unique(field):
            return values.head(len(values) // 2 + 1)
        return values + _DOMAIN if self.kind == "email" else values

    def output(self, field: Field) -> Field:
        values, remedy = self._choices(field), "widen it"
        needed = len(values[1])
        if self._is_unique(field):
            needed = len(self._suffixed(values.tail(1), pl.Series([""]))[0])
            remedy = "widen it, set 'unique: false'"
        if field.length is not None and field.length < needed:
            raise FieldMismatchError(
                field,
                f"holds {field.length} characters, but a fake {self.kind} needs {needed} there; "
                f"{remedy}, or choose another method",
            )
        return super().output(field)

    def apply(self, values: pl.Series, field: Field) -> pl.Series:
        pool, numbers = self._choices(field), keyed_numbers(values, self.key, "fake")
        if self._is_unique(field):
            return self._suffixed(pool.gather(numbers % len(pool)), values)
        result = _chosen(pool, numbers, values)
        if field.length and len(over := (result.str.len_chars() > field.length).arg_true()):
            short = pool.filter(pool.str.len_chars() <= field.length)
            result = result.scatter(over, _chosen(short, numbers[over], values[over]))
        return result

    def _suffixed(self, fakes: pl.Series, values: pl.Series) -> pl.Series:
        numbers = keyed_numbers(values, self.key, "suffix")
        if self.kind == "phone":
            return _NO_COUNTRY + numbers.cast(pl.String).str.zfill(_PHONE_DIGITS)
        digits = (_DIGITS.gather(numbers // 32**at % 32) for at in range(_SUFFIX_DIGITS))
        gap = "." if self.kind in ALWAYS_UNIQUE else " "
        end = _DOMAIN if self.kind == "email" else ""
        return pl.select(pl.concat_str(fakes, pl.lit(gap), *digits, pl.lit(end))).to_series()


def _chosen(pool: pl.Series, numbers: pl.Series, values: pl.Series) -> pl.Series:
    """Pick a fake for each number. If it equals the original value, take the next one."""
    at = numbers % len(pool)
    is_same = (pool.gather(at) == values).cast(pl.UInt64)
    return pool.gather((at + is_same) % len(pool))

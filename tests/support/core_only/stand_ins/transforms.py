import hmac

import attrs
import polars as pl

import rowmill
from rowmill import Field, Type, component, option
from rowmill.toolkit import Column, Selector
from stand_ins.sources import load_function


@component
class Hash(rowmill.ValueTransform):
    """Replace values by a keyed digest."""

    key: str = option("The key.", secret=True, env="ROWMILL_KEY")
    length: int = option("Hex digits to keep.", default=64, validator=attrs.validators.ge(16))
    into: tuple[str, ...] = option("The fields that get the digest.", default=())
    protects = stateless = keeps_distinct = True

    def targets(self, rule):
        return self.into

    def apply(self, values, field):
        texts = Column(field, values).text().fill_null("")
        digests = (hmac.digest(self.key.encode(), text.encode(), "sha256") for text in texts)
        return pl.Series([digest.hex()[: self.length] for digest in digests], dtype=pl.String)


@component
class Drop(rowmill.NameTransform):
    """Remove fields."""

    fields: tuple[str, ...] = option("The fields to remove.", default=())
    keep: tuple[str, ...] = option("The only fields to keep.", default=())
    protects = stateless = True

    def selector(self):
        return Selector(self.keep or self.fields)

    def removes_others(self):
        return bool(self.keep)

    def rename(self, name):
        return name if self.keep else None


@component
class Umlaut(rowmill.NameTransform):
    """Write ü as ue in field names."""

    def rename(self, name):
        return name.replace("ü", "ue")


@component
class ToInteger(rowmill.ValueTransform):
    """Convert texts to integers."""

    def output(self, field):
        return Field(field.name, Type.INTEGER)

    def apply(self, values, field):
        return values.cast(pl.Int64)


@component
class Map(rowmill.RowTransform):
    """Replace each row by what a function returns."""

    map: str = option("The function, as file.py:name.")
    runs_user_code = True

    def apply(self, row):
        return load_function(self.map)(row)

"""The `csv` source."""

import codecs
import io
from collections.abc import Collection, Iterator, Sequence
from typing import Final

import attrs
import polars as pl

from rowmill import Batch, Context, JobError, Schema, Type, component, option
from rowmill_csv import dialect
from rowmill_csv.formulas import unescaped
from rowmill_csv.grid import Grid
from rowmill_csv.grid_source import GridSource
from rowmill_csv.header import Header, Record
from rowmill_csv.text_grid import TextGrid
from rowmill_files import InputFile, check_encoding, utf8_chunks

SUFFIXES: Final = (".csv", ".tsv")


def separator_of(given: str) -> str:
    separator = "\t" if given in ("tab", r"\t") else given
    if (
        len(separator) != 1
        or not separator.isascii()
        or separator in '"\r\n'
        or separator.isalnum()
    ):
        raise JobError("'separator' is one character, such as ; or |, or the word tab")
    return separator


@component
class CsvSource(GridSource):
    """Read CSV, with any usual separator and encoding.

    A column gets a type only if every value in it fits, so 01234 and +4930123 stay text.
    """

    separator: str | None = option(
        "One character, or tab. Commas, semicolons, tabs and bars are detected.", default=None
    )
    encoding: str | None = option(
        "Such as cp1250. UTF-8, UTF-16 and Windows-1252 are detected.", default=None
    )
    unescape_formulas: bool = option(
        "Remove the apostrophe that the csv destination puts before a formula.", default=False
    )

    suffixes = SUFFIXES

    def __attrs_post_init__(self) -> None:
        check_encoding(self.encoding)
        separator_of(self.separator or ",")

    def grid(self, stream: io.BufferedIOBase, file: InputFile, seen: Collection[int]) -> Grid:
        notes: list[str] = []

        def detect(sample: bytes) -> str:
            encoding = dialect.detect_encoding(sample)
            if not codecs.lookup(encoding).name.startswith("utf-8"):
                notes.append(f"read as {encoding}; if letters look wrong, name the 'encoding'")
            return encoding

        def find_header(sample: Sequence[Record], found: list[str]) -> Header:
            header = self.find_header(sample, found, file.name)
            if not self.unescape_formulas:
                return header
            names = unescaped(pl.Series(values=header.names.values(), dtype=pl.String))
            return attrs.evolve(header, names=dict(zip(header.names, names, strict=True)))

        if isinstance(stream, io.BufferedReader):
            dialect.refuse_other_format(stream.peek(16), file.name)
        return TextGrid(
            utf8_chunks(stream, self.encoding, file.name, detect),
            file.name,
            separator=separator_of(self.separator) if self.separator else None,
            first_line=self.header_line or 1,
            find_header=find_header,
            notes=notes,
            faultless=seen,
        )

    def parse(
        self, stream: io.BufferedIOBase, file: InputFile, schema: Schema, context: Context
    ) -> Iterator[Batch]:
        for batch in super().parse(stream, file, schema, context):
            if self.unescape_formulas:
                columns = batch.columns()
                values = [
                    unescaped(c.values) if c.field.type is Type.TEXT else c.values for c in columns
                ]
                batch = batch.with_columns(schema, values)
            yield batch

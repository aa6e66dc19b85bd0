"""What a file's first lines say about how it was saved."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from typing import Final

from rowmill import RunError
from rowmill_csv.header import SAMPLE_ROWS, Record, is_one_column, usual_width

SEPARATORS: Final = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_ENCODINGS: Final = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_UTF8_LETTER: Final = re.compile(rb"\xc3[\x80-\xbf]")
_OTHER_FORMATS: Final = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"PAR1\x15": "Parquet",
    b"%PDF-": "PDF",
    b"SQLite format 3": "a SQLite database",
    b'{"': "JSON",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
}


def refuse_other_format(start: bytes, name: str) -> None:
    for signature, kind in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise RunError(f"{name} is {kind}, not CSV; use the source for it, or save it as CSV")


def detect_encoding(sample: bytes) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))
    # One stray byte must not garble a UTF-8 file's other letters; the parser names its line.
    is_damaged_utf8 = "1252" in str(found["encoding"]) and _UTF8_LETTER.search(sample)
    return "utf-8" if is_damaged_utf8 else found["encoding"] or "utf-8"


def sample(lines: Sequence[str], first: int, separator: str, *, padded: bool) -> list[Record]:
    """Read the first records, ignoring errors. `first` is the number of the first line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded)
    records, line = [], first
    for cells in islice(reader, SAMPLE_ROWS):
        records.append(Record(line, cells))
        line = first + reader.line_num
    return records


def find_separator(lines: Sequence[str], name: str) -> str:
    """Choose the separator that gives the most rows of equal width."""
    samples = {each: sample(lines, 1, each, padded=False) for each in SEPARATORS}
    rows = {each: 0 if is_one_column(s) else usual_width(s)[0] for each, s in samples.items()}
    best = [each for each in SEPARATORS if rows[each] == max(rows.values())]
    if len(best) > 1 and rows[best[0]]:
        # A candidate that splits a quoted value cannot be the separator.
        best = [each for each in best if _is_sound(lines, each)] or best
        if len(best) > 1:
            choice = " or by ".join(SEPARATORS[each] for each in best)
            raise RunError(f"{name} may be separated by {choice}; set 'separator'")
    return best[0]


def _is_sound(lines: Sequence[str], separator: str) -> bool:
    cells = (cell for row in sample(lines, 1, separator, padded=True) for cell in row.cells)
    return not any('"' in cell for cell in cells if cell)


def is_padded(header: str, separator: str) -> bool:
    """Whether a space follows each separator."""
    return 0 < header.count(separator) == header.count(f"{separator} ")


def quotes_everything(lines: Sequence[str], separator: str) -> bool:
    """Whether every field is quoted. In such a file, "" means null and not empty text."""
    between = re.escape(separator)
    if not re.fullmatch(rf'"[^"]*"({between} ?"[^"]*")*\s*', lines[0]):
        return False
    is_needless = re.search(rf'(^|{between} ?)"[^"{between}\r\n]+"', lines[0]) is not None
    outside = re.sub(r'"[^"]*"', "x", "".join(lines[:SAMPLE_ROWS]))
    rows = [line.split(separator) for line in outside.splitlines()]
    return is_needless and not any("" in cells and any(cells) for cells in rows)

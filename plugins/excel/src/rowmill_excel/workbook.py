"""Reading a sheet's rows. It uses openpyxl, which exposes error cells and number formats."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Final

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from rowmill import JobError, RunError, did_you_mean
from rowmill.toolkit import fold_name
from rowmill_csv import Record
from rowmill_excel.cells import cell_text

_MOST_SHARED_BYTES: Final = 512 * 2**20
_LAST_ROW: Final = 2**20
_DAMAGE: Final = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, SyntaxError)

# openpyxl's warnings are about drawings and styles, or would quote a cell's value.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


class Sheet:
    def __init__(self, stream: io.BufferedIOBase, name: str, wanted: str | None) -> None:
        self._stream = stream
        self._name = name
        self._formulas: Iterator[tuple[int, Any]] | None = None
        self._formula_row: tuple[int, Any] = (0, ())
        if stream.read(4) == b"\xd0\xcf\x11\xe0":
            raise RunError(
                f"{name} is an old .xls workbook or has a password; save it as a plain .xlsx"
            )
        with self._reporting_damage():
            self._refuse_huge()
            self._sheet = self._choose(self._load(values=True), wanted)
        self.title: str = self._sheet.title

    def records(self, first: int, mark: str) -> Iterator[Record | tuple[int, str]]:
        """Yield the rows from line `first` on, without their trailing empty cells."""
        with self._reporting_damage():
            for line, row in enumerate(self._sheet.iter_rows(min_row=first), first):
                if line > _LAST_ROW:
                    raise RunError(f"{self._name} has more than Excel's {_LAST_ROW:,} rows")
                cells = [
                    None if cell.value is None else cell_text(cell.value, cell.number_format, mark)
                    for cell in row
                ]
                if None in cells and (place := self._uncomputed(line, row)):
                    yield (
                        line,
                        f"the formula in {place} has no result; save the file from a spreadsheet",
                    )
                    continue
                while cells and cells[-1] is None:
                    cells.pop()
                yield Record(line, cells)

    def _uncomputed(self, line: int, row: Any) -> str | None:
        """Return the address of a formula without a saved result, which would read as empty."""
        blank = [
            at
            for at, cell in enumerate(row)
            if cell is not EMPTY_CELL and cell.value is None and cell.data_type == "n"
        ]
        if not blank:
            return None
        if self._formulas is None:
            sheet = self._load(values=False)[self.title]
            self._formulas = enumerate(sheet.iter_rows(), 1)
        while self._formula_row[0] < line:
            self._formula_row = next(self._formulas)
        cells = self._formula_row[1]
        return next((cells[at].coordinate for at in blank if cells[at].data_type == "f"), None)

    def _load(self, *, values: bool) -> Any:
        book: Any = openpyxl.load_workbook(
            self._stream, read_only=True, data_only=values, keep_links=False
        )
        for sheet in book.worksheets:
            # Some programs declare too small a sheet size, which would cut rows off.
            sheet.reset_dimensions()
        return book

    def _choose(self, book: Any, wanted: str | None) -> Any:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if wanted is not None:
            for title, sheet in sheets.items():
                if fold_name(title) == fold_name(wanted):
                    return sheet
            hint = did_you_mean(wanted, sheets) or f"; it has {', '.join(map(repr, sheets))}"
            raise JobError(f"{self._name} has no sheet {wanted!r}{hint}")
        filled = [sheet for sheet in sheets.values() if _has_values(sheet)]
        filled = [sheet for sheet in filled if sheet.sheet_state == "visible"] or filled
        if len(filled) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in filled)
            raise JobError(f"{self._name} has several sheets ({titles}); name one as 'sheet'")
        return (filled or book.worksheets)[0]

    def _refuse_huge(self) -> None:
        """Sheets are streamed, but shared texts and styles are held in memory."""
        parts = zipfile.ZipFile(self._stream).infolist()
        held = (
            p.file_size
            for p in parts
            if p.filename.endswith(".xml")
            and "/worksheets/" not in p.filename
            and "/pivotCache/" not in p.filename
        )
        if sum(held) > _MOST_SHARED_BYTES:
            raise RunError(
                f"{self._name} has more than the limit of {_MOST_SHARED_BYTES >> 20} MiB of "
                "shared text; save the sheet as CSV"
            )

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, TypeError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise RunError(
                f"{self._name} is not an .xlsx workbook, or is damaged; save it again as .xlsx, "
                "or, if it is text, use the csv source"
            ) from None


def _has_values(sheet: Any) -> bool:
    rows = islice(sheet.iter_rows(values_only=True), _LAST_ROW)
    return any(value is not None for row in rows for value in row)

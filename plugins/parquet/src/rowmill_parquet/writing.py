"""Writing rows to one Parquet file.

A column's type is known only after its last value. So rows go to a draft file, in the types that
the first batch needed. Nearly always those types hold, and the draft is copied to the output.
Otherwise the later rows are spooled, and all rows are written again at the end.
"""

import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import BinaryIO, Final

import pyarrow as pa
import pyarrow.parquet as pq

from rowmill import BadRowError, Batch, Context, Field, RunError, Schema, Writer
from rowmill.toolkit import Column, Spool
from rowmill_files import CHUNK_BYTES, scratch_file
from rowmill_parquet.fields import convert_to_field
from rowmill_parquet.reading import ParquetReader
from rowmill_parquet.storage import ColumnProfile, stored

_GROUP_ROWS: Final = 120_000
_GROUP_BYTES: Final = 24 * 2**20
_NATIVE_IF_REGULAR: Final = ("decimal", "date", "time", "timestamp", "timestamptz", "uuid")


class _RowGroups:
    """Writes Parquet in fixed types."""

    def __init__(self, stream: BinaryIO, profiles: Collection[ColumnProfile]) -> None:
        self._fields = [profile.field for profile in profiles]
        self.schema = pa.schema([profile.arrow_field() for profile in profiles])
        self._writer = pq.ParquetWriter(
            stream,
            self.schema,
            compression="snappy",
            store_decimal_as_integer=True,
            use_dictionary=[profile.field.name for profile in profiles if profile.repeats],
            write_page_checksum=True,
        )
        self._waiting: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def write(self, rows: int, columns: Sequence[Column]) -> None:
        by_name = {column.field.name: column for column in columns}
        arrays = [
            stored(convert_to_field(by_name.get(field.name), field, rows), field, kind)
            for field, kind in zip(self._fields, self.schema.types, strict=True)
        ]
        self._waiting.append(pa.RecordBatch.from_arrays(arrays, schema=self.schema))
        self._rows += rows
        self._bytes += self._waiting[-1].get_total_buffer_size()
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def abort(self) -> None:
        with suppress(OSError, ValueError):
            self._writer.close()
        self._writer.is_open = False

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting))
        self._waiting, self._rows, self._bytes = [], 0, 0


class Encoder(Writer):
    def __init__(self, stream: BinaryIO, schema: Schema, context: Context) -> None:
        self._stream = stream
        self._table = schema.table
        self._context = context
        self._is_open = schema.open
        self._profiles = {} if schema.open else {f.name: ColumnProfile(f) for f in schema.fields}
        self._rows = 0
        self._scratch = scratch_file(stream)
        self._draft: _RowGroups | None = None
        self._spool: Spool[tuple[int, list[Column]]] = Spool(scratch_file(stream))

    def write(self, batch: Batch) -> None:
        for part, columns in self._context.on_good_rows(batch, _columns):
            blank = [column.field.name for column in columns if not column.values.count()]
            self._write(len(part), columns, blank if self._is_open else ())

    def copy(self, file: ParquetReader) -> None:
        """Write another file's rows. Its fields count even if it has none."""
        for columns in file.columns():
            self._write(len(columns[0].values), columns, file.untyped)
        for field in file.fields:
            if field.name not in self._profiles:
                self._add(field, is_typed=field.name not in file.untyped)

    def _write(self, rows: int, columns: list[Column], untyped: Collection[str]) -> None:
        for name in self._profiles.keys() - {column.field.name for column in columns}:
            self._profiles[name].allow_nulls()
        for column in columns:
            is_typed = column.field.name not in untyped
            if column.field.name not in self._profiles:
                self._add(column.field, is_typed=is_typed)
            self._profiles[column.field.name].see(column, is_typed=is_typed)
        profiles = self._profiles.values()
        if not self._rows and not self._is_open and all(each.is_settled for each in profiles):
            self._draft = _RowGroups(self._scratch, profiles)
        self._rows += rows
        if self._draft and self._draft_holds():
            self._draft.write(rows, columns)
        else:
            self._spool.add((rows, columns))

    def _add(self, field: Field, *, is_typed: bool) -> None:
        self._profiles[field.name] = ColumnProfile(field, is_typed)
        if self._rows:
            self._profiles[field.name].allow_nulls()

    def finish(self) -> None:
        if self._rows and not self._profiles:
            raise RunError(f"the rows of {self._table} have no fields, which Parquet cannot store")
        if self._draft:
            self._draft.close()
        self._scratch.seek(0)
        if self._draft_holds():
            shutil.copyfileobj(self._scratch, self._stream, CHUNK_BYTES)
        else:
            self._rewrite()
        for name, profile in self._profiles.items():
            if (
                profile.field.type in _NATIVE_IF_REGULAR
                and profile.arrow_field().type == pa.string()
            ):
                is_unscaled = profile.field.type == "decimal" and profile.field.scale is None
                self._context.note(
                    f"{self._table}: column {name!r} is stored as text, since Parquet's "
                    f"{profile.field.type} cannot hold all its values"
                    + (" with their digits; a cast step can set a 'scale'" if is_unscaled else "")
                )
        self.abort()

    def abort(self) -> None:
        if self._draft:
            self._draft.abort()
        with suppress(OSError):
            self._scratch.close()
        with suppress(OSError):
            self._spool.close()

    def _draft_holds(self) -> bool:
        needed = pa.schema([profile.arrow_field() for profile in self._profiles.values()])
        return bool(
            self._draft
            and not self._spool
            and needed.equals(self._draft.schema, check_metadata=True)
        )

    def _rewrite(self) -> None:
        drafted = ParquetReader(self._scratch, "the draft").columns() if self._draft else ()
        self._draft = final = _RowGroups(self._stream, self._profiles.values())
        for columns in drafted:
            final.write(len(columns[0].values), columns)
        for rows, columns in self._spool:
            final.write(rows, columns)
        final.close()


def _columns(batch: Batch) -> list[Column]:
    try:
        columns = batch.columns()
        "".join(column.field.name for column in columns).encode()
    except UnicodeEncodeError:
        raise BadRowError("a text holds half a surrogate pair, which UTF-8 cannot store") from None
    return columns

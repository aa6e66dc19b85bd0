"""One Parquet file's fields and columns."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Final

import attrs
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rowmill import BATCH_ROWS, Field, RunError, Schema
from rowmill.toolkit import BATCH_BYTES, Column
from rowmill_parquet.decoding import carried, field_of
from rowmill_parquet.metadata import least_scale, restored

_BUFFER_BYTES: Final = 2**18


class ParquetReader:
    def __init__(self, stream: io.BufferedIOBase | BinaryIO, name: str) -> None:
        self._stream = stream
        self._name = name
        with self._watched():
            self._file = self._open("us")
            stored = list(self._file.schema_arrow)
        fields = [
            restored(
                attrs.evolve(field_of(each.name, each.type), nullable=each.nullable), each, name
            )
            for each in stored
        ]
        # Schema raises an error if a name is repeated.
        self.fields: tuple[Field, ...] = Schema(name, fields).fields
        self._least_scales = {each.name: least_scale(each) for each in stored}
        self.untyped = {each.name for each in stored if pa.types.is_null(each.type)}
        about = self._file.metadata
        self.group_rows = [about.row_group(n).num_rows for n in range(about.num_row_groups)]

    def columns(self, groups: range | None = None) -> Iterator[list[Column]]:
        with self._watched():
            for arrays in self._arrays(groups or range(len(self.group_rows))):
                pairs = zip(self.fields, arrays, strict=True)
                yield [self._column(field, array) for field, array in pairs]

    def _column(self, field: Field, array: pa.Array) -> Column:
        values = carried(field.name, array).values
        if (least := self._least_scales[field.name]) is not None:
            values = values.str.replace(rf"(\.[0-9]{{{least},}}?)0*$", "${1}").str.strip_suffix(".")
        return Column(field, values)

    def _arrays(self, groups: range) -> Iterator[list[pa.Array]]:
        """Yield the row groups' arrays, batch by batch.

        Hive's INT96 timestamps can exceed the range of nanoseconds, so they are read in two units.
        """
        schema, metadata = self._file.schema, self._file.metadata
        old = [
            leaf.path
            for leaf in map(schema.column, range(len(schema)))
            if leaf.physical_type == "INT96"
        ]
        old = [name for name in old if name in self._file.schema_arrow.names]
        fine = self._open("ns") if old else None
        for group in groups:
            about = metadata.row_group(group)
            size = max(about.total_byte_size, self._expanded_bytes(group), 1)
            rows = BATCH_BYTES * about.num_rows // size
            options = {
                "batch_size": min(max(rows, 1), BATCH_ROWS),
                "row_groups": [group],
                "use_threads": False,
            }
            finer = fine.iter_batches(columns=old, **options) if fine else None
            for batch in self._file.iter_batches(**options):
                arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
                for name, array in zip(old, next(finer).columns if finer else (), strict=True):
                    arrays[name] = self._finest(name, arrays[name], array)
                yield list(arrays.values())

    def _expanded_bytes(self, group: int) -> int:
        """Estimate a row group's size in memory.

        Dictionary encoding stores a long value only once, so the first rows are measured too.
        """
        first = next(self._file.iter_batches(16, [group], use_threads=False), None)
        return int(first.nbytes * self.group_rows[group] // first.num_rows) if first else 0

    def _finest(self, name: str, micro: pa.Array, nano: pa.Array) -> pa.Array:
        coarse, fine = (pl.Series(array.view(pa.int64())) for array in (micro, nano))
        # Both sides overflow in the same way, so the comparison holds for any year.
        if (coarse * 1000 == fine).all():
            return micro
        if (fine // 1000 == coarse).all():
            return nano
        raise RunError(f"column {name!r} has both nanoseconds and distant years; cast it to text")

    def _open(self, unit: str) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._stream,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit=unit,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            raise RunError(f"{self._name}: {error}") from None
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            raise RunError(
                f"{self._name} is not Parquet, or is damaged, cut short or encrypted; "
                "check the format, or get a whole copy"
            ) from None

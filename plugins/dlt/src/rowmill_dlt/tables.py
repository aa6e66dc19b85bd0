"""One staged table as a dlt resource of Arrow tables, which dlt neither retypes nor unnests."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final

import dlt
import polars as pl
import pyarrow as pa
from dlt.common.destination import DestinationCapabilitiesContext
from dlt.common.exceptions import TerminalValueError
from dlt.extract import DltResource

from rowmill import Context, Field, RunError, Schema, Type
from rowmill.toolkit import Column
from rowmill_dlt.columns import TEXT, ColumnProfile, Hint, to_arrow
from rowmill_dlt.staging import Chunk, StagedPart, chunks_of, profiles_of

_TYPE_HINTS: Final = ("data_type", "precision", "scale", "timezone")


class StagedTable:
    def __init__(
        self,
        schema: Schema,
        name: str,
        mode: Any,
        parts: Sequence[StagedPart],
        stored: dlt.Schema,
        capabilities: DestinationCapabilitiesContext,
        context: Context,
    ) -> None:
        self.name, self._mode, self._context = name, mode, context
        self._schema, self._capabilities = schema, capabilities
        self._chunks = list(chunks_of(parts))
        self._format = _file_format(capabilities)
        profiles = profiles_of(parts)
        # A field that is always null has no type yet, so it gets no column.
        if schema.open:
            profiles = {n: each for n, each in profiles.items() if each.types} or profiles
        else:
            profiles = {field: profiles.get(field, ColumnProfile()) for field in schema.names}
        if self._chunks and not profiles:
            raise RunError(f"the rows of {name} have no fields, so no table can hold them")
        self._names = self._column_names(list(profiles), stored)
        self._hints = {field: self._hint(field, each) for field, each in profiles.items()}
        self.keeps_latest = mode == "merge"
        """Whether only the last row of each key is loaded."""
        self.is_outdated = False
        """Whether the table must be dropped and created again, as dlt never changes a type."""
        columns = stored.get_table_columns(name) if name in stored.tables else {}
        if mode == "replace" and self._chunks:
            # The new rows could not fill a required column, such as a key that a rule drops.
            gone = (n for n in columns.keys() - self._names.values() if not n.startswith("_dlt"))
            self.is_outdated = not all(columns[each].get("nullable", True) for each in gone)
        for field, profile in profiles.items():
            if column := columns.get(self._names[field]):
                self._fit_existing(
                    field, profile, {k: v for k, v in column.items() if k in _TYPE_HINTS}
                )

    def _column_names(self, fields: Sequence[str], stored: dlt.Schema) -> dict[str, str]:
        names, taken = {}, dict[str, str]()
        for field in fields:
            if not field.strip():
                raise RunError(f"a field of {self.name} has no name; rename it")
            name = names[field] = stored.naming.normalize_path(field)
            folded = self._capabilities.casefold_identifier(name)
            folded = folded if self._capabilities.has_case_sensitive_identifiers else folded.lower()
            if (other := taken.setdefault(folded, field)) != field:
                raise RunError(f"dlt names both {other!r} and {field!r} {name!r}; rename one")
        if changed := [f"{field} to {name}" for field, name in names.items() if field != name]:
            self._context.note(f"in {self.name}, dlt renames {', '.join(changed)}")
        return names

    def _hint(self, field: str, profile: ColumnProfile) -> Hint:
        declared = self._schema.certain(field)
        hint = profile.hint(declared)
        if mapper := self._capabilities.type_mapper:
            column: Any = {"name": field, **hint}
            try:
                mapper(self._capabilities).ensure_supported_type(column, {}, self._format)
            except TerminalValueError:
                hint = hint | {"as_text": True}
        is_text = profile.logical(declared) in (Type.TEXT, Type.UUID, Type.INTERVAL)
        if "as_text" in hint or (hint is TEXT and not is_text):
            self._context.note(
                f"{self.name}.{field} is text, as no other dlt type holds its values"
            )
        return hint

    def _fit_existing(self, field: str, profile: ColumnProfile, existing: Hint) -> None:
        """Check the values against an existing column, since a database would round them to fit."""
        wanted = self._hints[field]
        if _declared(wanted) == existing:
            return
        is_same_kind = wanted["data_type"] == existing["data_type"] or not profile.types
        if profile.fits(existing) and (is_same_kind or self._mode != "replace"):
            self._hints[field] = existing
        elif self._mode == "replace":
            self.is_outdated = True
        else:
            raise RunError(
                f"{self.name}.{field} is {_described(existing)} at the destination, but now needs "
                f"{_described(wanted)}; cast it, or load the table again with mode: replace"
            )

    def resource(self) -> DltResource:
        key = self._schema.key if self.keeps_latest and self._chunks else ()
        columns: Any = {self._names[f]: _declared(hint) for f, hint in self._hints.items()}
        rows = self._rows(self._latest(key) if key else None)
        return dlt.resource(
            rows,
            name=self.name,
            columns=columns,
            write_disposition=self._mode,
            primary_key=[self._names[field] for field in key if self._mode == "merge"],
            file_format=self._format,
        )

    def _latest(self, key: Sequence[str]) -> pl.Series:
        """Mark the last row of each key. Given several, dlt would keep an arbitrary one."""
        keys = None
        if all(field in self._hints for field in key):
            keys = pa.concat_tables(self._arrow(chunk, key) for chunk in self._chunks)
        if keys is None or any(column.null_count for column in keys.columns):
            raise RunError(f"a row of {self.name} has no {', '.join(key)}, so it cannot be merged")
        latest = pl.DataFrame(keys).to_struct().is_last_distinct()
        if repeats := len(latest) - int(latest.sum()):
            self._context.count("rows replaced by a later one with their key", repeats)
        return latest

    def _rows(self, keeps: pl.Series | None) -> Iterator[Any]:
        at = 0
        for chunk in self._chunks:
            table = self._arrow(chunk, list(self._hints))
            yield table if keeps is None else table.filter(keeps.slice(at, chunk.rows).to_arrow())
            at += chunk.rows
        if self._hints and not self._chunks:
            yield self._arrow(Chunk(Path(), [], 0), list(self._hints))

    def _arrow(self, chunk: Chunk, fields: Sequence[str]) -> pa.Table:
        columns, arrays = chunk.columns(), {}
        for field in fields:
            hint = self._hints[field]
            column = columns.get(field) or _nulls(field, chunk.rows)
            if "as_text" in hint and hint["data_type"] != "json":
                hint = TEXT
            if self._format != "parquet":
                hint = self._text_format_hint(column, hint)
            arrays[self._names[field]] = to_arrow(column, hint)
        return pa.table(arrays)

    def _text_format_hint(self, column: Column, hint: Hint) -> Hint:
        """Return the type to use when loading by INSERT statements or JSON.

        There dlt loses NUL characters and cannot write NaN or an infinity, so those stop the run.
        """
        logical, values, lost = column.field.type, column.values, None
        if hint["data_type"] == "double" and self._capabilities.sqlglot_dialect == "postgres":
            # PostgreSQL converts the text to the column's type.
            return TEXT
        if logical is Type.FLOAT and not values.is_finite().all():
            lost = "NaN or an infinity"
        elif logical is Type.TEXT and values.str.contains("\0", literal=True).any():
            lost = "a NUL character"
        if lost:
            raise RunError(
                f"{self.name}.{column.field.name} holds {lost}, which dlt cannot load there; "
                "replace it in a step"
            )
        return hint


def _file_format(capabilities: DestinationCapabilitiesContext) -> Any:
    if capabilities.sqlglot_dialect in ("postgres", "redshift", "tsql"):
        # Parquet needs a driver or a bucket, and CSV turns '' into NULL.
        return "insert_values"
    has_parquet = "parquet" in (capabilities.supported_loader_file_formats or ())
    return "parquet" if has_parquet else capabilities.preferred_loader_file_format


def _declared(hint: Hint) -> Hint:
    return dict(TEXT if "as_text" in hint else hint)


def _described(hint: Hint) -> str:
    size = f"({hint['precision']}, {hint.get('scale', 0)})" if "precision" in hint else ""
    return f"{hint['data_type']}{size}{' with a zone' if hint.get('timezone') else ''}"


def _nulls(field: str, rows: int) -> Column:
    return Column.from_python(Field(field, Type.TEXT), [None] * rows)

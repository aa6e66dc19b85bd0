"""Extract what the recurring-values guard compares: protected values, and the remaining text."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any, Final

import polars as pl

from rowmill import Batch, Row, Type, encode_json_lines
from rowmill.guards import StepTrace
from rowmill.toolkit import Column, encode_json
from rowmill_guard.search import candidate_indexes

_VALUES: Final = {"position": pl.Int64, "value": pl.String, "source": pl.String}
_SMALLEST_NUMBER: Final = 10**7
_ABSENT: Final = object()
_FEW_FIELDS: Final = 32
_PLAIN: Final = frozenset({str, type(None)})


def leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each text within a value, names included, with the path to it."""
    if type(value) is dict:
        for name, item in value.items():
            yield path or (name,), name
            yield from leaves(item, (*path, name))
    elif type(value) is list:
        for item in value:
            yield from leaves(item, path)
    elif isinstance(value, str | int | Decimal):
        yield path, str(value)


def _as_text(column: Column) -> pl.Series | None:
    """Return a column's text, unless its type or its range rules personal data out."""
    values, logical = column.values, column.field.type
    if logical is Type.INTEGER:
        highest: Any = values.max()
        return column.text() if (highest or 0) >= _SMALLEST_NUMBER else None
    if logical is Type.JSON and len(escaped := values.str.contains(r"\\u").arg_true()):
        parsed = Column(column.field, values.gather(escaped)).to_python()
        return values.clone().scatter(escaped, [encode_json(each).decode() for each in parsed])
    is_whole = logical is Type.DECIMAL and not column.field.scale
    return values if is_whole or logical in (Type.TEXT, Type.JSON) else None


def searchable_texts(batch: Batch, skipped: Collection[str]) -> pl.DataFrame | None:
    """Return the texts that could hold personal data: cells, or whole documents."""
    if batch.is_columnar:
        named = [
            (c.field.name, _as_text(c)) for c in batch.columns() if c.field.name not in skipped
        ]
    else:
        rows = batch.documents()
        if skipped:
            rows = [_without(row, skipped) for row in rows]
        named = [("", pl.Series([encode_json_lines(rows)[:-1].decode()]).str.split("\n").explode())]
    columns = {name: texts for name, texts in named if texts is not None}
    # A search has a fixed cost to start, so all columns are searched in one.
    if not columns or not len(found := candidate_indexes(cells := pl.concat(columns.values()))):
        return None
    index = found % len(batch)
    return pl.DataFrame(
        {
            "position": batch.positions.gather(index),
            "index": index,
            "text": cells.gather(found),
            "column": pl.Series(list(columns)).gather(found // len(batch)),
        }
    )


def _without(row: Row, names: Collection[str]) -> Row:
    rest = row.copy()
    for name in names:
        rest.pop(name, None)
    return rest


def protected_values(traces: Sequence[StepTrace], positions: pl.Series) -> pl.DataFrame:
    """Return the raw values that the steps changed or removed in these rows, with their fields."""
    frames = [pl.DataFrame(schema=_VALUES)]
    for trace in traces:
        wanted = trace.before.positions.is_in(positions.implode()).arg_true()
        whole = trace.before.is_columnar and trace.after.is_columnar
        aligned = trace.before.positions.equals(trace.after.positions)
        frames += (_from_columns if whole and aligned else _from_documents)(trace, wanted)
    values = pl.concat(frames)
    return values[candidate_indexes(values["value"])]


def _from_columns(trace: StepTrace, wanted: pl.Series) -> Iterator[pl.DataFrame]:
    step, before, after = trace
    positions = before.positions.gather(wanted)
    for name in filter(step.touches, before.schema.names):
        old = Column(before.schema.by_name[name], before.column(name).values.gather(wanted))
        new = None
        if field := after.schema.by_name.get(name):
            new = Column(field, after.column(name).values.gather(wanted))
        if old.field.type is Type.JSON:
            rest = new.to_python() if new else [_ABSENT] * len(wanted)
            rows = zip(positions, old.to_python(), rest, strict=True)
            taken = [(at, text, name) for at, was, now in rows for text in _removed_texts(was, now)]
            yield pl.DataFrame(taken, schema=_VALUES, orient="row")
        elif (texts := _as_text(old)) is not None:
            frame = pl.DataFrame({"position": positions, "value": texts})
            frame = frame.with_columns(source=pl.lit(name))
            yield frame.filter(texts.ne_missing(new.text())) if new else frame


def _from_documents(trace: StepTrace, wanted: pl.Series) -> Iterator[pl.DataFrame]:
    step, before, after = trace
    is_aligned = before.positions.equals(after.positions)
    if len(wanted) < len(before):
        before, after = before.take(wanted), after.take(wanted) if is_aligned else after
    olds, news, positions = before.documents(), after.documents(), before.positions
    if not is_aligned:
        by_position = dict(zip(after.positions, news, strict=True))
        news = [by_position.get(position, {}) for position in positions]
    touched = set(filter(step.touches, set().union(*olds)))
    for name in list(touched) if len(touched) <= _FEW_FIELDS else ():
        was = [row.get(name) for row in olds]
        if _PLAIN.issuperset(map(type, was)):  # a fast path for fields of plain text
            taken = [None if a == b.get(name) else a for a, b in zip(was, news, strict=True)]
            frame = pl.DataFrame(
                {"position": positions, "value": pl.Series(taken, dtype=pl.String)}
            )
            yield frame.with_columns(source=pl.lit(name))
            touched.remove(name)
    found = [
        (position, text, name)
        for position, old, new in (zip(positions, olds, news, strict=True) if touched else ())
        for name in touched.intersection(old)
        for text in _removed_texts(old[name], new.get(name, _ABSENT))
    ]
    yield pl.DataFrame(found, schema=_VALUES, orient="row")


def _removed_texts(old: Any, new: Any) -> Iterator[str]:
    """Yield the texts within `old` that `new` does not have at the same path."""
    if old == new:
        return
    if type(old) is dict and type(new) is dict:
        for name, item in old.items():
            yield from _removed_texts(item, new.get(name, _ABSENT))
    elif type(old) is list and type(new) is list and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _removed_texts(*pair)
    else:
        yield from (text for _, text in leaves(old, ("",)))

"""Learning from the events which tables there are, and what their columns and keys are."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import attrs

from rowmill import BadRowError, Field, JobError, Schema, Type, did_you_mean
from rowmill_debezium.events import MISREAD, Event, Layout, Message, Origin, event_in


@attrs.define
class _Table:
    fields: dict[str, Field] = attrs.field(factory=dict)
    is_open: bool = False
    key: tuple[str, ...] = ()
    last_layout: Layout | None = None

    def learn(self, event: Event) -> None:
        if event.key and not self.key:
            self.key = tuple(event.key_row() or ())
        if event.layout is None:
            self.is_open = True
        elif event.layout is not self.last_layout:
            self.last_layout = event.layout
            for field in event.layout.fields:
                known = self.fields.setdefault(field.name, field)
                self.is_open |= known.type is not field.type
                if known != field:  # a decimal was widened
                    self.fields[field.name] = Field(field.name, field.type)


@attrs.define
class TableDiscovery:
    """The tables seen so far. It outlives a reader, so that planning again sees new columns."""

    wanted: Sequence[str]
    key: tuple[str, ...]
    keys: Mapping[str, tuple[str, ...]]
    _tables: dict[Origin, _Table] = attrs.field(factory=dict, init=False)

    def learn(self, messages: Iterable[Message]) -> None:
        for message in messages:
            with suppress(BadRowError, *MISREAD):  # The reader reports a bad event later.
                if event := event_in(message):
                    if event.origin not in self._tables:
                        self._tables[event.origin] = _Table()
                    self._tables[event.origin].learn(event)

    def schemas(self) -> dict[Origin, Schema]:
        named: dict[str, Origin] = {}
        for origin in self._tables:
            names = [n for n in origin.names if not self.wanted or n in self.wanted]
            if names and (other := named.setdefault(names[0], origin)) != origin:
                if other.names == origin.names:
                    raise JobError(
                        f"the events of {names[0]} name two connectors in 'source'; "
                        "give each connector's events a job of their own"
                    )
                raise JobError(
                    f"{other.names[-1]} and {origin.names[-1]} are both called {names[0]}; "
                    "list those that you want in 'tables', by these full names"
                )
        return {origin: self._schema(name, origin) for name, origin in named.items()}

    def missing_tables(self) -> list[str]:
        """Explain each table in the options that no event has named."""
        known = {name for origin in self._tables for name in origin.names}
        return [
            f"no event is of the table {name!r}{did_you_mean(name, known)}"
            for name in dict.fromkeys([*self.wanted, *self.keys])
            if name not in known
        ]

    def _schema(self, name: str, origin: Origin) -> Schema:
        table = self._tables[origin]
        given = next((self.keys[each] for each in origin.names if each in self.keys), self.key)
        key = given or table.key or (("_id",) if origin.collection else ())
        fields = dict(table.fields)
        for part in key:
            if not (table.is_open or part in fields):
                hint = did_you_mean(part, fields) or "; correct 'key' or 'keys'"
                raise JobError(f"{name} has no column {part!r} for its key{hint}")
            fields.setdefault(part, Field(part, Type.JSON))
        return Schema(
            name,
            fields.values(),
            key=key,
            open=table.is_open,
            database=origin.db,
            namespace=origin.schema or origin.db,
        )

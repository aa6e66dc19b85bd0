"""The reader of a job with a cursor."""

import hmac
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rowmill import Batch, Context, Demand, JobError, did_you_mean, encode_json
from rowmill_sql.catalog import find_name
from rowmill_sql.incremental.cursor import Cursor
from rowmill_sql.incremental.options import Incremental
from rowmill_sql.incremental.position import RESET, Bounds, Position, TablePosition
from rowmill_sql.incremental.table import TablePass
from rowmill_sql.reader import SqlReader
from rowmill_sql.selection import Request, Selection
from rowmill_sql.session import Session


class Partition(NamedTuple):
    table: str
    pass_number: int


class CursorReader(SqlReader):
    """All passes read one snapshot, and end at one position."""

    resumes = True

    def __init__(
        self,
        session: Session,
        request: Request,
        options: Incremental,
        context: Context,
    ) -> None:
        self._activity = session.lasting_activity()  # first, so that none can end unseen
        super().__init__(session, request)
        self._request, self._options, self._context = request, options, context
        self.reconciles = options.deletes == "reconcile"
        self._cursors = _cursors(session, self._selections, options.cursor, request)
        self._passes: list[tuple[Demand, Position]] = []
        self._ends: dict[str, Bounds] = {}
        self._reached: dict[str, TablePosition] = {}

    def partitions(self, demand: Demand) -> Sequence[Partition]:
        since = Position.decode(demand.since)
        problems = [p for table in self._selections for p in self._problems(table, demand, since)]
        if problems:
            raise JobError(*dict.fromkeys(problems))
        if self._activity.blind_spot:
            self._context.note(
                f"{self._activity.blind_spot}, so only the look-back window catches late commits"
            )
        self._passes.append((demand, since))
        return [Partition(table, len(self._passes) - 1) for table in self._selections]

    def _problems(self, table: str, demand: Demand, since: Position) -> Iterator[str]:
        cursor, saved = self._cursors[table], since.tables.get(table)
        if demand.protects(table, cursor.name):
            yield (
                f"the cursor {cursor.name!r} of {table} is a protected field, and the checkpoint "
                "would hold its values; choose another cursor"
            )
        if saved is None:
            return
        now = self._option_digests(table, demand)
        changed = [name for name in now if saved.options.get(name) != now[name]]
        if saved.bounds.top is not None and isinstance(saved.bounds.top, int) == cursor.is_time:
            changed.append(f"the type of the cursor of {table}")
        if changed:
            yield f"{changed[0]} changed since the job's checkpoint; undo the change, or {RESET}"

    def _option_digests(self, table: str, demand: Demand) -> dict[str, str]:
        request, selection = self._request, self._selections[table]
        source = selection.table
        # A file that moves together with the job stays the same database.
        address = self._session.address.replace(f"///{self._context.directory.resolve()}/", "///")
        options = {
            "the database": [address, self._session.database],
            "'query'": " ".join((selection.query or "").split()),
            f"the table behind {table}": source and [source.namespace, source.name],
            f"the cursor of {table}": self._cursors[table].name,
            "'where'": " ".join((request.where or "").split()),
            "'columns'": sorted(request.columns),
        }
        return {
            name: hmac.digest(demand.secret or b"", encode_json(value), "sha256")[:8].hex()
            for name, value in options.items()
        }

    def read(self, partition: Any) -> Iterator[Batch]:
        table, (demand, since) = partition.table, self._passes[partition.pass_number]
        if table == next(iter(self._selections)):
            self._reached = dict(since.tables)  # a table that is left out for a while keeps its own
        cursor, end = self._cursors[table], self._end(table)
        reading = TablePass(
            self._session,
            self._selections[table],
            cursor,
            demand,
            self._context,
            since=since.tables.get(table),
            end=end,
        )
        yield from reading.read(reconciles=self.reconciles)
        self._reached[table] = TablePosition(
            cursor=cursor.name,
            options=self._option_digests(table, demand),
            bounds=end,
            digested=reading.digested,
            seen=reading.seen(),
            top_key=reading.top_key,
        )

    def _end(self, table: str) -> Bounds:
        if table not in self._ends:
            saved = [since.tables.get(table) for _, since in self._passes]
            earlier = [each.bounds if each else Bounds() for each in saved]
            end = self._cursors[table].bounds(self._options, self._activity, earlier)
            floors = [each.floor for each in earlier if isinstance(each.floor, int)]
            if floors and isinstance(end.top, int) and end.top < max(floors):
                self._context.note(
                    f"the cursor of {table} has gone back; if the table was filled anew, {RESET}"
                )
            self._ends[table] = end
        return self._ends[table]

    def position(self) -> Any:
        return Position(tables=self._reached).encode()

    def describe(self, position: Any) -> Mapping[str, str]:
        return Position.decode(position).facts()

    def estimate_rows(self) -> int | None:
        return None if any(since.tables for _, since in self._passes) else super().estimate_rows()


def _cursors(
    session: Session,
    selections: Mapping[str, Selection],
    given: str | Mapping[str, str],
    request: Request,
) -> dict[str, Cursor]:
    names: dict[str, str] = {}
    problems = []
    wanted = dict.fromkeys(selections, given) if isinstance(given, str) else given
    for table, name in wanted.items():
        if found := find_name(table, selections):
            names[found] = name
        else:
            hint = did_you_mean(table, selections) or "; remove it"
            problems.append(f"'cursor' names {table!r}, which the job does not read{hint}")
    cursors = {}
    for table, selection in selections.items():
        try:
            if table not in names:
                raise JobError(f"'cursor' has no column for {table}; add one")
            cursors[table] = Cursor(session, selection, names[table])
        except JobError as error:
            problems += (problem + request.way_out for problem in error.problems)
    if problems:
        raise JobError(*problems)
    return cursors

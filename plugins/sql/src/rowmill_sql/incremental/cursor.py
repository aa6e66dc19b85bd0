"""One table's cursor column: its bounds in a snapshot, and the SQL conditions made from them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, Final

from rowmill import JobError, RunError, Type, did_you_mean
from rowmill_sql.activity import Activity
from rowmill_sql.catalog import find_name
from rowmill_sql.incremental.options import Incremental
from rowmill_sql.incremental.position import Bounds, Value
from rowmill_sql.selection import Selection
from rowmill_sql.session import Session

NEVER: Final = "1 = 0"
# Times outside these, such as 0000-00-00 and infinity, stand for "none" and count as NULL.
_FIRST, _LAST = datetime(1900, 1, 2), datetime(9999, 1, 1)
_MARGIN: Final = timedelta(milliseconds=4)  # a database's time may be rounded on its way here
_WINDOW_SECONDS: Final = {
    Type.TIMESTAMPTZ: 3600,
    Type.TIMESTAMP: 2 * 3600,  # local clocks go back an hour in autumn
    Type.DATE: 24 * 3600,
}


class Cursor:
    """Builds conditions on a cursor.

    The database evaluates them, in its own order and precision.
    """

    def __init__(self, session: Session, selection: Selection, wanted: str) -> None:
        self._session, self._selection = session, selection
        name = find_name(wanted, selection.schema.names)
        if name is None:
            hint = did_you_mean(wanted, selection.schema.names) or (
                "; add it to 'columns' or 'query', or give 'cursor' as {table: column}"
            )
            raise JobError(f"{selection.name} has no column {wanted!r} for the cursor{hint}")
        self.name = name
        self._sql, self._type = session.ordering(selection, selection.schema.by_name[name])
        if self._type not in (Type.INTEGER, *_WINDOW_SECONDS):
            raise JobError(
                f"the cursor {name!r} of {selection.name} is of type {self._type}; choose a "
                "timestamp, date or integer column"
            )
        self.is_time = self._type is not Type.INTEGER

    def bounds(self, options: Incremental, activity: Activity, earlier: Sequence[Bounds]) -> Bounds:
        """Find this snapshot's bounds. `earlier` has the bounds that each output saved last."""
        top = newest = self._find("max", self._usable())
        first_future = None
        if isinstance(top, datetime) and top > (now := self._now(activity)):
            # One row from the future must not move the floor past the rows of the present.
            newest = self._find("max", f"{self._usable()} AND {self._is('<=', now)}")
            first_future = self._find("min", f"{self._usable()} AND {self._is('>', now)}")
        window = options.lookback_seconds if self.is_time else options.lookback_values
        reach = _back(newest, _WINDOW_SECONDS[self._type] if window is None else window)
        floors, holds = [reach], {}
        for each in activity.transactions:
            if self.is_time and each.age_seconds is not None:
                # An age, unlike a time, needs no knowledge of the column's zone.
                floors.append(_back(reach, int(each.age_seconds) + 1))
            elif self.is_time or each.writes:
                # A transaction that the last run did not see began after that run.
                holds[each.name] = _lowest([b.holds.get(each.name, b.reach) for b in earlier])
        return Bounds(
            top=top,
            newest=newest,
            first_future=first_future,
            reach=reach,
            holds=holds,
            floor=_lowest([*floors, *holds.values()]),
        )

    def reaches(self, value: Value) -> bool:
        """Say whether any row has this value or a higher one."""
        return self._find("max", f"{self._usable()} AND {self._is('>=', value)}") is not None

    def below_window(self, bounds: Bounds) -> str:
        """Return the condition for rows below the look-back window, which count as delivered."""
        if bounds.floor is None:
            return NEVER
        return f"({self._usable()} AND {self._is('<', bounds.floor)})"

    def unseen_values(self, bounds: Bounds) -> str:
        """Return the condition for cursor values that no row had in that snapshot.

        Such rows are new.
        """
        gaps = [self._above(bounds.top)]
        if isinstance(bounds.first_future, datetime):
            below = self._is("<", bounds.first_future - _MARGIN)
            gaps.append(f"({self._above(bounds.newest)} AND {below})")
        return f"({self._usable()} AND ({' OR '.join(gaps)}))"

    def outside(self, *conditions: str) -> str:
        """Return the condition for all other rows, those with a NULL cursor among them."""
        return f"({self._sql} IS NULL OR NOT ({' OR '.join(conditions)}))"

    def _above(self, value: Value | None) -> str:
        if value is None:
            return "1 = 1"
        return self._is(">", value + _MARGIN if isinstance(value, datetime) else value)

    def _usable(self) -> str:
        if not self.is_time:
            return f"{self._sql} IS NOT NULL"
        return f"{self._is('>=', _FIRST)} AND {self._is('<', _LAST)}"

    def _now(self, activity: Activity) -> datetime:
        if self._type is Type.TIMESTAMPTZ:
            return activity.utc_time
        return min(activity.utc_time, activity.local_time)

    def _is(self, operator: str, value: Value) -> str:
        if isinstance(value, int):
            return f"{self._sql} {operator} {value:d}"
        moment: date = value.date() if self._type is Type.DATE else value
        if self._type is Type.TIMESTAMPTZ:
            moment = value.replace(tzinfo=UTC)
        return f"{self._sql} {operator} {self._session.time_literal(moment)}"

    def _find(self, aggregate: str, condition: str) -> Value | None:
        selection = self._selection.within(condition)
        found = self._session.aggregate(selection, f"{aggregate}({self._sql})")
        try:
            return None if found is None else _time(found) if self.is_time else int(found)
        except ValueError:
            raise RunError(
                f"the cursor {self.name!r} of {selection.name} holds a date that does not exist; "
                "correct it, or choose another cursor"
            ) from None


def _time(found: Any) -> datetime:
    moment = datetime.fromisoformat(str(found))
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _back(value: Value | None, distance: int) -> Value | None:
    if isinstance(value, datetime):
        return max(value - timedelta(seconds=distance), _FIRST)
    return None if value is None or value - distance < -(2**63) else value - distance


def _lowest(values: Sequence[Any]) -> Value | None:
    """Return the lowest value, where None is lower than any other."""
    return None if None in values else min(values)

"""A cursor with look-back, for a source of documents that reads only what is new."""

import base64
import hashlib
import hmac
import json
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Final

import msgspec

from rowmill.contracts.reader_features import Demand
from rowmill.data.paths import ABSENT, resolve_path
from rowmill.data.values import Row
from rowmill.errors import BadRowError, JobError, RunError
from rowmill.toolkit.stored import RESET_ADVICE, read_versioned

FORMAT_VERSION: Final = 1
MOST_REMEMBERED: Final = 200_000

_DIGEST_BYTES: Final = 9
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER: Final = re.compile(r"-?[0-9]{1,40}(\.[0-9]+)?")
_TIME: Final = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(?::\d\d([.,]\d+)?)?(Z|[+-][\d:]+)?)?")
_DAY_SECONDS: Final = 86_400


def _measure(value: Any) -> tuple[int, str | None]:
    """Return a cursor in whole seconds or units, rounded up, and a time's `strftime` format."""
    text = str(value) if isinstance(value, str | int | float | Decimal | date) else ""
    if _NUMBER.fullmatch(text):
        return math.ceil(Decimal(text)), None
    if not (parts := _TIME.fullmatch(text)):
        raise ValueError
    separator, fraction, zone = parts.groups()
    layout = "%Y-%m-%d"
    if separator:
        layout += f"{separator}%H:%M:%S{re.sub('[0-9]', '0', fraction or '')}"
        layout += "Z" if zone == "Z" else "+00:00" if zone else ""
    moment = datetime.fromisoformat(text)
    return math.ceil(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()), layout


class _Position(msgspec.Struct):
    request: str
    """A digest of the options that select the records."""
    floor: int | None = None
    """Every record whose cursor is at most this was delivered."""
    layout: str | None = None
    """The `strftime` format of the cursor. None if it is a number."""
    known: list[tuple[int | None, bytes]] = []
    """Each cursor value above the floor, with the joined digests of its delivered records."""


class Lookback:
    """Tells new and changed records from those that earlier runs delivered.

    Each run reads the end of the last one again, so that it gets records with equal cursors and
    records that were committed late. The position holds digests of the records in that window.

    Make one in `Reader.partitions`, and ask the server for the records whose cursor is above
    `after`. Yield those that pass `is_new`, and return `position()` from `Reader.position`.

    `cursor` is the path of a time or number that each change raises, as `resolve_path` reads it. No
    step may protect it, since the position holds its values. The window is `seconds` long for a
    time, and `values` for a number. `request` is any text that says which records are read, and
    `parameter` is the server's name for the cursor. If one of these two or `cursor` changes, the
    job stops until it is reset.
    """

    def __init__(
        self,
        demand: Demand,
        table: str,
        cursor: str,
        *,
        request: str = "",
        parameter: str = "",
        seconds: int = 3600,
        values: int = 10_000,
    ) -> None:
        self._demand, self._table, self._path = demand, table, cursor
        self._seconds, self._values = seconds, values
        names = [name for name in cursor.split(".") if not _NUMBER.fullmatch(name)]
        if any(demand.protects_path(table, path) for path in (names, [cursor]) if path):
            raise JobError(
                f"the cursor {cursor!r} is protected by a step, but a checkpoint would "
                "hold its values; choose another cursor"
            )
        self._protects = lru_cache(10_000)(partial(demand.protects_path, table))
        identity = json.dumps([request, cursor, parameter])
        self._request = hashlib.sha256(identity.encode()).hexdigest()[:16]
        since = _Position(self._request)
        if demand.since:
            since = read_versioned(demand.since, _Position, FORMAT_VERSION)
        if since.request != self._request:
            raise JobError(
                f"the cursor, or an option that selects the records, changed; {RESET_ADVICE}"
            )
        self._floor = self._old_floor = since.floor
        self._layout = since.layout
        self.after = _format(since.floor, since.layout) if since.floor and since.floor > 0 else None
        """The cursor value after which to read, in the records' own format. None means all."""
        self._known: defaultdict[int | None, Counter[bytes]] = defaultdict(Counter)
        for value, packed in since.known:
            starts = range(0, len(packed), _DIGEST_BYTES)
            self._known[value].update(packed[at : at + _DIGEST_BYTES] for at in starts)
        self._seen: defaultdict[int | None, Counter[bytes]] = defaultdict(Counter)
        self._prune_at = 1000
        self._started = int(time.time())
        self._has_records = self._has_cursor = False

    def is_new(self, row: Row) -> bool:
        """Remember a record, and say whether the outputs lack it.

        Raise BadRowError if its cursor is neither a time nor a number.
        """
        cursor = self._cursor(row)
        if not _is_above(cursor, self._old_floor):
            return False
        known = self._known.get(cursor)
        if not (known or _is_above(cursor, self._floor)):
            return True
        digest = self._digest(row)
        self._seen[cursor][digest] += 1
        is_new = not known or self._seen[cursor][digest] > known[digest]
        if len(self._seen) > self._prune_at:
            for old in [
                c for c in self._seen if not (_is_above(c, self._floor) or c in self._known)
            ]:
                del self._seen[old]
            self._prune_at = 1000 + 2 * len(self._seen)
        return is_new

    def _cursor(self, row: Row) -> int | None:
        name = self._path
        value = resolve_path(row, name)
        self._has_records = True
        self._has_cursor |= value is not ABSENT
        if value is ABSENT or value is None or value == "":
            return None
        try:
            cursor, layout = _measure(value)
        except ValueError:
            raise BadRowError(f"the cursor {name!r} is neither an ISO time nor a number") from None
        if self._floor is not None and bool(layout) != bool(self._layout):
            raise BadRowError(f"the cursor {name!r} is a time in some records, a number in others")
        if layout:
            # A record that changes during the run may be on a page that was already read.
            floor = min(cursor, self._started) - self._seconds
            floor -= 0 if "%H" in layout else _DAY_SECONDS
        else:
            floor = cursor - self._values
        if self._floor is None or floor > self._floor:
            self._floor, self._layout = floor, layout
        return cursor

    def _digest(self, row: Row) -> bytes:
        secret = self._demand.secret
        # Without a key, a digest of protected values would let someone test guesses at them.
        shown = row if secret else self._unprotected(row, ())
        text = json.dumps(shown, sort_keys=True, default=lambda number: {"": str(number)})
        return hmac.digest(secret or b"", text.encode(), "sha256")[:_DIGEST_BYTES]

    def _unprotected(self, value: Any, path: tuple[str, ...]) -> Any:
        if path and self._protects(path):
            return None
        if isinstance(value, dict):
            return {name: self._unprotected(item, (*path, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self._unprotected(item, path) for item in value]
        return value

    def position(self) -> dict[str, Any]:
        """Return the position to store, once every record has been passed to `is_new`."""
        if self._has_records and not self._has_cursor and self._floor is None:
            raise JobError(f"no record has the cursor {self._path!r}; correct it")
        cursors = [c for c in {*self._known, *self._seen} if _is_above(c, self._floor)]
        known = {c: self._known[c] | self._seen[c] for c in sorted(cursors, key=str)}
        if sum(digests.total() for digests in known.values()) > MOST_REMEMBERED:
            if not self._demand.merges(self._table):
                raise RunError(
                    f"more than {MOST_REMEMBERED:,} records lie within the lookback, too many to "
                    "tell apart; lower it, or set 'key' and use an output that merges"
                )
            known = {}
        return {
            "version": FORMAT_VERSION,
            "request": self._request,
            "floor": self._floor,
            "layout": self._layout,
            "known": [
                [cursor, base64.b64encode(b"".join(sorted(digests.elements()))).decode()]
                for cursor, digests in known.items()
            ],
        }

    @staticmethod
    def describe(position: Any) -> Mapping[str, str]:
        """Return what `Reader.describe` should show for a position."""
        if position["floor"] is None:
            return {}
        return {"next run reads after": _format(position["floor"], position["layout"])}


def _is_above(cursor: int | None, floor: int | None) -> bool:
    return cursor is None or floor is None or cursor > floor


def _format(floor: int, layout: str | None) -> str:
    """Write a floor in the format of the records' cursors."""
    return (_EPOCH + timedelta(seconds=floor)).strftime(layout) if layout else str(floor)

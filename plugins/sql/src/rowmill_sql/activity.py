"""Finding the transactions that are open when a snapshot starts. Their rows commit late."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Final

import attrs

_PAUSE_SECONDS: Final = 0.12  # InnoDB refreshes its list only after a tenth of a second's rest
_PAUSES: Final = 5
_EPOCH: Final = datetime(1970, 1, 1)


@attrs.frozen
class Transaction:
    """Another connection's open transaction."""

    name: str
    """An identifier that stays the same while the transaction is open."""
    age_seconds: float | None
    """None if this user may not see the transaction's age."""
    writes: bool


@attrs.frozen(kw_only=True)
class Activity:
    """The server's open transactions and its clocks, which decide how far a cursor looks back."""

    transactions: tuple[Transaction, ...] = ()
    local_time: datetime = attrs.field(factory=datetime.now)
    """The time in the zone that the database gives its sessions."""
    utc_time: datetime = attrs.field(factory=lambda: datetime.now(UTC).replace(tzinfo=None))
    blind_spot: str | None = None
    """The reason why open transactions cannot be seen, if they cannot."""

    @classmethod
    def at(
        cls, local: float, utc: float, open_now: Iterable[Transaction], *, blind_spot: str | None
    ) -> "Activity":
        """Make an Activity from the server's local time and UTC time, each in seconds since
        1970."""
        return cls(
            transactions=tuple(open_now),
            local_time=_EPOCH + timedelta(seconds=local),
            utc_time=_EPOCH + timedelta(seconds=utc),
            blind_spot=blind_spot,
        )


def lasting(look: Callable[[], Activity]) -> Activity:
    """Wait briefly for open transactions to end, and return those that have not.

    The look-back window covers any that begin during the wait.
    """
    activity = look()
    names = {transaction.name for transaction in activity.transactions}
    for _ in range(_PAUSES):
        if not any(each.writes or each.age_seconds is None for each in activity.transactions):
            break
        time.sleep(_PAUSE_SECONDS)
        activity = look()
        still_open = tuple(each for each in activity.transactions if each.name in names)
        activity = attrs.evolve(activity, transactions=still_open)
    return activity

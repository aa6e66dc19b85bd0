"""The events of a run, for `rowmill_on_event` and for the `on_event` argument."""

from rowmill.engine.reporting.events import (
    BatchRead,
    BatchTransformed,
    Committed,
    Event,
    Following,
    Noted,
    Progress,
    Retrying,
    RowRejected,
    RunEnded,
    RunningFollower,
    StepApplied,
)

__all__ = [
    "BatchRead",
    "BatchTransformed",
    "Committed",
    "Event",
    "Following",
    "Noted",
    "Progress",
    "Retrying",
    "RowRejected",
    "RunEnded",
    "RunningFollower",
    "StepApplied",
]

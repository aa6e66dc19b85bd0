"""The state, counts and lag of a followed job, gathered from its events."""

import os
import time
from datetime import UTC, datetime
from typing import cast

from rowmill import Event, Job, Row
from rowmill.events import BatchRead, Committed, Retrying, RunningFollower


class JobStats:
    def __init__(self, job: Job, follower: RunningFollower) -> None:
        self._name, self._follower = job.name, follower
        self._state = "starting"
        self._started = time.time()
        self._committed: float | None = None
        self._problem: str | None = None
        self._retries = 0
        self._lags: dict[str, float] = {}
        """The lag in seconds of each table that had a change in this round or the last."""
        self._round_lags: dict[str, float] = {}
        self._reads_changes = False

    def on_event(self, event: Event) -> None:
        match event:
            case BatchRead(batch=batch):
                if self._state != "following":
                    self._state, self._problem = "loading", None
                if batch.committed_at is not None and (newest := batch.committed_at.max()):
                    lag = max(time.time() - cast(datetime, newest).timestamp(), 0)
                    self._round_lags[batch.schema.table] = lag
                    self._lags = self._lags | self._round_lags
            case Committed():
                self._state, self._problem, self._committed = "following", None, time.time()
                self._lags, self._round_lags = self._round_lags, {}
                self._reads_changes = event.reader.yields_changes
            case Retrying():
                self._state, self._problem = "reconnecting", event.reason
                self._retries += 1

    def snapshot(self) -> Row:
        """Return the statistics as plain JSON values. Any thread may call this."""
        reports = [r for r in self._follower.reports().values() if r.name == self._name]
        lags, has_lag = self._lags, self._reads_changes and self._state == "following"
        tables = {
            table: counts.to_dict()
            | {"lag_seconds": round(lags.get(table, 0), 3) if has_lag else None}
            for report in reports
            for table, counts in report.tables.items()
        }
        return {
            "job": self._name,
            "process": os.getpid(),
            "path": self._follower.path and str(self._follower.path.resolve()),
            "state": self._state,
            "started": _time_text(self._started),
            "last_commit": self._committed and _time_text(self._committed),
            "lag_seconds": round(max(lags.values(), default=0), 3) if has_lag else None,
            "retries": self._retries,
            "problem": self._problem and self.safe_reason(self._problem),
            "tables": tables,
        }

    def safe_reason(self, reason: str) -> str:
        """Hide an error's text if `--show-sensitive` may have put a protected value in it."""
        return "see the follower's terminal" if self._follower.shows_sensitive else reason


def _time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

"""Replication offsets, which show whether a promoted replica has every acknowledged write."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

Report = Mapping[str, str]


def parse_info(reply: Any) -> Report:
    text = reply.decode(errors="replace") if type(reply) is bytes else ""
    return dict(re.findall(r"^(\w+):(\S*)", text, re.MULTILINE))


class Offsets:
    """The offset after the last acknowledged write, for each replication ID."""

    def __init__(self) -> None:
        self.is_complete = False
        """Whether the offsets cover every write since `restart`. If not, clients stop reporting."""
        self._reached: dict[str, int] = {}

    def restart(self, reports: Iterable[Report]) -> None:
        self.is_complete, self._reached = True, {}
        for report in reports:
            self.note(report)

    def note(self, report: Report) -> None:
        if not (history := report.get("master_replid")):
            self.is_complete = False
        elif report.get("connected_slaves", "0") == "0":
            # Without replicas the offset may not advance, so no successor is trusted.
            self._reached[history] = 2**63
        else:
            offset = int(report["master_repl_offset"])
            self._reached[history] = max(offset, self._reached.get(history, 0))

    def is_continued(self, old: Report, successors: Iterable[Report]) -> bool:
        history = old.get("master_replid", "")
        return self.is_complete and any(
            each.get("master_replid2") == history
            and int(each["second_repl_offset"]) > self._reached[history]
            for each in successors
        )

"""A field rule that matches nothing is an error: a misspelt one would protect nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any, Final

import attrs

from rowmill.components.context import FAILURES
from rowmill.components.transform import Match
from rowmill.data.selector import fold_name
from rowmill.engine.diagnostics import Diagnostics
from rowmill.engine.stage import Stage
from rowmill.engine.state import LocalState
from rowmill.errors import JobError, did_you_mean
from rowmill.job.model import Job

HOLD_BACK_ROWS: Final = 10_000
_NEAR: Final = 0.75


@attrs.frozen(eq=False)
class Rule:
    """One rule of one step, over all the tables that the step applies to."""

    text: str
    stages: Sequence[Stage]
    identity: str
    """What it is known by in later runs, and on workers."""

    @property
    def match(self) -> Match:
        return max(stage.step.rules.get(self.text, Match.ABSENT) for stage in self.stages)

    @property
    def seen(self) -> bool:
        return self.stages[0].context.has_matched(self.text)

    @property
    def open_stages(self) -> list[Stage]:
        return [s for s in self.stages if s.step.rules.get(self.text) is Match.POSSIBLE]

    def problem(self, where: str) -> str:
        names = {name for stage in self.stages for name in _known_paths(stage, self.text)}
        hint = did_you_mean(fold_name(self.text).replace("[]", ""), names)
        return (
            f"{self.stages[0].part.place}: the rule {self.text!r} matches no field {where}"
            f"{hint or '; check its spelling.'} "
            "If it may be absent, set 'optional: true' on the step."
        )


def _known_paths(stage: Stage, rule: str) -> Iterator[str]:
    """A name in a document may be data, so it is a `*` unless the rule all but spells it."""
    parts = fold_name(rule).replace("[]", "").split(".")

    def shown(name: str) -> str:
        is_near = get_close_matches(fold_name(name), parts, cutoff=_NEAR)
        return name if is_near or stage.input.certain(name) else "*"

    def paths(value: Any, prefix: str) -> Iterator[str]:
        if isinstance(value, list):
            for item in value[:5]:
                yield from paths(item, prefix)
        elif isinstance(value, dict):
            for name, item in value.items():
                path = prefix + shown(name)
                yield from () if path.endswith("*") else [path]
                yield from paths(item, f"{path}.")

    yield from () if stage.input.open else stage.input.names
    try:
        rows = stage.sample.documents() if stage.sample else []
    except FAILURES:  # a bad row among them was reported already
        return
    for row in rows:
        yield from paths(row, "")


def _rules(steps: Sequence[Sequence[Stage]]) -> Iterator[Rule]:
    """One step's match says nothing of another's, though both have the same rule."""
    uses: Counter[str] = Counter()
    for stages in steps:
        if stages and not (part := stages[0].part).optional:
            tables = part.route.name if part.route else ", ".join(sorted(part.tables or ()))
            for text in dict.fromkeys(text for stage in stages for text in stage.step.rules):
                name = f"{part.uses}: {text}" + (f" in {tables}" if tables else "")
                uses[name] += 1
                yield Rule(text, stages, name + (f" ({uses[name]})" if uses[name] > 1 else ""))


class Rules:
    """All the rules of a job that must match."""

    def __init__(
        self, job: Job, steps: Sequence[Sequence[Stage]], diagnostics: Diagnostics
    ) -> None:
        self._job = job
        self._diagnostics = diagnostics
        self.all = list(_rules(steps))
        self._deferred = [rule for rule in self.all if rule.match is Match.POSSIBLE]
        self._earlier: set[str] = set()
        if self._deferred and job.remembers:
            self._earlier = set(LocalState(job).load().get("matched_rules", ()))

    def absent(self) -> list[str]:
        """Describe the rules that the schemas rule out."""
        return [
            rule.problem(f"of {_tables(rule.stages)}")
            for rule in self.all
            if rule.match is Match.ABSENT
        ]

    def pending(self) -> list[Rule]:
        """Return the rules that only rows can confirm, and that none has yet."""
        return [r for r in self._deferred if not r.seen and r.identity not in self._earlier]

    def holds_back(self, table: str) -> bool:
        return any(stage.input.table == table for r in self.pending() for stage in r.open_stages)

    def allow_saving(self, table: str) -> bool:
        """Say whether a step may put a table's values on disk, which cannot be taken back."""
        doubtful = [
            (rule, stage.rows_seen)
            for rule in self.pending()
            for stage in rule.open_stages
            if stage.part.component.protects and stage.input.table == table
        ]
        for rule, rows in doubtful:
            if rows >= HOLD_BACK_ROWS:
                problem = rule.problem(f"in the first {rows:,} rows")
                raise self._diagnostics.failure(JobError, problem)
        return not doubtful

    def unmatched(self, waiting: Sequence[Stage] = ()) -> list[Rule]:
        """Return the pending rules that had rows to match, unless their step waits for more."""
        due = [r for r in self.pending() if not any(stage in waiting for stage in r.stages)]
        return [r for r in due if any(stage.rows_seen for stage in r.open_stages)]

    def require_matches(self, where: str = "in any row", waiting: Sequence[Stage] = ()) -> None:
        if unmatched := self.unmatched(waiting):
            raise self._diagnostics.failure(JobError, *(rule.problem(where) for rule in unmatched))

    def matched(self) -> list[str]:
        """Name the rules that rows have confirmed, in this run or an earlier one."""
        return sorted({r.identity for r in self._deferred if r.seen or r.identity in self._earlier})

    def recall(self, matched: Iterable[str]) -> None:
        self._earlier.update(matched)

    def remember(self) -> None:
        if self._job.remembers and set(matched := self.matched()) != self._earlier:
            LocalState(self._job).update(matched_rules=matched)
            self._earlier = set(matched)


def _tables(stages: Sequence[Stage]) -> str:
    return stages[0].input.table if len(stages) == 1 else f"any of the {len(stages)} tables"

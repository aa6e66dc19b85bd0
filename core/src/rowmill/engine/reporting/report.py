"""What a run did."""

from typing import Any

import attrs


@attrs.define
class Counts:
    """How many rows were read, written, filtered, rejected and deleted."""

    read: int = 0
    written: int = 0
    filtered: int = 0
    rejected: int = 0
    deleted: int = 0
    """The changes among those written that only remove a row."""

    def __add__(self, more: "Counts") -> "Counts":
        return _total([self, more])

    def to_dict(self) -> dict[str, int]:
        """Return the counts by name. `deleted` is among them only if it is above zero."""
        return attrs.asdict(self, filter=_is_shown)

    def __str__(self) -> str:
        return ", ".join(f"{number:,} {name}" for name, number in self.to_dict().items())


@attrs.frozen
class Activity:
    """What the source, one step or one output counted and noted."""

    label: str
    counts: dict[str, int]
    notes: list[str]


@attrs.define
class JobReport:
    """What one job did: the counts for each table, and what each component reported."""

    name: str
    tables: dict[str, Counts] = attrs.field(factory=dict)
    activities: list[Activity] = attrs.field(factory=list)
    rejects_file: str | None = None

    @property
    def total(self) -> Counts:
        return _total(list(self.tables.values()))

    def __add__(self, later: "JobReport") -> "JobReport":
        tables = {
            table: self.tables.get(table, Counts()) + later.tables.get(table, Counts())
            for table in self.tables | later.tables
        }
        activities: dict[str, Activity] = {}
        for activity in (*self.activities, *later.activities):
            summed = activities.setdefault(activity.label, Activity(activity.label, {}, []))
            for label, number in activity.counts.items():
                summed.counts[label] = summed.counts.get(label, 0) + number
            summed.notes.extend(note for note in activity.notes if note not in summed.notes)
        rejects = later.rejects_file or self.rejects_file
        return JobReport(self.name, tables, list(activities.values()), rejects)

    def lines(self) -> list[str]:
        lines = [f"{self.name}: {self.total}"]
        if len(self.tables) > 1:
            lines += [f"  table {table}: {counts}" for table, counts in self.tables.items()]
        for activity in self.activities:
            figures = ", ".join(f"{label} {number:,}" for label, number in activity.counts.items())
            lines += [f"  {activity.label}: {text}" for text in (figures, *activity.notes) if text]
        if self.rejects_file:
            lines.append(f"  rejected rows are listed in {self.rejects_file}")
        return lines


@attrs.frozen
class Report:
    """The summary of a run of one or more jobs."""

    jobs: list[JobReport]
    """The report of each job."""
    seconds: float
    """How long the run took."""

    @property
    def total(self) -> Counts:
        """The counts of all jobs together."""
        return _total([job.total for job in self.jobs])

    @property
    def read(self) -> int:
        """The number of rows read."""
        return self.total.read

    @property
    def written(self) -> int:
        """The number of rows written."""
        return self.total.written

    @property
    def filtered(self) -> int:
        """The number of rows that steps filtered out."""
        return self.total.filtered

    @property
    def rejected(self) -> int:
        """The number of bad rows that were rejected."""
        return self.total.rejected

    @property
    def deleted(self) -> int:
        """How many of the written changes were deletes."""
        return self.total.deleted

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain JSON values."""
        jobs = [attrs.asdict(job, filter=_is_shown) for job in self.jobs]
        return {**self.total.to_dict(), "seconds": round(self.seconds, 3), "jobs": jobs}

    def __str__(self) -> str:
        lines = [line for job in self.jobs for line in job.lines()]
        return "\n".join([*lines, f"Done in {self.seconds:.1f} s."])


def _is_shown(field: "attrs.Attribute[Any]", value: object) -> bool:
    return bool(value) or field.name != "deleted"


def _total(parts: list[Counts]) -> Counts:
    return Counts(*map(sum, zip(*map(attrs.astuple, parts), strict=True)))

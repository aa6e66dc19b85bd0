"""Select the saved records of rejected rows that `rowmill rejected` shows."""

import heapq
from collections.abc import Iterator, Sequence

from rowmill import Job, Row
from rowmill.host import saved_rejects
from rowmill.toolkit import fold_name
from rowmill_ops import job_views


def find(
    jobs: Sequence[Job], *, name: str | None, table: str | None, limit: int, oldest: bool
) -> tuple[list[Row], int]:
    """Return the newest or oldest records that match, and how many match in all."""
    views = job_views.views_of(jobs)
    if name is not None and name not in (job.name for job in jobs):
        job_views.named(name, views)
    total = 0

    def matching() -> Iterator[Row]:
        nonlocal total
        for job in jobs:
            routes = {part.label: o.name for o in views if o.job is job for part in o.parts}
            for record in saved_rejects(job):
                owner = routes.get(record["step"], job.name)
                is_of_table = table is None or fold_name(table) == fold_name(record["table"])
                if is_of_table and name in (None, owner, job.name):
                    total += 1
                    yield {"job": owner, **record}

    choose = heapq.nsmallest if oldest else heapq.nlargest
    # Without its Z, a time that has no fraction sorts before the rest of its second.
    records = choose(limit, matching(), key=lambda record: record["time"].removesuffix("Z"))
    return records, total

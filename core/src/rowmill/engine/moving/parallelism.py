"""How many processes a job gets if the user does not say."""

from typing import Final

import polars as pl

from rowmill.engine.moving.mover import Pass
from rowmill.engine.planning.plan import Plan

MOST_WORKERS: Final = 256
_MOST_BY_DEFAULT: Final = 8
# Starting a process takes about a second, so each needs at least this much work.
_DOCUMENT_BYTES_PER_WORKER: Final = 2**26
_COLUMN_BYTES_PER_WORKER: Final = 2**28


def usable_cores() -> int:
    """Count the cores with Polars, which respects a container's quota, unlike `os.cpu_count`."""
    return pl.thread_pool_size()


def default_workers(plan: Plan, current: Pass) -> int:
    """Use more than one process only where that changes no result and is sure to save time."""
    is_safe = all(step.component.stateless for step in plan.job.steps)
    if not (is_safe and all(output.load.gains_from_workers for output in current.outputs)):
        return 1
    if not current.partitions or any(bound.step.volatile for bound in plan.steps):
        return 1
    with plan.diagnostics.at(plan.job.source.place):
        size = plan.reader.estimate_bytes(current.partitions) or 0
    if all(schema.open for schema in plan.reader.schemas):
        cores, worth = usable_cores(), size // _DOCUMENT_BYTES_PER_WORKER
    else:  # On columns, one process keeps two cores busy.
        cores, worth = usable_cores() // 2, size // _COLUMN_BYTES_PER_WORKER
    return max(1, min(cores, worth, _MOST_BY_DEFAULT))

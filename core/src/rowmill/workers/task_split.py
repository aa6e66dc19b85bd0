"""Whether a job's work can be divided among workers, and how."""

from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from rowmill.contracts.source import Source
from rowmill.engine.bound import BoundOutput
from rowmill.engine.planning.plan import Plan
from rowmill.errors import JobError

_TASKS_PER_WORKER: Final = 4  # so that the workers finish at about the same time
_TASK_BYTES: Final = range(2**18, 2**28)


class Task(NamedTuple):
    first: int
    """The part number of its first partition."""
    partitions: list[Any]
    size: int


class TaskSplit(NamedTuple):
    source: Source
    tasks: list[Task]

    def keeps_busy(self, workers: int) -> bool:
        sizes = [task.size for task in self.tasks]
        return len(sizes) > 1 and max(sizes) <= 1.5 * sum(sizes) / min(workers, len(sizes))


def require_divisible_steps(plan: Plan) -> None:
    """Raise JobError, naming each part of the job that must see every row."""
    if plan.reader.yields_changes:
        raise JobError(f"{plan.job.source.place}: its changes must be applied in order")
    whole = dict.fromkeys(s.part.place for s in plan.steps if s.step.needs_whole_input)
    if whole:
        raise JobError(*(f"{place}: it needs the whole input in one process" for place in whole))
    plan.guards.for_workers()


def divide(
    plan: Plan, outputs: Sequence[BoundOutput], partitions: Sequence[Any], workers: int
) -> TaskSplit:
    """Cut the source into tasks, or raise JobError if workers cannot read or write it."""
    if problems := list(_unshared(plan, outputs)):
        raise JobError(*problems)
    with plan.diagnostics.at(plan.job.source.place):
        total = plan.reader.estimate_bytes(partitions) or 0
        size = min(max(total // (workers * _TASKS_PER_WORKER), _TASK_BYTES.start), _TASK_BYTES.stop)
        split = plan.reader.split(partitions, size)
    for table in split.reordered:
        schema = plan.tables[table].output
        for output in (each for each in plan.outputs_of(table) if each.load.staged):
            if (key := set(output.load.key_fields(schema) or ())) and not schema.is_unique(key):
                raise JobError(
                    f"{output.part.place}: it keeps the last row of each key, but workers would "
                    f"read {table} in another order"
                )
    tasks: list[Task] = []
    for number, (partition, weight) in enumerate(split.partitions):
        if not tasks or tasks[-1].size + weight > size:
            tasks.append(Task(number, [], 0))
        tasks[-1].partitions.append(partition)
        tasks[-1] = tasks[-1]._replace(size=tasks[-1].size + weight)
    return TaskSplit(split.source, tasks)


def _unshared(plan: Plan, outputs: Sequence[BoundOutput]) -> Iterator[str]:
    if len(outputs) < len(plan.outputs):
        yield "the outputs are at different checkpoints"
    immediate = [output for output in outputs if not output.load.staged]
    if len(immediate) > 1 and len(plan.tables) > 1:
        yield f"{immediate[1].part.place}: it may replace another output's rows, so order matters"
    for output in outputs:
        if not output.load.writes_elsewhere:
            yield f"{output.part.place}: only one process can write to it"

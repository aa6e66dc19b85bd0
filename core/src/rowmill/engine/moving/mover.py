"""Moving one pass: from the source's partitions, through the steps, to the writer's thread."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from rowmill.data.batch import Batch
from rowmill.engine.bound import BoundOutput
from rowmill.engine.moving.reading import OutputChunk, RemoteSteps, output_chunks
from rowmill.engine.moving.writing import WriterThread
from rowmill.engine.planning.plan import Plan
from rowmill.engine.reporting.events import Progress


class Pass(NamedTuple):
    """One read of the source, for all the outputs whose checkpoints have the same position."""

    outputs: Sequence[BoundOutput]
    partitions: Sequence[Any]
    truncated: frozenset[str] = frozenset()
    """The tables to empty first, where the source does not send a truncation itself."""


class Mover:
    """Does all the work in this process. `workers.coordinator` has a subclass that divides it."""

    def __init__(self, plan: Plan, passes: Sequence[Pass]) -> None:
        self._plan = plan

    def move(self, current: Pass, writer: WriterThread) -> None:
        with ExitStack() as stack:
            chunks = output_chunks(
                self._plan,
                current.partitions,
                immediate=not all(output.load.staged for output in current.outputs),
                after_batch=lambda _table: self._report_progress(),
                remote_steps=self._remote_steps(stack) if current.partitions else None,
            )
            stack.enter_context(closing(chunks))
            for chunk in self._after_truncations(chunks, current.truncated):
                writer.send(chunk, current.outputs)

    def finish(self) -> None:
        """Called when every pass of the round has been moved."""

    def _remote_steps(self, stack: ExitStack) -> RemoteSteps | None:
        return None

    def _after_truncations(
        self, chunks: Iterable[OutputChunk], tables: Iterable[str]
    ) -> Iterator[OutputChunk]:
        waiting = set(tables)
        for chunk in chunks:
            if chunk.table in waiting:
                waiting.remove(chunk.table)
                yield chunk._replace(batch=Batch.truncation(self._plan.tables[chunk.table].output))
            yield chunk

    def _report_progress(self) -> None:
        plan = self._plan
        read = sum(plan.state.counts[table].read for table in plan.tables)
        with plan.diagnostics.at(plan.job.source.place):
            expected = plan.reader.estimate_rows()
        plan.emit(Progress(plan.job, read, expected))

"""Writing a round's batches to the outputs, in a thread of its own, and committing them."""

import sys
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Final

from rowmill.contracts.destination import Writer
from rowmill.engine.bound import BoundOutput
from rowmill.engine.moving.reading import OutputChunk
from rowmill.engine.planning.plan import Plan
from rowmill.engine.steps.changes import deletes_in, rows_in

_QUEUED_CHUNKS: Final = 2
_LOCK_TIMEOUT_SECONDS: Final = 1


class WriterThread:
    """Writes while the next batch is read and transformed. It lasts for one round."""

    def __init__(self, plan: Plan, *, begins: bool = True) -> None:
        """In a worker, `begins` is false: only the main process begins and commits loads."""
        self._plan = plan
        self._begins = begins
        self._thread = ThreadPoolExecutor(1, "rowmill-write")
        self._queued: deque[Future[None]] = deque()
        self._failed = False
        self._writing = threading.Lock()
        self._busy: BoundOutput | None = None
        self._unpublished: list[BoundOutput] = []
        self._writers: dict[tuple[BoundOutput, int, str], Writer] = {}
        self.receipts: dict[BoundOutput, list[tuple[int, Any]]] = {o: [] for o in plan.outputs}

    def begin(self, outputs: Iterable[BoundOutput]) -> None:
        self._plan.state.bad_rows.files.is_enabled = True
        for output in outputs:
            if output not in self._unpublished:
                self._unpublished.append(output)
                with self._plan.diagnostics.at(output.part.place):
                    output.load.begin()

    def send(self, chunk: OutputChunk, outputs: Sequence[BoundOutput]) -> None:
        receivers = [output for output in outputs if chunk.table in output.tables]
        if self._begins and chunk.batch is not None:
            self.begin(receivers)
        self._wait(_QUEUED_CHUNKS - 1)
        self._queued.append(self._thread.submit(self._deliver_under_lock, chunk, receivers))

    def collect(self, output: BoundOutput, part: int, receipt: Any) -> None:
        """Record the receipt for a partition that a worker wrote."""
        with self._plan.diagnostics.at(output.part.place, on_rows=True):
            self.receipts[output].append((part, output.load.collect(receipt)))

    def flush(self) -> None:
        """Wait until every part is staged."""
        self._wait(0)
        self._thread.shutdown()

    def _wait(self, most: int) -> None:
        while len(self._queued) > most or (self._queued and self._queued[0].done()):
            if wait([self._queued[0]], 0.1).done:  # The timeout lets Python notice Ctrl-C.
                self._queued.popleft().result()

    def _deliver_under_lock(self, chunk: OutputChunk, outputs: Sequence[BoundOutput]) -> None:
        with self._writing:
            self._deliver(chunk, outputs)

    def _deliver(self, chunk: OutputChunk, outputs: Sequence[BoundOutput]) -> None:
        if self._failed:  # a later change must not overtake the one that failed
            return
        self._failed = True
        plan = self._plan
        for output in outputs:
            self._busy = output
            with plan.diagnostics.at(output.part.place, on_rows=True):
                self._write(output, chunk)
        if chunk.batch and outputs:
            counts = plan.state.counts[chunk.table]
            counts.written += rows_in(chunk.batch)
            counts.deleted += deletes_in(chunk.batch)
        plan.state.bad_rows.count_refused()
        self._failed = False

    def _write(self, output: BoundOutput, chunk: OutputChunk) -> None:
        key = (output, chunk.part, chunk.table)
        if chunk.batch is not None:
            if key not in self._writers:
                schema = self._plan.tables[chunk.table].output
                self._writers[key] = output.load.writer(schema, chunk.part, output.context)
            self._writers[key].write(chunk.batch)
        elif key in self._writers:
            self.receipts[output].append((chunk.part, self._writers[key].finish()))
            del self._writers[key]

    def commit(self, output: BoundOutput, checkpoint: str) -> bool:
        """Commit an output. Return False if it had not begun, and so has nothing to publish."""
        if output not in self._unpublished:
            return False
        in_order = sorted(self.receipts[output], key=lambda pair: pair[0])
        with self._plan.diagnostics.at(output.part.place, on_rows=True):
            if output.load.checkpoints:
                output.load.checkpoints.stage(checkpoint)
            output.load.commit([receipt for _, receipt in in_order], output.context)
        self._unpublished.remove(output)
        self._plan.state.bad_rows.count_refused()  # An output may refuse rows this late.
        return True

    def close(self) -> None:
        """Discard whatever was not committed."""
        stuck = self._stop_writing()
        aborts = [(output, writer.abort) for (output, _, _), writer in self._writers.items()]
        for output, abort in aborts + [(o, o.load.abort) for o in self._unpublished]:
            if output is not stuck:
                with self._plan.diagnostics.at(output.part.place, on_rows=True):
                    abort()

    def _stop_writing(self) -> BoundOutput | None:
        """Stop the thread. After Ctrl-C, abandon a blocked output, such as a pipe to a pager."""
        self._thread.shutdown(wait=False, cancel_futures=True)
        is_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        while not self._writing.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            if is_interrupted and (output := self._busy) and not output.load.staged:
                self._plan.state.stuck = output.part
                output.load.abandon()
                return output
        self._failed = True  # The thread may just have taken one more chunk.
        self._writing.release()
        self._thread.shutdown()
        return None

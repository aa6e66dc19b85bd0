"""Writing: one job's pieces go to its outputs' writers, in a thread beside the steps."""

import sys
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Final

from rowmill.components.destination import Writer
from rowmill.engine.chain import deletes_in, rows_in
from rowmill.engine.events import Outlet
from rowmill.engine.flow import Piece
from rowmill.engine.plan import Plan

_QUEUED_PIECES: Final = 2
_PATIENCE_SECONDS: Final = 1


class Delivery:
    def __init__(self, plan: Plan, *, begins: bool = True) -> None:
        """A worker only writes parts; the run `begins`, commits and aborts the loads."""
        self._plan = plan
        self._begins = begins
        self._thread = ThreadPoolExecutor(1, "rowmill-write")
        self._queued: deque[Future[None]] = deque()
        self._failed = False
        self._writing = threading.Lock()
        self._busy: Outlet | None = None
        self._unpublished: list[Outlet] = []
        self._writers: dict[tuple[Outlet, int, str], Writer] = {}
        self.receipts: dict[Outlet, list[tuple[int, Any]]] = {o: [] for o in plan.outlets}

    def begin(self, outlets: Iterable[Outlet]) -> None:
        self._plan.rejects.saves = True
        for outlet in outlets:
            if outlet not in self._unpublished:
                self._unpublished.append(outlet)
                with self._plan.diagnostics.at(outlet.part.place):
                    outlet.load.begin()

    def send(self, piece: Piece, outlets: Sequence[Outlet]) -> None:
        takers = [outlet for outlet in outlets if piece.table in outlet.tables]
        if self._begins and piece.batch is not None:
            self.begin(takers)
        self._wait(_QUEUED_PIECES - 1)
        self._queued.append(self._thread.submit(self._deliver_alone, piece, takers))

    def collect(self, outlet: Outlet, part: int, receipt: Any) -> None:
        """Take a part that a worker wrote."""
        with self._plan.diagnostics.at(outlet.part.place, on_rows=True):
            self.receipts[outlet].append((part, outlet.load.collect(receipt)))

    def flush(self) -> None:
        """Wait until every part is staged."""
        self._wait(0)
        self._thread.shutdown()

    def _wait(self, most: int) -> None:
        while len(self._queued) > most or (self._queued and self._queued[0].done()):
            if wait([self._queued[0]], 0.1).done:  # timed, to see a Ctrl-C that came just before
                self._queued.popleft().result()

    def _deliver_alone(self, piece: Piece, outlets: Sequence[Outlet]) -> None:
        with self._writing:
            self._deliver(piece, outlets)

    def _deliver(self, piece: Piece, outlets: Sequence[Outlet]) -> None:
        if self._failed:  # a later change must not overtake the one that failed
            return
        self._failed = True
        plan = self._plan
        for outlet in outlets:
            self._busy = outlet
            with plan.diagnostics.at(outlet.part.place, on_rows=True):
                self._write(outlet, piece)
        if piece.batch and outlets:
            counts = plan.chains[piece.table].counts
            counts.written += rows_in(piece.batch)
            counts.deleted += deletes_in(piece.batch)
        self._count_refused()
        self._failed = False

    def _count_refused(self) -> None:
        """An output may refuse a row after its batch, even as late as at the commit."""
        refused, self._plan.refused = self._plan.refused, set()
        for table, _ in refused:
            self._plan.chains[table].counts.written -= 1
            self._plan.chains[table].counts.rejected += 1

    def _write(self, outlet: Outlet, piece: Piece) -> None:
        key = (outlet, piece.part, piece.table)
        if piece.batch is not None:
            if key not in self._writers:
                schema = self._plan.chains[piece.table].output
                self._writers[key] = outlet.load.writer(schema, piece.part, outlet.context)
            self._writers[key].write(piece.batch)
        elif key in self._writers:
            self.receipts[outlet].append((piece.part, self._writers[key].finish()))
            del self._writers[key]

    def commit(self, outlet: Outlet, checkpoint: str) -> bool:
        """Publish an output's parts, and say whether it had begun at all."""
        if outlet not in self._unpublished:
            return False
        in_order = sorted(self.receipts[outlet], key=lambda pair: pair[0])
        with self._plan.diagnostics.at(outlet.part.place, on_rows=True):
            if outlet.load.checkpoints:
                outlet.load.checkpoints.stage(checkpoint)
            outlet.load.commit([receipt for _, receipt in in_order], outlet.context)
        self._unpublished.remove(outlet)
        self._count_refused()
        return True

    def close(self) -> None:
        """Discard whatever was not committed."""
        stuck = self._stop_writing()
        aborts = [(outlet, writer.abort) for (outlet, _, _), writer in self._writers.items()]
        for outlet, abort in aborts + [(o, o.load.abort) for o in self._unpublished]:
            if outlet is not stuck:
                with self._plan.diagnostics.at(outlet.part.place, on_rows=True):
                    abort()

    def _stop_writing(self) -> Outlet | None:
        """After Ctrl-C, give up on an immediate output that takes no more, as a pager does."""
        self._thread.shutdown(wait=False, cancel_futures=True)
        is_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        while not self._writing.acquire(timeout=_PATIENCE_SECONDS):
            if is_interrupted and (outlet := self._busy) and not outlet.load.staged:
                self._plan.stuck = outlet.part
                outlet.load.abandon()
                return outlet
        self._failed = True  # for a piece that the thread has just taken
        self._writing.release()
        self._thread.shutdown()
        return None

"""The run's connection to a Dask cluster."""

import ipaddress
import logging
import pickle
import secrets
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from distributed import Client, Future, KilledWorker, Security

from rowmill import Crew, JobError, RowmillError, RunError
from rowmill_dask import tasks
from rowmill_dask.inventory import differences, inventory

_Result = TypeVar("_Result")


class Cluster(Crew):
    def __init__(
        self,
        scheduler: str,
        tls_files: Mapping[str, Path | None],
        *,
        trust_network: bool,
        wait_seconds: float,
    ) -> None:
        self._scheduler = scheduler
        self._trust_network = trust_network
        self._wait_seconds = wait_seconds
        self._run = secrets.token_hex(8)
        self._futures: set[Future[Any]] = set()
        self._require_encryption([scheduler])
        with ExitStack() as stack, self._explained():
            # Dask would log a traceback for each error that `_explained` reports.
            log = logging.getLogger("distributed.client")
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
            self._client = _connect(scheduler, tls_files, wait_seconds)
            stack.callback(self._client.close)
            self._wait_for_a_worker()
            threads: dict[str, int] = self._client.nthreads()
            self._require_encryption(threads)
            self._require_same_plugins()
            self.size = sum(threads.values())
            self._open = stack.pop_all()

    def _require_encryption(self, addresses: Iterable[str]) -> None:
        for address in () if self._trust_network else addresses:
            if not is_private(address):
                raise JobError(
                    f"the job's passwords and keys would travel to {address} unencrypted; give "
                    "the cluster TLS and use tls://, or add --trust-network"
                )

    def _require_same_plugins(self) -> None:
        problems = [
            f"the worker {address} {problem}"
            for address, found in self._client.run(inventory, on_error="return").items()
            for problem in (
                differences(inventory(), found)
                if isinstance(found, dict)
                else [f"cannot load rowmill-dask ({type(found).__name__}: {found})"]
            )
        ]
        if problems:
            raise JobError(*problems, "install the same packages on the workers as here")

    def _wait_for_a_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=self._wait_seconds)
        except TimeoutError:
            raise RunError(
                f"the cluster has had no worker for {self._wait_seconds:g} s; start one"
            ) from None

    def on_each(self, call: Callable[[], _Result]) -> Mapping[str, _Result]:
        with self._explained():
            payload = tasks.HiddenPayload(pickle.dumps(call))
            # A worker that dies meanwhile is left out, since Dask will give it no task.
            results = self._client.run(tasks.perform_in_thread, payload, on_error="ignore")
        return {f"the worker {address}": result for address, result in results.items()}

    def submit(self, call: Callable[[threading.Event], _Result]) -> Callable[[], _Result]:
        payload, key = tasks.HiddenPayload(pickle.dumps(call)), f"rowmill-{secrets.token_hex(16)}"
        with self._explained():
            future = self._client.submit(tasks.perform, self._run, inventory(), payload, key=key)
        self._futures.add(future)
        return partial(self._result, future)

    def _result(self, future: "Future[Any]") -> Any:
        with self._explained():
            while True:
                try:
                    payload = future.result(timeout=1)
                except TimeoutError:
                    self._wait_for_a_worker()
                else:
                    self._futures.remove(future)
                    return payload.open()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise RunError(
                "several workers died at the same rows; see their logs, and their memory limit"
            ) from None
        except tasks.WorkerMismatchError as error:
            raise RunError(f"a worker that joined during the run {error}; remove it") from None
        except (OSError, CancelledError):
            raise RunError(
                f"the scheduler at {self._scheduler} does not answer; check its address "
                "and TLS files, and that it is running"
            ) from None

    def close(self) -> None:
        with self._open:
            futures, self._futures = self._futures, set()
            if futures and self._client.status == "running":
                with suppress(RowmillError), self._explained():
                    self._client.cancel(list(futures))
                    self._client.run(tasks.end, self._run, on_error="ignore")


def is_private(address: str) -> bool:
    """Say whether nobody on the network can read what is sent to an address."""
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    try:
        is_loopback = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        is_loopback = parts.hostname == "localhost"
    return is_loopback or parts.scheme in ("tls", "wss")


def _connect(scheduler: str, tls_files: Mapping[str, Path | None], wait_seconds: float) -> Client:
    is_tls = scheduler.startswith("tls://")
    try:
        security = Security(**{name: str(path) for name, path in tls_files.items() if path})
        if is_tls and not security.get_connection_args("client")["ssl_context"]:
            raise JobError("a TLS scheduler needs --tls-ca-file, --tls-cert and --tls-key")
        # Dask warns of differing versions, which `_require_same_plugins` checks itself.
        with warnings.catch_warnings(action="ignore"):
            return Client(
                scheduler,
                timeout=wait_seconds,
                set_as_default=False,
                security=security,
            )
    except (ValueError, TypeError, RuntimeError) as error:
        raise JobError(f"cannot use the scheduler {scheduler}: {error}") from None

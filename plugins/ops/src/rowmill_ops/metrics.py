"""A follower's Prometheus metrics, served only if ROWMILL_METRICS names a port."""

import socket
import threading
from collections.abc import Callable, Sequence
from datetime import datetime
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from typing import Final
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Metric, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from rowmill import JobError, Row, RunError

VARIABLE: Final = "ROWMILL_METRICS"


class JobCollector(Collector):
    """Turns the jobs' statistics into metrics each time that Prometheus asks."""

    def __init__(self, stats: Callable[[], Sequence[Row]]) -> None:
        self._stats = stats

    def collect(self) -> list[Metric]:
        job_label = ["pipeline"]  # Prometheus keeps the label `job` for itself
        following = GaugeMetricFamily(
            "rowmill_following",
            "1 while the job follows, 0 while it loads or reconnects.",
            labels=job_label,
        )
        retries = CounterMetricFamily(
            "rowmill_retries_total", "Attempts that an outage ended.", labels=job_label
        )
        last_commit = GaugeMetricFamily(
            "rowmill_last_commit_timestamp_seconds",
            "When the last round was committed.",
            labels=job_label,
        )
        lag = GaugeMetricFamily(
            "rowmill_lag_seconds",
            "How old a table's newest change was when it arrived.",
            labels=[*job_label, "table"],
        )
        rows = CounterMetricFamily(
            "rowmill_rows_total",
            "Committed rows: read, written, filtered or rejected.",
            labels=[*job_label, "table", "outcome"],
        )
        for job in self._stats():
            name = job["job"]
            following.add_metric([name], int(job["state"] == "following"))
            retries.add_metric([name], job["retries"])
            if job["last_commit"]:
                last_commit.add_metric(
                    [name], datetime.fromisoformat(job["last_commit"]).timestamp()
                )
            for table, counts in job["tables"].items():
                if counts["lag_seconds"] is not None:
                    lag.add_metric([name, table], counts["lag_seconds"])
                for outcome in ("read", "written", "filtered", "rejected"):
                    rows.add_metric([name, table, outcome], counts[outcome])
        return [following, retries, last_commit, lag, rows]


def _address(setting: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{setting}" if ":" in setting else f"//:{setting}")
        if parts.port:
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise JobError(f"{VARIABLE} must be a port, such as 9464, or an address, such as 0.0.0.0:9464")


def serve(setting: str, stats: Callable[[], Sequence[Row]]) -> Callable[[], None]:
    """Serve `/metrics` in a thread, and return the function that ends it."""
    host, port = _address(setting)

    class Handler(MetricsHandler):
        registry = CollectorRegistry()
        registry.register(JobCollector(stats))
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802
            if urlsplit(self.path).path == "/metrics":
                super().do_GET()
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise RunError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; change {VARIABLE}"
        ) from None
    threading.Thread(target=server.serve_forever, args=[0.2], daemon=True).start()

    def close() -> None:
        server.shutdown()
        server.server_close()

    return close

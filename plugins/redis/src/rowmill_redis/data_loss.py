"""Noticing that Redis has lost what it acknowledged during a round."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final

from rowmill import RunError, TransientError
from rowmill_redis.client import Client
from rowmill_redis.connection import ErrorReply
from rowmill_redis.pool import Pool
from rowmill_redis.progress import Sample
from rowmill_redis.replication import Report, parse_info

MEMORY_REMEDY: Final = "raise its maxmemory, or set maxmemory-policy to noeviction"


class RestartDetector:
    """Notices a restart or a failover during a round, either of which may lose writes."""

    def __init__(self, pool: Pool, client: Client) -> None:
        self._pool = pool
        pool.offsets.is_complete = False
        self._has_replicas = client.has_replicas
        self._servers = self._reports(client)
        self._losses = pool.losses(client) if None in self._servers else None
        if self._has_replicas:
            pool.offsets.restart(self._servers.values())

    def _reports(self, client: Client) -> dict[str | None, Report]:
        reports = info(client, "default" if self._has_replicas else "server")
        return {report.get("run_id"): report for report in reports}

    def require_same_servers(self, client: Client) -> None:
        now = self._reports(client)
        if self._losses is not None:
            if self._pool.losses(client) > self._losses:
                raise TransientError(
                    "a connection to Redis broke, and the server does not say whether it "
                    "restarted, so rows may be lost; run again, and let the user run INFO"
                )
            return
        gone = (report for name, report in self._servers.items() if name not in now)
        if not all(self._pool.offsets.is_continued(report, now.values()) for report in gone):
            raise TransientError(
                "Redis restarted during the run, or a replica took over that was behind, so rows "
                "that it had acknowledged may be lost; run again"
            )


def found_shares(client: Client, samples: Sequence[Sample]) -> list[float]:
    """Return, for each sample and node, the fraction of the rows that are still there."""
    found = defaultdict(list)
    for number, (layout, places) in enumerate(samples):
        replies = client.require((place.key, layout.probe(place)) for place in places)
        for place, reply in zip(places, replies, strict=True):
            found[number, client.node_of(place.key)].append(layout.is_found(reply))
    return [sum(each) / len(each) for each in found.values()]


def info(client: Client, section: str) -> list[Report]:
    """Return each primary's INFO section. It is empty if the user or a proxy lacks INFO."""
    reports = []
    for tag in client.tags():
        reply = client.ask(tag, ("INFO", section))
        is_away = type(reply) is ErrorReply and client.error_for(reply) is not RunError
        if is_away and not reply.concerns_command:
            raise client.error(reply)
        reports.append(parse_info(reply))
    return reports


def evictions(client: Client) -> int:
    return sum(int(report.get("evicted_keys", 0)) for report in info(client, "stats"))


def evicting_policy(client: Client, *, expires: bool) -> str | None:
    """Name a policy under which the server may remove this output's keys."""
    kinds = ("allkeys", "volatile") if expires else ("allkeys",)
    policies = (report.get("maxmemory_policy", "") for report in info(client, "memory"))
    return next((policy for policy in policies if policy.startswith(kinds)), None)

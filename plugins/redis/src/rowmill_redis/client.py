"""Pipelined requests to a server or a cluster, with redirections and reconnection."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, Final, NamedTuple, TypeVar

from redis.crc import key_slot

from rowmill import RunError, TransientError
from rowmill.toolkit import UnavailableError, back_off
from rowmill_redis.connection import (
    GATEWAY,
    LOST,
    Address,
    Argument,
    Command,
    Connection,
    ErrorReply,
    pack,
    settings_of,
    wrong_login,
)
from rowmill_redis.options import Server
from rowmill_redis.replication import Offsets, parse_info

MULTI: Final = pack(("MULTI",))
EXEC: Final = pack(("EXEC",))
_ASKING: Final = pack(("ASKING",))
_OFFSET: Final = pack(("INFO", "replication"))
_PASSING: Final = {"LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "MOVED", "ASK"}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0
_REDIRECTIONS: Final = 3
_Item = TypeVar("_Item")

UNANSWERED: Final = ErrorReply("UNANSWERED")
"""Stands for the reply to a request that got none before the retries ran out."""
_REMEDIES: Final = {
    "OOM": "is out of memory; raise its maxmemory or free some, and run again",
    "NOPERM": "does not let this user run a command or use a key; widen the user's ACL",
    "UNKNOWN": "lacks a command that the job needs; check its version and modules",
    "READONLY": "is a read-only replica; give the primary's URL",
    "MISCONF": "takes no writes since it cannot save to disk; see its log",
    "NOREPLICAS": "takes no writes since it has too few replicas",
    GATEWAY: "gave an error without a code, as a proxy does that has lost its server; run again",
    "ERR": "refused a command (ERR) for a cause outside the row; see its log, or its proxy's",
}


class Requests(NamedTuple):
    """Encoded requests. Each is one command, or one transaction, on one key."""

    keys: list[bytes]
    encoded: list[bytes]
    replies: list[int]
    """How many replies each gets."""

    @classmethod
    def none(cls) -> "Requests":
        return cls([], [], [])

    def add(self, key: bytes, commands: Sequence[Command]) -> None:
        """Add commands as one request, which takes effect atomically."""
        if len(commands) == 1:
            self.encoded.append(pack(commands[0]))
            self.replies.append(1)
        else:
            self.encoded.append(b"".join([MULTI, *map(pack, commands), EXEC]))
            self.replies.append(len(commands) + 2)
        self.keys.append(key)

    def extend(self, more: "Requests") -> None:
        self.keys.extend(more.keys)
        self.encoded.extend(more.encoded)
        self.replies.extend(more.replies)


class Outcome(NamedTuple):
    replies: list[Any]
    """Each request's last reply, or its first ErrorReply."""
    refused: list[int]


class Client:
    """One thread's connections. Requests on one key take effect in their order."""

    def __init__(
        self, server: Server, ended: threading.Event | None = None, offsets: Offsets | None = None
    ) -> None:
        self.address, self._settings = settings_of(server)
        self.resent = 0
        """How many requests were sent again although they may have taken effect."""
        self.losses = 0
        """How many connections broke."""
        self._retry_seconds = server.retry_seconds
        self._ended = ended or threading.Event()
        """Set after Ctrl-C, so that nothing is tried again."""
        self._connections: dict[Address, Connection] = {}
        self._slots: dict[int, Address] = {}
        self._nodes = server.retry_state.nodes
        self._trouble = ""
        self._offsets = offsets or Offsets()

    def connect(self) -> None:
        """Connect without retries, so that a mistyped URL fails at once."""
        try:
            [pong] = self._to(self.address).ask(("PING",))
            if isinstance(pong, ErrorReply) and pong.code in ("NOAUTH", "DENIED"):
                raise wrong_login(self.address)
            self._read_slots(self.address)
        except LOST as error:
            self._drop(self.address)
            if self._nodes:
                self.learn_slots()
                if self._slots:
                    return
            self.close()
            raise UnavailableError(
                f"cannot reach Redis at {self.address}: {str(error).rstrip('.')}; check that it "
                "runs, and whether it wants TLS (rediss://)"
            ) from None

    @property
    def is_cluster(self) -> bool:
        return bool(self._slots)

    @property
    def has_replicas(self) -> bool:
        return self.is_cluster and len(self._nodes) > len(set(self._slots.values()))

    def ask(self, key: bytes, *commands: Command) -> Any:
        """Make one request, and return its last reply or its first ErrorReply."""
        requests = Requests.none()
        requests.add(key, commands)
        return self.run(requests).replies[0]

    def each(self, command: str, keys: Sequence[bytes], *more: Argument) -> list[Any]:
        """Send one command for each key, and return the replies, or raise for a refusal."""
        return self.require([(key, (command, key, *more)) for key in keys])

    def require(self, commands: Iterable[tuple[bytes, Command]]) -> list[Any]:
        """Send each command to its key's node, and return the replies, or raise for a refusal."""
        requests = Requests.none()
        for key, command in commands:
            requests.add(key, [command])
        replies, refused = self.run(requests)
        if refused:
            raise self.error(replies[refused[0]])
        return replies

    def node_of(self, key: bytes) -> Address:
        return self._slots.get(key_slot(key), self.address)

    def tags(self) -> list[bytes]:
        """Return one hash tag for each primary. A key with that tag is routed to that primary."""
        if self._slots:
            self.learn_slots()
        tags: dict[Address, bytes] = {}
        numbers, primaries = count(), set(self._slots.values()) or {self.address}
        while not primaries <= tags.keys():
            tag = b"{%d}" % next(numbers)
            tags.setdefault(self.node_of(tag), tag)
        return [tags[address] for address in primaries]

    def ask_primaries(self, *commands: Command) -> list[Any]:
        """Return the replies of each primary that answers."""
        replies = []
        for address in set(self._slots.values()) or [self.address]:
            try:
                replies += self._to(address).ask(*commands)
            except LOST:
                self._drop(address)
        return replies

    def scan(self, pattern: bytes) -> Iterator[list[bytes]]:
        """Yield the keys that match, some at a time, from every primary."""
        self.learn_slots()
        for address in set(self._slots.values()) or [self.address]:
            cursor = None
            while cursor != b"0":
                command = ("SCAN", cursor or b"0", "MATCH", pattern, "COUNT", 5000)
                try:
                    [reply] = self._to(address).ask(command)
                except LOST as error:  # A SCAN cursor is not valid on a restarted server.
                    raise TransientError(f"lost Redis at {address}: {error}; run again") from None
                if type(reply) is ErrorReply:
                    raise self.error(reply, "cannot scan the keys: ")
                cursor, keys = reply
                yield keys

    def drop_closed(self) -> None:
        """Drop idle connections that the server has closed, before a command is sent on them."""
        for address, connection in list(self._connections.items()):
            try:
                connection.ask(("PING",))
            except LOST:
                self._drop(address)

    def failure(self, refusal: ErrorReply) -> str | None:
        """Explain an error that would fail every row. Return None if it concerns only one row."""
        if refusal.concerns_row:
            return None
        if refusal is UNANSWERED or refusal.code in _PASSING:
            cause = self._trouble if refusal is UNANSWERED else refusal.code
            problem = f"was unavailable for {self._retry_seconds:g} s ({cause}); run again later"
        else:
            problem = _REMEDIES.get(refusal.code, f"refused a command ({refusal.code})")
        return f"Redis at {self.address} {problem}"

    def error(self, refusal: ErrorReply, intro: str = "") -> RunError:
        """Return the exception for an error reply that no row caused."""
        cause = self.failure(refusal) or "it is in use for something else; delete it"
        return self.error_for(refusal)(intro + cause)

    @staticmethod
    def error_for(refusal: ErrorReply) -> type[RunError]:
        """Choose the exception's class. It is transient if the server is down or read-only."""
        passes = refusal.code in {*_PASSING, UNANSWERED.code, GATEWAY, "READONLY", "NOREPLICAS"}
        return UnavailableError if passes else RunError

    def run(self, requests: Requests, *, repeatable: bool = True) -> Outcome:
        """Send requests until each is answered or time is up.

        Unless they are `repeatable`, none that is known to have succeeded is sent again.
        """
        replies: list[Any] = [UNANSWERED] * len(requests.keys)
        pending: Sequence[int] = range(len(replies))
        if not pending or self._round(requests, pending, {}, replies):
            return Outcome(replies, [])
        deadline, waits, rounds = time.monotonic() + self._retry_seconds, 0, 0
        while True:
            pending, visits, must_wait = self._to_retry(requests, pending, replies, repeatable)
            if not pending:
                break
            rounds += 1
            if must_wait or rounds > _REDIRECTIONS:
                pause = back_off(waits, _FIRST_PAUSE, _LONGEST_PAUSE)
                if time.monotonic() >= deadline or self._ended.wait(pause):
                    break
                waits += 1
                self.learn_slots()
            self._round(requests, pending, visits, replies)
        return Outcome(replies, [i for i, reply in enumerate(replies) if type(reply) is ErrorReply])

    def _to_retry(
        self, requests: Requests, sent: Sequence[int], replies: list[Any], repeatable: bool
    ) -> tuple[list[int], dict[bytes, Address], bool]:
        """Return the requests to send again, the keys that are being migrated, and whether to wait.

        Later requests on the key of a failed one are repeated too, so that the last write wins.
        """
        pending, visits, must_wait, held = [], {}, False, set()
        for index in sent:
            key, reply = requests.keys[index], replies[index]
            if type(reply) is ErrorReply and (reply is UNANSWERED or reply.code in _PASSING):
                if reply.code in ("MOVED", "ASK"):
                    _, slot, place = reply.text.split()
                    host, _, port = place.rpartition(":")
                    if reply.code == "ASK":
                        visits[key] = self._node(host, port)
                    else:
                        self._slots[int(slot)] = self._node(host, port)
                else:
                    must_wait = True
                held.add(key)
                pending.append(index)
            elif repeatable and key in held:
                pending.append(index)
        return pending, visits, must_wait

    def _round(
        self,
        requests: Requests,
        pending: Sequence[int],
        visits: dict[bytes, Address],
        replies: list[Any],
    ) -> bool:
        """Send to every node, then read from each. Return whether every request succeeded."""
        keys, encoded, counts = requests
        if visits:
            encoded = [
                _ASKING * (key in visits) + each for key, each in zip(keys, encoded, strict=True)
            ]
            counts = [n + (key in visits) for key, n in zip(keys, counts, strict=True)]
        shares, sent, went_well = self._shares(keys, pending, visits), [], True
        asks_offset = self._offsets.is_complete
        for address, share in shares.items():
            try:
                connection = self._to(address)
                sent.append((address, connection, share))
                connection.send(b"".join(_picked(encoded, share)) + _OFFSET * asks_offset)
            except LOST as error:  # the replies that did arrive are still read below
                self._trouble, went_well = str(error), False
        for address, connection, share in sent:
            received: list[Any] = []
            expected = sum(_picked(counts, share))
            try:
                connection.receive(received, expected + asks_offset)
            except LOST as error:
                self._trouble = str(error)
                self._drop(address)
            if asks_offset and received:
                self._offsets.note(parse_info(received.pop() if len(received) > expected else None))
            is_clean = len(received) == expected and not connection.was_refused
            went_well &= is_clean
            if is_clean and expected == len(share) == len(replies):
                replies[:] = received
                continue
            end = 0
            for index in share:
                start, end = end, end + counts[index]
                if is_clean:
                    replies[index] = received[end - 1]
                elif end <= len(received):
                    replies[index] = _verdict(received[start:end])
                else:
                    replies[index] = UNANSWERED
                    self.resent += 1
        return went_well

    def _shares(
        self, keys: list[bytes], pending: Sequence[int], visits: dict[bytes, Address]
    ) -> Mapping[Address, Sequence[int]]:
        if not (self._slots or visits):
            return {self.address: pending}
        shares = defaultdict(list)
        for index in pending:
            key = keys[index]
            shares[visits.get(key) or self._slots.get(key_slot(key), self.address)].append(index)
        return shares

    def _node(self, host: str, port: str | int) -> Address:
        return Address(self.address.host if host in ("", "?") else host, int(port))

    def _read_slots(self, address: Address) -> None:
        [ranges] = self._to(address).ask(("CLUSTER", "SLOTS"))
        # Otherwise the server is no cluster, or its redirections will give the slots.
        if type(ranges) is list:
            for first, last, *servers in ranges:
                nodes = [self._node((host or b"").decode(), port) for host, port, *_ in servers]
                self._slots |= dict.fromkeys(range(first, last + 1), nodes[0])
                self._nodes.update(nodes)

    def learn_slots(self) -> None:
        """Ask which node serves which slots, since a replica may have taken over."""
        known = dict.fromkeys([*self._connections, self.address, *map(Address._make, self._nodes)])
        for address in known:
            try:
                return self._read_slots(address)
            except LOST:
                self._drop(address)
        return None

    def _to(self, address: Address) -> Connection:
        if address not in self._connections:
            self._connections[address] = Connection(address, self._settings)
        return self._connections[address]

    def _drop(self, address: Address) -> None:
        if connection := self._connections.pop(address, None):
            self.losses += 1
            with suppress(*LOST):
                connection.close()

    def close(self) -> None:
        while self._connections:
            with suppress(*LOST):
                self._connections.popitem()[1].close()


def _picked(items: list[_Item], share: Sequence[int]) -> list[_Item]:
    return items if len(share) == len(items) else [items[index] for index in share]


def _verdict(replies: list[Any]) -> Any:
    within = replies[-1] if type(replies[-1]) is list else []
    return next((each for each in (*replies, *within) if type(each) is ErrorReply), replies[-1])

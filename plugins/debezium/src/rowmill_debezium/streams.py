"""Events in Redis streams, as Debezium Server's Redis sink writes them. Nothing is removed."""

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from rowmill import JobError, RunError, TransientError
from rowmill.toolkit import BATCH_BYTES, RESET_ADVICE
from rowmill_debezium.events import Message
from rowmill_debezium.inputs import Input, Span
from rowmill_debezium.options import RedisStreams
from rowmill_redis import UNANSWERED, Client, Command, ErrorReply, Requests

_NULLS: Final = (b"default", b"")
_PAGE: Final = 500
_ROUND_BYTES: Final = 8 * BATCH_BYTES
_RESCAN_SECONDS: Final = 10
_WILDCARD: Final = re.compile(r"[*?[]")


class _Extent(NamedTuple):
    """What XINFO STREAM says."""

    added: int
    removed: int
    first_id: str | None
    last_id: str
    last_deleted_id: str

    @classmethod
    def of(cls, reply: list[Any]) -> "_Extent":
        info = dict(zip(reply[::2], reply[1::2], strict=True))
        if (added := info.get(b"entries-added")) is None:
            raise JobError(
                "Redis before version 7 cannot show that events were trimmed; upgrade it"
            )
        first = info[b"first-entry"]
        ids = (info[b"last-generated-id"].decode(), info[b"max-deleted-entry-id"].decode())
        return cls(added, added - info[b"length"], first[0].decode() if first else None, *ids)

    def has_lost(self, last_id: str, count: int) -> bool:
        """Say whether entries that follow the `count` that were read are gone."""
        is_last_gone = self.first_id is None or _order(self.first_id) > _order(last_id)
        return (
            self.removed > count
            or _order(self.last_deleted_id) > _order(last_id)
            or self.added < count
            or (is_last_gone and self.removed < count)  # The stream was deleted and created again.
        )


def _order(entry_id: str) -> list[int]:
    return [int(part) for part in entry_id.split("-")]


class Streams(Input):
    kind = "streams"
    poll_seconds = 0.02

    def __init__(self, options: RedisStreams) -> None:
        self._wanted = options.streams
        self._client = Client(options)
        self._names: list[str] = []
        self._scan_at = 0.0
        self._extents: dict[str, _Extent] = {}
        try:
            self._client.connect()
            self.look()
            if absent := [name for name in self._names if name not in self._extents]:
                raise JobError(f"Redis has no stream {absent[0]!r}; check 'streams'")
        except BaseException:
            self.close()
            raise

    def _checked(self, reply: Any) -> Any:
        if not isinstance(reply, ErrorReply):
            return reply
        if reply.code == "WRONGTYPE":
            raise JobError("a key in 'streams' is not a stream; correct the name")
        kind = TransientError if reply is UNANSWERED else RunError
        raise kind(self._client.failure(reply) or "Redis cannot read a stream; check 'streams'")

    def _ask(self, name: str, *commands: Command) -> Any:
        return self._checked(self._client.ask(name.encode(), *commands))

    def _matching(self, pattern: str) -> Iterator[str]:
        if not _WILDCARD.search(pattern):
            yield pattern
            return
        if self._client.is_cluster:
            raise JobError("a cluster cannot be searched for streams; name each in 'streams'")
        cursor = None
        while cursor != b"0":
            search = ("MATCH", pattern, "COUNT", 10_000, "TYPE", "stream")
            cursor, names = self._ask(pattern, ("SCAN", cursor or 0, *search))
            yield from (name.decode() for name in names)

    def look(self) -> None:
        if time.monotonic() >= self._scan_at:
            self._names = sorted({name for each in self._wanted for name in self._matching(each)})
            self._scan_at = time.monotonic() + _RESCAN_SECONDS
        requests = Requests.none()
        for name in self._names:
            requests.add(name.encode(), [("XINFO", "STREAM", name)])
        self._extents = {
            name: _Extent.of(self._checked(reply))
            for name, reply in zip(self._names, self._client.run(requests).replies, strict=True)
            if not (isinstance(reply, ErrorReply) and reply.is_missing_key)
        }

    def sample(self) -> Iterator[Message]:
        for name in self._extents:
            oldest = self._ask(name, ("XRANGE", name, "-", "+", "COUNT", _PAGE))
            newest = self._ask(name, ("XREVRANGE", name, "+", "-", "COUNT", _PAGE))
            yield from (_message(name, 0, fields) for _, fields in [*oldest, *newest[::-1]])

    def span(self, marks: Mapping[str, Any]) -> Span:
        ends, messages, size = dict(marks), list[Message](), 0
        for name, extent in self._extents.items():
            last_id, count = marks.get(name, ("0-0", extent.removed))
            if name in marks:
                self._require_whole(name, extent, last_id, count)
            while _order(last_id) < _order(extent.last_id):
                if size >= _ROUND_BYTES:
                    return Span(messages.copy, ends, is_empty=False, has_more=True)
                page = ("XRANGE", name, f"({last_id}", extent.last_id, "COUNT", _PAGE)
                info, entries = self._ask(name, ("XINFO", "STREAM", name), page)
                if name in marks or _Extent.of(info).removed > extent.removed:
                    self._require_whole(name, _Extent.of(info), last_id, count)
                for number, (_, fields) in enumerate(entries, count + 1):
                    messages.append(_message(name, number, fields))
                    size += len(messages[-1].value)
                last_id = entries[-1][0].decode() if entries else extent.last_id
                ends[name] = last_id, (count := count + len(entries))
        return Span(messages.copy, ends, not messages)

    def _require_whole(self, name: str, extent: _Extent, last_id: str, count: int) -> None:
        if extent.has_lost(last_id, count):
            raise RunError(
                f"the stream {name} lost events before they were read, perhaps by trimming; "
                f"have Debezium take a new snapshot, and {RESET_ADVICE}"
            )

    def waiting(self, marks: Mapping[str, Any]) -> int:
        read = {name: count for name, (_, count) in marks.items()}
        return sum(e.added - read.get(name, e.removed) for name, e in self._extents.items())

    def close(self) -> None:
        self._client.close()


def _message(stream: str, number: int, fields: list[bytes]) -> Message:
    """The compact format has one field, whose name is the key."""
    named = dict(zip(fields[::2], fields[1::2], strict=True))
    key, value = (named.get(b"key", b""), named[b"value"]) if b"value" in named else fields[:2]
    return Message(
        f"{stream}, entry",
        number,
        None if key in _NULLS else key,
        b"null" if value in _NULLS else value,
    )

"""The `redis.lookup` step."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Final

from rowmill import (
    BadRowError,
    Batch,
    Context,
    Field,
    JobError,
    Language,
    Row,
    Schema,
    Step,
    Transform,
    Type,
    component,
    did_you_mean,
    option,
)
from rowmill.toolkit import parse_path, set_path
from rowmill_redis.options import Computed, Server
from rowmill_redis.values import as_bytes


def _decoded(reply: Any) -> Any:
    if type(reply) is list:
        return list(map(_decoded, reply))
    try:
        return reply.decode() if type(reply) is bytes else reply
    except UnicodeDecodeError:
        return reply


def _object(reply: list[Any]) -> Row:
    return dict(zip(map(bytes.decode, reply[::2]), _decoded(reply[1::2]), strict=True))


def _scores(reply: Any) -> Any:
    return list(map(_scores, reply)) if type(reply) is list else reply and float(reply)


# Only read commands are allowed, so that `preview`, `trace` and retries change nothing.
_READS: Final = """
    BITCOUNT EXISTS EXPIRETIME GEODIST GEOHASH GEOPOS GEOSEARCH GET GETBIT GETRANGE HGET HKEYS HLEN
    HMGET HSTRLEN HVALS JSON.ARRINDEX JSON.ARRLEN JSON.GET JSON.MGET JSON.OBJKEYS JSON.OBJLEN
    JSON.STRLEN JSON.TYPE LINDEX LLEN LPOS LRANGE MGET PFCOUNT PTTL SCARD SISMEMBER SMISMEMBER
    STRLEN TTL TYPE XLEN XRANGE XREVRANGE ZCARD ZCOUNT ZLEXCOUNT ZRANGE ZRANGEBYLEX ZRANGEBYSCORE
    ZRANK ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE ZREVRANK BF.EXISTS BF.MEXISTS
"""
_COMMANDS: Final[dict[str, Callable[[Any], Any]]] = {
    **dict.fromkeys(_READS.split(), _decoded),
    **dict.fromkeys(("SMEMBERS", "SDIFF", "SINTER", "SUNION"), lambda r: _decoded(sorted(r))),
    **dict.fromkeys(("ZSCORE", "ZMSCORE"), _scores),
    "HGETALL": _object,
    "HEXISTS": bool,
}


@component
class RedisLookup(Server, Transform):
    """Run one Redis command for each row, and keep its reply in a field."""

    cmd: str = option("A command that reads a key, such as HGET.")
    args: tuple[str, ...] = option("An expression for each argument; a list gives several.")
    language: Language = option("The language of the expressions.", default="jmespath")
    field: str = option("The field for the reply. Dots lead into objects.")
    when: Computed | None = option("Look up only the rows for which this is true.", default=None)

    def __attrs_post_init__(self) -> None:
        if self.cmd.upper() not in _COMMANDS:
            hint = did_you_mean(self.cmd, _COMMANDS) or ", such as GET, HGET or HGETALL"
            raise JobError(f"'cmd' must be a command that only reads a key{hint}")
        parse_path(self.field)
        if not self.args:
            raise JobError("'args' needs at least an expression for the key")
        for argument in self.args:
            self.language.compile(argument)

    def bind(self, schema: Schema, context: Context) -> Step:
        return _Lookup(self, schema, context)


class _Lookup(Step):
    volatile = True

    def __init__(self, options: RedisLookup, schema: Schema, context: Context) -> None:
        from rowmill_redis.client import Client  # imports the driver

        self._context = context
        self._command = options.cmd.upper()
        self._path = parse_path(options.field)
        self.schema = schema.with_field(Field(self._path[0], Type.JSON)).opened()
        self.writes = frozenset(self._path[:1])
        with ExitStack() as stack:
            self._args = [options.language.compile(each).bind(schema) for each in options.args]
            self._when = options.when.compiled().bind(schema) if options.when else None
            formulas = [*self._args, *([self._when] if self._when else [])]
            for formula in formulas:
                stack.callback(formula.close)
            self._client = Client(options)
            stack.callback(self._client.close)
            self._client.connect()
            self._stack = stack.pop_all()
        if all(formula.reads is not None for formula in formulas):
            keeps_some = len(self._path) > 1 or self._when
            kept = self.writes if keeps_some else frozenset()
            self.reads = kept.union(*(formula.reads or () for formula in formulas))

    def apply(self, batch: Batch) -> Batch:
        from rowmill_redis.client import Requests

        asked: Sequence[int] = range(len(batch))
        if self._when:
            asked = [index for index, wanted in enumerate(self._when.values(batch)) if wanted]
        chosen = batch if len(asked) == len(batch) else batch.take(asked)
        requests = Requests.none()
        results = [formula.values(chosen) for formula in self._args] if asked else []
        for values in zip(*results, strict=True):
            key, *rest = _arguments(values)
            requests.add(key, [(self._command, key, *rest)])
        replies, refused = self._client.run(requests)
        bad = {asked[index]: self._error(replies[index]) for index in refused}
        rows, shape = list(batch.documents()), _COMMANDS[self._command]
        for index, reply in zip(asked, replies, strict=True):
            if index not in bad:
                rows[index] = set_path(rows[index], self._path, shape(reply))
        for index, error in bad.items():
            self._context.reject(batch, index, error)
        result = batch.with_documents(self.schema, rows)
        return result.take([i for i in range(len(batch)) if i not in bad]) if bad else result

    def _error(self, refusal: Any) -> BadRowError:
        if refusal.code != "CROSSSLOT" and (failure := self._client.failure(refusal)):
            raise self._client.error_for(refusal)(failure)
        if refusal.code == "WRONGTYPE":
            return BadRowError(f"the key holds a data type that {self._command} cannot read")
        return BadRowError(f"Redis refused {self._command} ({refusal.code}); check 'args'")

    def close(self) -> None:
        self._stack.close()


def _arguments(values: Sequence[Any]) -> list[bytes]:
    flat = [item for value in values for item in (value if type(value) is list else [value])]
    if not flat or None in flat:
        raise BadRowError("an argument of the lookup is null; skip such rows with 'when'")
    return list(map(as_bytes, flat))

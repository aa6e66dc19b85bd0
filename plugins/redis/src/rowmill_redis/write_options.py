"""The options of the `redis` destination."""

import re
from itertools import pairwise
from typing import Final, Literal

from rowmill import (
    Batch,
    JobError,
    KeyBuilder,
    Schema,
    component,
    option,
)
from rowmill.toolkit import parse_path
from rowmill_redis.options import Arguments, Computed, Nest, Server

DataType = Literal["hash", "json", "string", "set", "sorted_set", "stream"]

LONGEST_EXPIRY_SECONDS: Final = 10**12
_ARGUMENTS: Final = {"string": ["value"], "set": ["member"], "sorted_set": ["member", "score"]}


@component
class WriteOptions(Server):
    """How rows are stored in Redis."""

    data_type: DataType | None = option(
        "What each key holds. Default: hash, or json with 'nest'.", default=None
    )
    key: KeyBuilder = option("How a row's key is built.", default="primary_key")
    args: Arguments | None = option(
        "Field names: 'value' for a string, 'member' for a set, and 'score' too for a sorted set.",
        default=None,
    )
    mapping: tuple[str | dict[str, str], ...] = option(
        "The only fields to write, each a name or {name: alias}.", default=()
    )
    mode: Literal["update", "replace"] = option(
        "With 'replace', a load removes the keys that look like its own and hold none of its rows.",
        default="update",
    )
    on_update: Literal["replace", "merge"] = option(
        "Whether a hash or document loses the fields that the row lacks, or keeps them.",
        default="replace",
    )
    on_duplicate: Literal["error", "overwrite"] = option(
        "Whether a second row for one key is a bad row, or takes the first one's place.",
        default="error",
    )
    expire: int | Computed | None = option(
        "Seconds that a key lives after each write, or {expression, language}. 0 is for ever.",
        default=None,
    )
    nest: Nest | None = option("Put each row inside its parent's JSON document.", default=None)

    def __attrs_post_init__(self) -> None:
        needed = _ARGUMENTS.get(self.kind, [])
        if self.nest and self.kind != "json":
            raise JobError("'nest' needs data_type json")
        if list(self.arguments) != needed:
            wanted = " and ".join(f"args.{name}" for name in needed)
            takes = f"takes exactly {wanted}" if needed else "takes no 'args'"
            raise JobError(f"data_type {self.kind} {takes}")
        if self.mode == "replace" and self.kind == "stream":
            raise JobError("a stream is a log, and is never replaced; leave out 'mode'")
        if self.mapping and needed:
            raise JobError("'mapping' is for hashes, JSON and streams; leave it out")
        if isinstance(self.expire, int) and not 0 <= self.expire <= LONGEST_EXPIRY_SECONDS:
            raise JobError(f"'expire' must be between 0 and {LONGEST_EXPIRY_SECONDS:,} seconds")
        paths = sorted(path for _, path in self.targets)
        for path, following in pairwise(paths):
            if following[: len(path)] == path:
                raise JobError(f"'mapping' writes {'.'.join(path)!r} twice; use another alias")

    @property
    def kind(self) -> DataType:
        return self.data_type or ("json" if self.nest else "hash")

    @property
    def has_fields(self) -> bool:
        """Whether a row is a whole hash or document."""
        return self.kind in ("hash", "json") and not self.nest

    @property
    def arguments(self) -> dict[str, str]:
        given = vars(self.args) if self.args else {}
        return {role: name for role, name in given.items() if name is not None}

    @property
    def targets(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each mapped field, and the path under which it is written."""
        targets: list[tuple[str, tuple[str, ...]]] = []
        for entry in self.mapping:
            if isinstance(entry, str):
                targets.append((entry, (entry,)))
                continue
            for name, alias in entry.items():
                targets.append((name, parse_path(alias) if self.kind == "json" else (alias,)))
        return targets

    @property
    def named_fields(self) -> list[str]:
        """The fields that `args` or `mapping` choose; none if all are written."""
        return [*self.arguments.values(), *(name for name, _ in self.targets)]

    @staticmethod
    def describe(*parts: object) -> str:
        """Return options as text that is the same in every process.

        Digests of this text name the checkpoints and claims in Redis. It holds the names of the
        classes and options of `key`, `nest` and the key's language, so renaming one would orphan
        those. `test_redis_identities.py` fails if that happens.
        """
        return re.sub(r" at 0x[0-9a-f]+", "", repr(parts))

    def stored_schema(self, schema: Schema) -> Schema:
        """Describe what `stored` returns."""
        return schema

    def stored(self, batch: Batch) -> Batch:
        """Return the rows to store, one for each given. A subclass may convert them.

        `key` and `expire` see the rows as given; `mapping`, `args` and `nest` see the result.
        """
        return batch

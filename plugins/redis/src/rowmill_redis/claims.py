"""The record, kept in Redis, of which job writes which keys and fields for each table."""

import json
import shlex
from collections.abc import Mapping
from os.path import isdir
from typing import Final

import attrs

from rowmill import JobError
from rowmill.toolkit import FieldPath, read_versioned
from rowmill_redis.checkpoints import CHECKPOINTS_KEY
from rowmill_redis.client import Client
from rowmill_redis.connection import ErrorReply
from rowmill_redis.key_patterns import KeyPattern

CLAIMS_KEY: Final = b"rowmill:claims"
# The checkpoints' hash is the fallback for a user whose ACL allows only that key.
_HASHES: Final = (CLAIMS_KEY, CHECKPOINTS_KEY)
_VERSION: Final = 1


@attrs.frozen(kw_only=True)
class Claim:
    """The keys and fields that one output writes for one table.

    The attributes' names are stored in Redis as JSON, so they must not be renamed.
    """

    job: str
    directory: str
    table: str
    kind: str
    member: str | None
    """The member of the parent's document that holds the rows, if they are nested."""
    merges: bool
    sweeps: bool
    """Whether the job removes stale keys. If so, no other job may write these keys."""
    shapes: tuple[KeyPattern, ...]
    """The current key pattern, then the earlier ones that stored rows may still have."""
    fields: frozenset[FieldPath]

    def encode(self) -> str:
        members = attrs.asdict(self, recurse=False) | {"fields": sorted(self.fields)}
        return json.dumps({"version": _VERSION, **members})

    @classmethod
    def decode(cls, text: bytes) -> "Claim":
        name = f"a claim in {CLAIMS_KEY.decode()}"
        return read_versioned(text, cls, _VERSION, name=name, remedy="delete it")

    def overlaps(self, other: "Claim") -> bool:
        return any(mine.overlaps(theirs) for mine in self.shapes for theirs in other.shapes)

    def may_join(self, other: "Claim") -> bool:
        """Say whether the other's fields may be in this one's keys."""
        is_open = not (self.shapes[0].prefix and other.shapes[0].prefix)
        return self.kind == other.kind and (is_open or self.overlaps(other))

    def conflicts(self, other: "Claim") -> bool:
        """Say whether rows of the two cannot be told apart in Redis."""
        if (self.kind, self.member) != (other.kind, other.member) or not self.overlaps(other):
            return False
        if self.table == other.table and self.job == other.job:
            return False
        is_same = self.table == other.table and self.fields == other.fields
        return is_same or not (self.merges or other.merges)


def read_claims(client: Client) -> dict[str, tuple[bytes, Claim]]:
    """Return every claim by its name, with the hash that holds it."""
    claims = {}
    for home in reversed(_HASHES):
        flat = client.ask(home, ("HGETALL", home))
        if type(flat) is not ErrorReply:
            for name, text in zip(flat[::2], flat[1::2], strict=True):
                if name.startswith(b"claim/"):
                    claims[name.decode()] = home, Claim.decode(text)
        elif flat.code not in ("NOPERM", "WRONGTYPE"):
            raise client.error(flat, f"cannot read {home.decode()}: ")
    return claims


def write_claims(client: Client, claims: Mapping[str, Claim], *, is_required: bool) -> None:
    pairs = [part for name, claim in claims.items() for part in (name, claim.encode())]
    for home in _HASHES if pairs else ():
        reply = client.ask(home, ("HSET", home, *pairs))
        if type(reply) is not ErrorReply:
            return
        if reply.code != "NOPERM" or (is_required and home is _HASHES[-1]):
            raise client.error(reply, f"cannot record the job's keys in {CLAIMS_KEY.decode()}: ")


def refuse_conflicts(
    mine: Claim, claims: Mapping[str, tuple[bytes, Claim]], *, is_new: bool
) -> None:
    """Raise JobError if another job removes stale keys from among these.

    If this job `is_new`, a claim of the same name from another folder counts as another job's.
    """
    for name, (home, theirs) in claims.items():
        if is_new and theirs.directory != mine.directory and isdir(theirs.directory):  # noqa: PTH112 (FieldPath.is_dir raises in another user's folder)
            theirs = attrs.evolve(theirs, job=f"{theirs.job} in {theirs.directory}")
        if theirs.sweeps and theirs.job != mine.job and mine.conflicts(theirs):
            raise JobError(
                f"the keys {mine.shapes[0].shown} belong to the job {theirs.job!r}, which removes "
                f"those that hold none of its rows; give {mine.table} another 'key' or, if that "
                f"job is gone, send Redis: HDEL {home.decode()} {shlex.quote(name)}"
            )

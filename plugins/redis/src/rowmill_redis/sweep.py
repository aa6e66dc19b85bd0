"""Finding and removing stale keys: those that a full reload of their table did not write."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import polars as pl

from rowmill import Context, RunError
from rowmill.toolkit import FieldPath
from rowmill_redis.client import Client, Requests
from rowmill_redis.connection import Command, ErrorReply
from rowmill_redis.documents import Json, nested_members
from rowmill_redis.key_patterns import KeyPattern, confirmed_keys, scan
from rowmill_redis.layouts import Layout, Place
from rowmill_redis.mirror import Mirror, Stale
from rowmill_redis.pool import Pool


def start_marking(client: Client, mirrors: Sequence[Mirror]) -> None:
    """Start to record the keys that these tables write. A table with no keys yet needs no sweep."""
    waiting = {mirror.claim.table: mirror for mirror in mirrors}
    for mirror in mirrors:
        mirror.marks = None
    for table, _, _ in scan(client, {name: each.claim.shapes for name, each in waiting.items()}):
        if found := waiting.pop(table, None):
            found.marks = []
        if not waiting:
            return


def sweep(pool: Pool, client: Client, mirrors: Sequence[Mirror], context: Context) -> None:
    """Remove the keys that the reload did not write. Raise RunError if the job may not."""
    with ExitStack() as stack:
        sweeps = {}
        for mirror in (each for each in mirrors if each.marks is not None):
            layout = stack.enter_context(pool.table(mirror.schema)).layout
            sweeps[mirror.claim.table] = _Sweep(client, mirror, layout, context)
        shapes = {table: each.mirror.claim.shapes for table, each in sweeps.items()}
        for table, shape, keys in scan(client, shapes):
            sweeps[table].visit(shape, keys)


def of_type(client: Client, layout: Layout, keys: list[bytes]) -> list[bytes]:
    requests = Requests.none()
    for key in keys:
        requests.add(key, [("TYPE", key)])
    types, refused = client.run(requests)
    for refusal in map(types.__getitem__, refused):
        # SCAN also gives keys that the user may not touch, and so has not written.
        if not refusal.denies_key:
            raise client.error(refusal)
    return [key for key, kind in zip(keys, types, strict=True) if kind == layout.redis_type]


def fields_of(
    client: Client, mirror: Mirror, layout: Layout, keys: list[bytes]
) -> list[set[FieldPath]]:
    known = mirror.known_fields
    return [layout.paths(reply, known) for reply in listings(client, layout, keys)]


def listings(client: Client, layout: Layout, keys: list[bytes]) -> list[object]:
    return client.require((key, command) for key in keys if (command := layout.listing(key)))


class _Sweep:
    def __init__(self, client: Client, mirror: Mirror, layout: Layout, context: Context) -> None:
        self.mirror, self._client, self._layout, self._context = mirror, client, layout, context
        self._marks = pl.concat([pl.Series(dtype=pl.UInt64), *(mirror.marks or ())]).sort()
        mirror.marks = []
        self._children: Sequence[str] = ()
        if type(layout) is Json:
            self._children = layout.children = nested_members(client, mirror.claim.table)

    def visit(self, shape: KeyPattern, keys: list[bytes]) -> None:
        client, layout, claim = self._client, self._layout, self.mirror.claim
        if not layout.shares_keys:
            keys = [keys[index] for index in self._unmarked(keys)]
        keys = of_type(client, layout, keys)
        sure = confirmed_keys(client, shape, claim.kind, keys)
        if sure is not None and len(sure) < len(keys):
            self._context.count("keys kept, which start like a table's", len(keys) - len(sure))
        if not (removals := list(self._removals(keys if sure is None else sure))):
            return
        if self.mirror.stale is not Stale.SWEPT:
            raise self._stop(shape)
        if sure is None and not all(shape.plain.fullmatch(key) for key, _ in removals):
            raise RunError(
                f"{claim.table} was emptied or read again, but some keys {shape.shown} have a "
                "further ':' and do not store their parts, so they may be someone else's; delete "
                "those that are the job's, then run again or, to load all, run 'rowmill reset'"
            )
        requests = Requests.none()
        for key, commands in removals:
            requests.add(key, commands)
        for reply in client.run(requests).replies:
            if type(reply) is ErrorReply:
                raise client.error(reply)
        self._context.count("stale rows removed", len(removals))

    def _unmarked(self, names: list[bytes]) -> Sequence[int]:
        if not (len(marks := self._marks) and names):
            return range(len(names))
        digests = pl.Series(values=names, dtype=pl.Binary).hash()
        nearest = marks.search_sorted(digests).clip(upper_bound=len(marks) - 1)
        return (marks.gather(nearest) != digests).arg_true().to_list()

    def _removals(self, keys: list[bytes]) -> Iterator[tuple[bytes, list[Command]]]:
        client, layout, mirror = self._client, self._layout, self.mirror
        # A key that may not be removed is reported only if its fields look like a row's.
        checks_fields = mirror.stale is not Stale.SWEPT and mirror.saved and mirror.fields
        if layout.shares_keys:
            for key, listed in zip(keys, listings(client, layout, keys), strict=True):
                places = [Place(key, member) for member in layout.members(listed)]
                for index in self._unmarked(list(map(layout.name_of, places))):
                    yield key, layout.remove(places[index])
        elif mirror.is_joined or self._children or checks_fields:
            for key, present in zip(keys, fields_of(client, mirror, layout, keys), strict=True):
                own = mirror.own(present, self._children)
                foreign = own - mirror.fields
                is_theirs = foreign and (foreign == own or mirror.stale is Stale.SUSPECTED)
                if own and not (checks_fields and is_theirs):
                    yield key, layout.unset(key, own, present - own)
        else:
            yield from ((key, layout.remove(Place(key))) for key in keys)

    def _stop(self, shape: KeyPattern) -> RunError:
        claim = self.mirror.claim
        what = f"the {claim.kind.replace('_', ' ')} keys"
        what += f" that match {shape.shown}" if shape.prefix else " that its 'key' has built"
        if claim.merges or claim.member:
            what = f"its fields from {what}"
        if self.mirror.stale is Stale.REPORTED:
            remedy = "then run again, or 'rowmill reset'; or let the job do so with 'mode: replace'"
        else:
            remedy = "which it cannot tell from other data, then run 'rowmill reset'"
        for conflict in self.mirror.conflicts[:1]:
            remedy += f" ({conflict.table} of the job {conflict.job!r} has such keys too)"
        return RunError(
            f"{claim.table} was emptied at the source or read again, and Redis holds what may be "
            f"rows that it no longer has; delete {what}, {remedy}"
        )

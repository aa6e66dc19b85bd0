"""Finding rows by their primary key, where their keys in Redis are made from other fields."""

from collections.abc import Collection

from rowmill_redis.bound_table import BoundTable
from rowmill_redis.changes import Identity
from rowmill_redis.client import Client
from rowmill_redis.key_patterns import confirmed_keys, held, scan
from rowmill_redis.layouts import Place
from rowmill_redis.mirror import Mirror, Stale
from rowmill_redis.sweep import fields_of, listings, of_type


def search(
    client: Client, table: BoundTable, mirror: Mirror, sought: Collection[Identity]
) -> dict[Identity, list[Place] | None]:
    """Scan the table's keys. See `Finder` for the result."""
    layout, kind, primary = table.layout, mirror.claim.kind, table.schema.key
    names = table.stored_names(primary)
    found: dict[Identity, list[Place]] = {}
    for _, shape, page in scan(client, {mirror.claim.table: mirror.claim.shapes}):
        keys = of_type(client, layout, page)
        keys = keys if (sure := confirmed_keys(client, shape, kind, keys)) is None else sure
        rows: list[tuple[Identity, Place]] = []
        if primary == (layout.member_field,) and all(sought):
            for key, listed in zip(keys, listings(client, layout, keys), strict=True):
                rows += (((member,), Place(key, member)) for member in layout.members(listed))
        elif names and all(sought):
            values = map(tuple, held(client, kind, keys, names))
            rows += zip(values, map(Place, keys), strict=True)
        elif keys:
            return dict.fromkeys(sought)
        for identity, place in rows:
            if identity in sought and _is_own(client, table, mirror, place):
                found.setdefault(identity, []).append(place)
    # Without a prefix of its own, a row that matches may be another table's.
    return dict.fromkeys(found) if mirror.stale is Stale.SUSPECTED else dict(found)


def _is_own(client: Client, table: BoundTable, mirror: Mirror, place: Place) -> bool:
    if mirror.is_open or not table.options.has_fields or mirror.stale is not Stale.SUSPECTED:
        return True
    [present] = fields_of(client, mirror, table.layout, [place.key])
    return mirror.is_joined or present <= mirror.fields

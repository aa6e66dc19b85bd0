"""What the catalog says about the followed tables. Asking again takes no lock on them."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Final, NamedTuple

import attrs

from rowmill import Schema
from rowmill_cdc_postgres.server import Server
from rowmill_sql import Selection

_PARTS: Final = """
WITH RECURSIVE tree (root, part) AS (
    SELECT oid, oid FROM pg_catalog.pg_class WHERE oid = ANY(%s::oid[])
    UNION ALL SELECT root, inhrelid FROM tree
    JOIN pg_catalog.pg_class ON oid = part AND relkind = 'p'
    JOIN pg_catalog.pg_inherits ON inhparent = part)
SELECT root, c.oid, format('%%I.%%I', nspname, relname), relkind, relpersistence = 'p',
    CASE WHEN relreplident = 'f' THEN 'full'
        WHEN relreplident = 'd' AND indisprimary OR indisreplident THEN 'key' ELSE 'other' END,
    NOT coalesce(indimmediate, true), reltoastrelid <> 0,
    ARRAY(SELECT indexrelid FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisunique
        UNION SELECT oid FROM pg_catalog.pg_constraint WHERE conrelid = c.oid ORDER BY 1),
    relfilenode
FROM tree JOIN pg_catalog.pg_class c ON c.oid = part
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
LEFT JOIN pg_catalog.pg_index ON indrelid = c.oid AND indisprimary
WHERE relkind <> 'p' ORDER BY 1, 2"""
# A value of up to 24 bytes always stays in its row, as any numeric(30) does. Users' types have
# oids from 16384 up.
_COLUMNS: Final = """
SELECT attrelid, attnum, attname, atttypid, atttypmod, attnotnull,
    attlen = -1 AND NOT (atttypid = 'numeric'::regtype AND atttypmod >> 16 BETWEEN 1 AND 30),
    attgenerated, CASE WHEN atttypid >= 16384 THEN ARRAY(
        WITH RECURSIVE used (type) AS (
            SELECT a.atttypid UNION SELECT unnest(ARRAY[typelem, typbasetype] || ARRAY(
                SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid))
            FROM used JOIN pg_catalog.pg_type ON oid = type)
        SELECT oid || ' ' || e.xmin FROM used JOIN pg_catalog.pg_enum e ON enumtypid = type
        UNION ALL SELECT typrelid || ' ' || md5(string_agg(attname || atttypid, '' ORDER BY attnum))
        FROM used JOIN pg_catalog.pg_type ON oid = type
        JOIN pg_catalog.pg_attribute ON attrelid = typrelid AND attnum > 0 GROUP BY typrelid
        ORDER BY 1) END,
    a.xmin::text
FROM pg_catalog.pg_attribute a
WHERE attrelid = ANY(%s::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY 1, 2"""
_CASTS: Final = """
SELECT attname, format_type(atttypid, atttypmod)
        || CASE WHEN attcollation = 0 THEN '' ELSE ' COLLATE ' || attcollation::regcollation END,
    pg_get_expr(adbin, adrelid), adbin::text
FROM pg_catalog.pg_attribute
LEFT JOIN pg_catalog.pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped"""


class Part(NamedTuple):
    """What holds a table's rows: the table itself, or one of its partitions."""

    oid: int
    name: str
    kind: str
    is_logged: bool
    identity: str
    """What the log has of an old row: "full", "key" or "other"."""
    has_deferrable_key: bool
    has_large_values: bool
    constraints: list[int]
    file: int


class Attribute(NamedTuple):
    number: int
    name: str
    type: int
    modifier: int
    is_required: bool
    may_be_large: bool
    generated: str
    labels: list[str] | None
    """An oid and a version for each enum label and each composite type within its type."""
    version: str

    @property
    def label_versions(self) -> dict[str, str]:
        return dict(label.split() for label in self.labels or ())


class CatalogEntry(NamedTuple):
    parts: list[Part]
    attributes: list[Attribute]

    @property
    def outline(self) -> object:
        """The part of the catalog that a plan depends on. The rest may change during a run."""
        return [part[:-1] for part in self.parts], [each[:-1] for each in self.attributes]


class Generated(NamedTuple):
    expression: str
    inputs: list[str]


@attrs.frozen(slots=False)
class FollowedTable:
    """One selected table, as it was when the job was planned."""

    selection: Selection
    oid: int
    sql_name: str
    facts: CatalogEntry
    casts: dict[str, str]
    """Each column's type and collation, in SQL."""
    generated: dict[str, Generated]
    """The selected columns that PostgreSQL computes, and mostly leaves out of its log."""

    @property
    def schema(self) -> Schema:
        return self.selection.schema

    @property
    def is_partitioned(self) -> bool:
        return [part.oid for part in self.facts.parts] != [self.oid]

    @cached_property
    def has_labels(self) -> bool:
        """Whether it has a type that can be altered with no sign in the log."""
        return any(each.labels for each in self.facts.attributes)

    @cached_property
    def logged(self) -> dict[str, Attribute]:
        """The columns that the log must have for a whole row."""
        inputs = (name for each in self.generated.values() for name in each.inputs)
        names = {*self.schema.names, *inputs} - set(self.generated)
        return {each.name: each for each in self.facts.attributes if each.name in names}

    @cached_property
    def large(self) -> set[str]:
        """The columns that an update leaves out of the log if they are large and unchanged."""
        if not any(part.has_large_values for part in self.facts.parts):
            return set()
        return {name for name, each in self.logged.items() if each.may_be_large}

    @cached_property
    def generates_from_whole_rows(self) -> bool:
        return any(
            name in self.schema.key or not self.large.isdisjoint(each.inputs)
            for name, each in self.generated.items()
        )


def read_facts(server: Server, oids: Sequence[int]) -> dict[int, CatalogEntry]:
    facts = {oid: CatalogEntry([], []) for oid in oids}
    for oid, *row in server.fetch(_PARTS, [list(oids)]):
        facts[oid].parts.append(Part(*row))
    for oid, *row in server.fetch(_COLUMNS, [list(oids)]):
        facts[oid].attributes.append(Attribute(*row))
    return facts


def find_oids(server: Server, sql_names: Sequence[str]) -> list[int]:
    rows = server.fetch("SELECT to_regclass(unnest(%s::text[]))::oid", [list(sql_names)])
    return [oid for (oid,) in rows]


def describe(server: Server, selections: Sequence[Selection]) -> dict[str, FollowedTable]:
    names = [server.session.qualified(each.table) for each in selections if each.table]
    oids = find_oids(server, names)
    facts, tables = read_facts(server, oids), {}
    for selection, oid, sql_name in zip(selections, oids, names, strict=True):
        numbered = {str(each.number): each.name for each in facts[oid].attributes}
        casts, generated = {}, {}
        for name, cast, expression, tree in server.fetch(_CASTS, [oid]):
            casts[name] = cast
            if expression and name in selection.schema.by_name:
                read = set(re.findall(r":varattno (\d+)", tree))
                generated[name] = Generated(expression, [numbered[n] for n in sorted(read)])
        tables[selection.name] = FollowedTable(
            selection, oid, sql_name, facts[oid], casts, generated
        )
    return tables

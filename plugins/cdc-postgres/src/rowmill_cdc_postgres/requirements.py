"""What the server, the user and the tables must allow. Nothing here changes anything."""

from collections.abc import Collection, Iterator
from typing import Final

from rowmill import JobError
from rowmill_cdc import MissingSetting
from rowmill_cdc_postgres.catalog import FollowedTable
from rowmill_cdc_postgres.server import Server
from rowmill_cdc_postgres.slot import Slot

OLDEST_VERSION: Final = 130000
_RESTART: Final = "restart PostgreSQL"
_SERVER: Final = """
SELECT current_setting('wal_level'), quote_ident(rolname),
    rolsuper OR rolreplication
        OR coalesce(pg_has_role(to_regrole('rds_replication'), 'USAGE'), false),
    current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int,
    (SELECT count(*) FROM pg_catalog.pg_replication_slots),
    (SELECT count(*) FROM pg_catalog.pg_stat_replication),
    has_database_privilege(current_database(), 'CREATE')
FROM pg_catalog.pg_roles WHERE rolname = current_user"""
_ACCESS: Final = """
SELECT bool_and(pg_has_role(relowner, 'USAGE')), bool_or(row_security_active(oid))
FROM pg_catalog.pg_class WHERE oid = ANY(%s::oid[])"""


def refuse_server(server: Server) -> None:
    if server.version < OLDEST_VERSION:
        raise JobError("following the log needs PostgreSQL 13 or later; use the 'sql' source")
    if server.fetch("SELECT pg_is_in_recovery()")[0][0]:
        raise JobError("the server is a standby; give the primary's URL")


def refuse_tables(server: Server, tables: Collection[FollowedTable]) -> None:
    if problems := [problem for table in tables if (problem := _unfit(server, table))]:
        raise JobError(*problems)


def _unfit(server: Server, table: FollowedTable) -> str | None:
    name, parts, session = table.schema.table, table.facts.parts, server.session
    assert table.selection.table
    if any(part.kind != "r" for part in parts):
        return f"{name} has no log, as views and foreign tables have none; use the 'sql' source"
    has_heirs = table.selection.table in session.catalog.parents
    if has_heirs and session.source(table.selection.table) == table.sql_name:
        return f'other tables inherit from {name}; keep them in its schema and select "*"'
    if any(part.has_deferrable_key for part in parts):
        return (
            f"the primary key of {name} is deferrable, so two rows may share a key in the log; "
            "make it NOT DEFERRABLE"
        )
    if not table.schema.key and any(part.identity == "key" for part in parts):
        return f"'columns' must include the primary key of {name}"
    if not table.schema.key and table.is_partitioned:
        return (
            f"{name} has no primary key, so updates of a new partition would fail; add one, or "
            "leave the table out with 'exclude'"
        )
    return None


def missing_on_tables(
    tables: Collection[FollowedTable], full_images: Collection[str]
) -> Iterator[MissingSetting]:
    for table in tables:
        name = table.schema.table
        for part in table.facts.parts:
            if not part.is_logged:
                yield MissingSetting(
                    f"{part.name} is unlogged", f"ALTER TABLE {part.name} SET LOGGED"
                )
            if not table.schema.key:
                why = (
                    f"{name} has no primary key, so its updates would fail once it is published "
                    "(unless 'exclude' leaves it out)"
                )
            elif part.identity == "other":
                why = f"the log of {part.name} lacks the primary key of old rows"
            elif name in full_images:
                why = f"a key, filter or step needs whole rows of {name}, which its log lacks"
            elif table.generates_from_whole_rows:
                why = f"the generated columns of {name} need whole rows, which its log lacks"
            else:
                why = ""
            if (why or part.identity == "full") and _has_virtual_column(table):
                raise JobError(
                    f"with REPLICA IDENTITY FULL and a virtual generated column, updates of {name} "
                    "would fail once it is published; make the column STORED"
                )
            if why and part.identity != "full":
                yield MissingSetting(why, f"ALTER TABLE {part.name} REPLICA IDENTITY FULL")


def _has_virtual_column(table: FollowedTable) -> bool:
    return any(attribute.generated == "v" for attribute in table.facts.attributes)


def missing_on_server(
    server: Server,
    slot: Slot,
    tables: Collection[FollowedTable],
    *,
    takes_snapshot: bool,
    allows_row_security: bool,
) -> Iterator[MissingSetting]:
    [(level, user, may_replicate, slots, senders, slots_used, senders_used, may_create)] = (
        server.fetch(_SERVER)
    )
    if level != "logical":
        yield MissingSetting(
            f"wal_level is {level}", "ALTER SYSTEM SET wal_level = logical", _RESTART
        )
    if not may_replicate:
        yield MissingSetting(
            f"the user {user} may not read the log", f"ALTER ROLE {user} REPLICATION"
        )
    state = slot.state()
    for setting, allowed, needed in (
        ("max_replication_slots", slots, slots_used + (state is None) + takes_snapshot),
        ("max_wal_senders", senders, senders_used + (not (state and state.user))),
    ):
        if needed > allowed:
            statement = f"ALTER SYSTEM SET {setting} = {needed + 8}"
            yield MissingSetting(
                f"{setting} is {allowed}, and {needed} are needed", statement, _RESTART
            )
    [(owns_tables, hides_rows)] = server.fetch(_ACCESS, [[table.oid for table in tables]])
    if hides_rows and not allows_row_security:
        problem = (
            f"row-level security hides rows from {user} that the log would show, and "
            "'row_security' is not allow"
        )
        yield MissingSetting(problem, f"ALTER ROLE {user} BYPASSRLS")
    publication = slot.publication()
    if not (owns_tables and (publication.is_owned if publication else may_create)):
        for statement in slot.publishing(tables):
            yield MissingSetting(
                f"{user} may not publish the tables, but an administrator may", statement
            )

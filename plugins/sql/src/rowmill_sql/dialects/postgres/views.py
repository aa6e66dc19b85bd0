"""PostgreSQL retypes no column that a view uses, so the view is made again around the change."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Final, NamedTuple

from rowmill_sql.destination.database import Database

_DEPENDENTS: Final = """
WITH RECURSIVE found (oid, depth) AS (
    SELECT ev_class, 1 FROM pg_attribute
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = attrelid
        AND refobjsubid = attnum
    JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
    WHERE attrelid = %s::regclass AND attname = ANY (%s)
    UNION SELECT ev_class, depth + 1 FROM found
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = found.oid
    JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
    WHERE ev_class <> found.oid AND depth < 100)
SELECT c.oid::regclass::text, min(depth) = 1,
    relkind = 'v' AND pg_has_role(relowner, 'USAGE') AND NOT relhastriggers
        AND has_schema_privilege(relowner, relnamespace, 'CREATE')
        AND NOT EXISTS (SELECT FROM pg_attrdef WHERE adrelid = c.oid)
        AND (SELECT count(*) FROM pg_rewrite WHERE ev_class = c.oid) = 1
FROM found JOIN pg_class c USING (oid)
GROUP BY c.oid, relkind, relowner, relhastriggers, relnamespace ORDER BY max(depth), 1"""
_ROLE: Final = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_OPTION: Final = "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END"
_VIEW: Final = """
WITH v AS (SELECT oid::regclass AS name, * FROM pg_class WHERE oid = %s::regclass)"""
_DEFINITION: Final = f"""{_VIEW}
SELECT concat('CREATE VIEW ', name, ' WITH (' || array_to_string(reloptions, ', ') || ')',
    ' AS ', pg_get_viewdef(oid), ' ALTER VIEW ', name, ' OWNER TO ', relowner::regrole) FROM v"""
_ATTACHED: Final = f"""{_VIEW}
SELECT concat('GRANT ', privilege_type, ' ON ', name, ' TO ', {_ROLE}, {_OPTION})
FROM v, aclexplode(relacl)
UNION ALL SELECT concat('GRANT ', privilege_type, ' (', quote_ident(attname), ') ON ', name,
    ' TO ', {_ROLE}, {_OPTION})
FROM v JOIN pg_attribute ON attrelid = v.oid, aclexplode(attacl)
UNION ALL SELECT concat('COMMENT ON ', coalesce(
    'COLUMN ' || name || '.' || quote_ident(attname), 'VIEW ' || name),
    ' IS ', quote_literal(description))
FROM v JOIN pg_description ON classoid = 'pg_class'::regclass AND objoid = v.oid
LEFT JOIN pg_attribute ON attrelid = v.oid AND attnum = objsubid"""
_DEFAULT_GRANTS: Final = f"""{_VIEW}
SELECT DISTINCT concat('REVOKE ALL ON ', name, ' FROM ', {_ROLE})
FROM v, aclexplode(relacl) WHERE grantee <> relowner"""


class View(NamedTuple):
    name: str
    is_direct: bool
    """Whether the view uses the columns directly, and not through another view."""
    can_be_remade: bool


def dependents(db: Database, table: str, columns: Sequence[str]) -> list[View]:
    """List the views that depend on these columns, each after those that it uses."""
    rows = db.fetch(_DEPENDENTS, [db.table(table), list(columns)]) if columns else []
    return [View(*row) for row in rows]


@contextmanager
def lifted(db: Database, views: Sequence[View]) -> Iterator[None]:
    """Within a transaction, drop views and make them again with their owners and grants."""
    saved = [
        (name, db.fetch(_DEFINITION, [name])[0][0], db.fetch(_ATTACHED, [name]))
        for name, _, _ in views
    ]
    for view in reversed(views):
        db.fetch(f"DROP VIEW {view.name}")
    yield
    for name, definition, attached in saved:
        with db.explaining(f"making the view {name} again, on a column of a new type,"):
            db.fetch(definition)
            for (statement,) in [*db.fetch(_DEFAULT_GRANTS, [name]), *attached]:
                db.fetch(statement)

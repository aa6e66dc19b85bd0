"""Any other database, read through SQLAlchemy."""

from rowmill_sql.dialect import Dialect

SQLALCHEMY = Dialect(
    reader="rowmill_sql.dialects.sqlalchemy.engines:open_session",
)
"""The dialect for every scheme that no other has."""

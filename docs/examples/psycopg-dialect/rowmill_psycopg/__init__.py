import rowmill
from rowmill_sql import Dialect


@rowmill.hookimpl
def rowmill_sql_dialects():
    return {
        "psycopg": Dialect(
            reader="rowmill_psycopg.dialect:Reader",
            writer="rowmill_psycopg.dialect:Writer",
        )
    }

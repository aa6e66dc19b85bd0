"""A job from a real database into a SQL table, Redis and a log, and what each of them holds."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from support import read_jsonl
from support.live import write_job


def table_rows(database, query):
    """Return rows as Redis would hold them: as text, without nulls, by their id."""
    with closing(database.connect()) as connection, connection.cursor() as cursor:
        cursor.execute(query)
        names = [column[0] for column in cursor.description]
        return by_id(dict(zip(names, row, strict=True)) for row in cursor.fetchall())


def by_id(rows):
    texts = ({name: str(v) for name, v in row.items() if v is not None} for row in rows)
    return {row["id"]: row for row in texts}


def replayed(entries):
    rows = {}
    for entry in entries:
        row = {name: value for name, value in entry.items() if not name.startswith("_")}
        if entry["_op"] == "truncate":
            rows.clear()
        elif entry["_op"] == "delete":
            rows.pop(row["id"], None)
        elif entry["_op"] != "before":
            rows[row["id"]] = (rows.get(row["id"], {}) if entry["_unchanged"] else {}) | row
    return by_id(rows.values())


@dataclass
class Mirrors:
    source: object
    copy: object
    redis: object

    def job(self, *steps, **settings):
        uses = "mysql_cdc" if self.source.scheme == "mysql" else "postgres_cdc"
        outputs = [
            ("sql", {"url": self.copy.url}),
            ("redis", {"url": self.redis.url}),
            ("jsonl", {"path": "log/"}),
        ]
        source = uses, {"url": self.source.url, "tables": "*"}
        return write_job(source, outputs, steps, **settings)

    def log(self, table="t"):
        return read_jsonl(Path("log", table))

    def held(self, table="t"):
        hashes = (row for key, row in self.redis.contents().items() if key.startswith(f"{table}:"))
        copied = table_rows(self.copy, f"SELECT * FROM {table}")
        return [copied, by_id(hashes), replayed(self.log(table))]

    def wanted(self, query="SELECT * FROM t"):
        return [table_rows(self.source, query)] * 3

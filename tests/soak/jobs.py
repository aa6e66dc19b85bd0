"""The job files of a scenario."""

import json

from soak.model import FILTERED

_FILTERS = ("consent == `1`", "`1` == consent")
MIRROR = "mirror"


class Jobs:
    """A folder of jobs. A change source has one, which keeps every output equal to the source.

    A cursor can delete only in SQL. So its other outputs belong to a second job, and hold history.
    """

    def __init__(self, folder, source, outputs, *, by_cursor):
        self.folder, self.outputs = folder, outputs
        self.histories = [o for o in outputs if by_cursor and o.part["uses"] != "sql"]
        self.has_slot = source.scheme == "postgresql" and not by_cursor
        self._source, self._by_cursor, self._edits = source, by_cursor, 0
        self._write()

    def edit(self):
        """Respell the filter, so that there is a new step to deploy that keeps the same rows."""
        self._edits += 1
        self._write()

    def _write(self):
        mirrors = [output for output in self.outputs if output not in self.histories]
        self.folder.mkdir(exist_ok=True)
        for name, outputs in {MIRROR: mirrors, "history": self.histories}.items():
            job = {
                "source": self._source_part(name),
                "on_error": "reject",
                "transform": [
                    {"uses": "hash", "with": {"fields": ["email", "secret_*"]}},
                    {
                        "uses": "filter",
                        "with": {"expression": _FILTERS[self._edits % 2]},
                        "tables": FILTERED,
                    },
                    {"uses": "cast", "with": {"field": "quantity", "to": "integer"}},
                ],
                "output": [output.part for output in outputs],
            }
            if outputs:
                (self.folder / f"{name}.yaml").write_text(json.dumps(job, indent=2))

    def _source_part(self, job):
        options = {"url": self._source.url, "tables": "*"}
        if self._by_cursor:
            cursor = {"cursor": "version"} | ({"deletes": "reconcile"} if job == MIRROR else {})
            return {"uses": "sql", "with": options | {"incremental": cursor}}
        is_postgres = self._source.scheme == "postgresql"
        return {"uses": "postgres_cdc" if is_postgres else "mysql_cdc", "with": options}

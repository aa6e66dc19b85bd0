"""Which job takes which table."""

import re
from collections.abc import Sequence
from typing import Final, Literal

import attrs

from rowmill import JobError, Schema, component, option
from rowmill.host import Route
from rowmill_rdi.config import SourceConfig

_PATTERN: Final = "regex:"


@component
class Selection:
    """A job's `source`."""

    table: tuple[str, ...] = option('The table, or "*" for each that has no job of its own.')
    db: tuple[str, ...] | None = option("The database.", default=None)
    schema: tuple[str, ...] | None = option("The schema.", default=None)
    server_name: tuple[str, ...] | None = option("The source's name.", default=None)
    case_insensitive: bool = option("Whether those names ignore letter case.", default=True)
    row_format: Literal["partial", "data_only", "full"] = option(
        "Whether expressions see the row, or the whole change.", default="partial"
    )

    def __attrs_post_init__(self) -> None:
        if not self.table:
            raise JobError("'table' is empty; name a table")
        for names in (self.table, self.db, self.schema, self.server_name):
            try:
                for name in names or ():
                    self._fits((name,), "")
            except re.error as error:
                raise JobError(f"a name's regular expression is wrong: {error}") from None

    @property
    def is_default(self) -> bool:
        return self.table == ("*",)

    def _fits(self, wanted: Sequence[str] | None, *names: str | None) -> bool:
        flags = re.IGNORECASE if self.case_insensitive else re.NOFLAG
        patterns = [
            each.removeprefix(_PATTERN) if each.startswith(_PATTERN) else re.escape(each)
            for each in wanted or ()
        ]
        return not patterns or any(
            re.fullmatch(pattern, name or "", flags) for pattern in patterns for name in names
        )

    def takes_source(self, source: SourceConfig) -> bool:
        return self._fits(self.server_name, *source.server_names)

    def takes(self, schema: Schema, source: SourceConfig) -> bool:
        database = schema.database if source.has_schemas else schema.namespace
        return (
            (self.is_default or self._fits(self.table, bare_name(schema)))
            and self._fits(self.db, database)
            and self._fits(self.schema, schema.namespace)
        )


def bare_name(schema: Schema) -> str:
    return schema.table.removeprefix(f"{schema.namespace}.")


@attrs.frozen
class Router:
    """Assigns one source's tables to the jobs, which are given by name."""

    source: SourceConfig
    selections: dict[str, Selection]

    def jobs_for(self, schema: Schema) -> list[str]:
        """Name the table's own jobs or, if it has none, the "*" jobs that take it."""
        takers = [name for name, each in self.selections.items() if each.takes(schema, self.source)]
        return [name for name in takers if not self.selections[name].is_default] or takers

    def route(self, name: str) -> Route:
        """Return a job's route. Any other name gets the tables that no job takes."""
        selection = self.selections.get(name)
        asked = selection or Selection(table=("*",))
        names = {"db": asked.db, "schema": asked.schema, "table": asked.table}
        return Route(
            name=name,
            takes=_Takes(self, [name] if selection else []),
            selection={
                key: ", ".join(given)
                for key, given in {"server": asked.server_name, **names}.items()
                if given
            },
            optional=asked.is_default,
        )


@attrs.frozen
class _Takes:
    router: Router
    names: list[str]

    def __call__(self, schema: Schema) -> bool:
        jobs_for = self.router.jobs_for(schema)
        return self.names[0] in jobs_for if self.names else not jobs_for

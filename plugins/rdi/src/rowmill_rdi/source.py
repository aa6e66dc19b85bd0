"""An RDI folder's source: snapshots at first, and the database's log once it has been followed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import attrs

from rowmill import Context, JobError, Kind, Reader, RunError, Source
from rowmill.host import Builder, JobOutput
from rowmill_rdi.config import SourceConfig
from rowmill_redis import has_checkpoint


class FolderSource(Source):
    def __init__(
        self, config: SourceConfig, builder: Builder, outputs: Sequence[JobOutput]
    ) -> None:
        self._config, self._builder, self._outputs = config, builder, outputs
        self._snapshots = self._build("sql")

    def _build(self, uses: str) -> Source:
        given = {"uses": uses, "with": self._config.options}
        source: Source = self._builder.component(Kind.SOURCE, given)
        return source

    def open(self, context: Context) -> Reader:
        if not (context.is_followed or self._has_checkpoint(context)):
            return self._snapshots.open(context)
        if "queries" in self._config.options:
            raise JobError("'snapshot_sql' cannot be followed; use a job's 'filter' instead")
        if self._config.is_snapshot_only:
            raise JobError("'snapshot.mode: initial_only' rules out following the log; remove it")
        return self._build("postgres_cdc" if self._config.has_schemas else "mysql_cdc").open(
            context
        )

    def _has_checkpoint(self, context: Context) -> bool:
        """Say whether Redis has a checkpoint. If so, the folder has been followed before."""
        with suppress(RunError):  # the output will say what is wrong with its server
            for output in self._outputs:
                assert output.route
                own = attrs.evolve(context, selection=output.route.name)
                write: Any = output.component
                if has_checkpoint(attrs.evolve(write, retry_seconds=0), own):
                    return True
        return False

"""Iterating dlt's resources. No pipeline runs, so no raw row is written to a load package."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import dlt
from dlt.common.configuration.container import Container
from dlt.common.configuration.exceptions import ConfigFieldMissingException
from dlt.common.pipeline import StateInjectableContext
from dlt.extract import DltResource, DltSource
from dlt.extract.exceptions import ResourceExtractionError

from rowmill import Batch, Context, JobError, Reader, Schema, did_you_mean
from rowmill.host import FunctionSource
from rowmill_dlt import errors
from rowmill_dlt.internals import primary_key
from rowmill_python import load_function


class DltReader(Reader):
    def __init__(
        self,
        given: Any,
        arguments: Mapping[str, Any] | None,
        select: Sequence[str],
        context: Context,
    ) -> None:
        with _unwrapped():
            source = _source(given, arguments, select, context)
        self._readers: dict[str, Reader] = {}
        for name, resource in source.selected_resources.items():
            table = name if callable(resource.table_name) else resource.table_name
            if table in self._readers:
                raise JobError(f"two resources fill the table {table!r}; 'select' one of them")
            if resource.incremental and resource.incremental.incremental:
                context.note(f"{name} is read from its initial value; dlt's state is not kept")
            rows = partial(_rows, source, name)
            self._readers[table] = FunctionSource(rows, table, primary_key(resource)).open(context)
        self.schemas = [reader.schemas[0] for reader in self._readers.values()]

    def read(self, partition: Schema) -> Iterator[Batch]:
        return self._readers[partition.table].read(partition)


def _source(
    given: Any, arguments: Mapping[str, Any] | None, select: Sequence[str], context: Context
) -> DltSource:
    if isinstance(given, str):
        given = load_function(given, context.directory)
    if callable(given) and (arguments or not isinstance(given, DltResource | DltSource)):
        given = given(**arguments or {})
    if isinstance(given, DltResource):
        given = DltSource(dlt.Schema("rowmill"), given.section or "rowmill", [given])
    if not isinstance(given, DltSource):
        raise JobError("'resource' is not a dlt resource or source; use the 'python' source for it")
    for name in select:
        if name not in given.resources:
            raise JobError(f"there is no resource {name!r}{did_you_mean(name, given.resources)}")
    return given.with_resources(*select) if select else given


def _rows(source: DltSource, name: str) -> Iterator[Any]:
    source = source.with_resources(name)
    # An exhausted source gives no rows, which would empty the output.
    if source.exhausted:
        raise JobError(f"the generator of {name!r} was read already; pass its function instead")
    with _unwrapped():
        # Otherwise the state of an active dlt pipeline would filter out rows that it has loaded.
        with Container().injectable_context(StateInjectableContext(state={})):
            rows = iter(source)
        yield from rows


@contextmanager
def _unwrapped() -> Iterator[None]:
    """Raise the user's own error, whose type and stack say more than dlt's wrapper."""
    try:
        yield
    except (ResourceExtractionError, ConfigFieldMissingException) as error:
        cause: BaseException = error
        while isinstance(cause, ResourceExtractionError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, ConfigFieldMissingException):
            raise errors.missing_setting(cause, "'arguments'") from None
        raise cause from None

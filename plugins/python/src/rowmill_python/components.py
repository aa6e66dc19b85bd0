"""The `python` source and step."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

import rowmill
from rowmill import Context, JobError, component, option
from rowmill_python.loading import file_digest, load_function

Role = Literal["map", "filter", "yield_map"]


@component
class PythonSource(rowmill.Source):
    """Read the rows that your own function returns or yields: dicts, lists of dicts, or frames."""

    function: str = option("The function, as file.py:function or module:function.")
    arguments: dict[str, Any] | None = option(
        "Keyword arguments for it.", default=None, secret=True
    )
    table: str | None = option("The table's name, if not the function's.", default=None)
    primary_key: tuple[str, ...] = option("The fields that identify a row.", default=())

    runs_user_code = True

    def open(self, context: Context) -> rowmill.Reader:
        function = load_function(self.function, context.directory)
        name, key = self.function.rpartition(":")[2], self.primary_key
        if isinstance(function, rowmill.Resource):
            name, key = function.name, key or function.primary_key
        bound = partial(function, **self.arguments or {})
        return rowmill.host.FunctionSource(bound, self.table or name, key).open(context)


@component
class PythonStep(rowmill.Transform):
    """Call your own function on each row. Name it as file.py:function or module:function."""

    map: str | None = option("A function that returns the changed row.", default=None)
    filter: str | None = option("A function that is true for the rows to keep.", default=None)
    yield_map: str | None = option("A function that yields any number of rows.", default=None)

    runs_user_code = True

    def __attrs_post_init__(self) -> None:
        if len(self._given()) != 1:
            raise JobError("give one of 'map', 'filter' and 'yield_map'; use a step for each")

    def _given(self) -> list[tuple[Role, str]]:
        roles: dict[Role, str | None] = {
            "map": self.map,
            "filter": self.filter,
            "yield_map": self.yield_map,
        }
        return [(role, reference) for role, reference in roles.items() if reference]

    def _function(self, directory: Path) -> Callable[..., Any]:
        """The function, loaded once, so that a follower runs an edited file only after `deploy`."""
        if "_loaded" not in vars(self):
            reference = self._given()[0][1]
            function = load_function(reference, directory)
            edition = file_digest(reference, directory)
            if vars(self).setdefault("_edition", edition) != edition:
                raise JobError(
                    f"the file of {reference} differs from the run's; copy it to every worker"
                )
            vars(self)["_loaded"] = function
        return cast(Callable[..., Any], vars(self)["_loaded"])

    def __getstate__(self) -> dict[str, Any]:
        """A worker runs the file itself, since the function's globals need not pickle."""
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def depends_on(self, directory: Path) -> object:
        return [self._function(directory)]

    def bind(self, schema: rowmill.Schema, context: Context) -> rowmill.Step:
        [(role, _)] = self._given()
        return rowmill.host.FunctionStep(role, self._function(context.directory)).bind(
            schema, context
        )

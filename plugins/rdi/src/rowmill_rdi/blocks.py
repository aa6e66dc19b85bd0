"""Building a component from one `{uses, with}` block of an RDI job."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Final

import attrs

from rowmill import JobError, Language, Transform, did_you_mean
from rowmill.host import Builder, Problems
from rowmill_fields import AddField, Filter, Map, RemoveField, RenameField
from rowmill_jmespath import JmesPath
from rowmill_keys import ExpressionKey
from rowmill_rdi.config import Config, as_mapping, unsupported
from rowmill_rdi.output import DefaultKey, Write, WriteAfter
from rowmill_rdi.sqlite.language import Sqlite
from rowmill_rdi.steps import MapKeepingKey, RemoveFromChange
from rowmill_redis import RedisLookup

_LANGUAGES: Final[dict[str, Language]] = {
    "jmespath": JmesPath(
        unknown_fields="null", concat="python", fractions="float", decimals="text"
    ),
    "sql": Sqlite(absent_is_null=True),
    "sqlite": Sqlite(absent_is_null=True),
}
_TUNING: Final = ("cache", "lookup_cache", "batch")
_WRITE_OPTIONS: Final = (
    *("connection", "data_type", "key", "args", "mapping"),
    *("on_update", "on_duplicate", "expire", "nest"),
)
_LOOKUP_OPTIONS: Final = ("connection", "cmd", "args", "language", "field", "when", *_TUNING)


def entries_of(options: Mapping[str, Any]) -> list[Any]:
    """Return the entries under `fields`, or the options as the only one."""
    listed = options.get("fields") or options
    return listed if isinstance(listed, list) else [listed]


def literal(base: Builder) -> Builder:
    """Return a builder with the same secrets that expands no variables."""
    return Builder(base.registry, base.directory, {}, secrets=base.secrets, expands=False)


@attrs.define(slots=False)
class Blocks:
    """Builds one job's blocks: its outputs first, since they decide what `map` must keep."""

    config: Config
    _expanding: Builder
    is_full: bool = attrs.field(kw_only=True)
    job_key: Any = attrs.field(kw_only=True)
    """Older jobs give the key at the top."""
    _has_default_key: bool = attrs.field(default=False, init=False)

    @cached_property
    def _builder(self) -> Builder:
        return literal(self._expanding)  # an expression may well hold `${`

    def options(self, block: Any) -> Mapping[str, Any]:
        if not isinstance(block, Mapping) or not isinstance(block.get("uses"), str):
            raise JobError("expected a mapping with 'uses' and 'with'")
        problems = Problems()
        problems.unknown_keys(block, ("uses", "with"))
        problems.raise_any()
        return as_mapping(block.get("with"))

    def step(self, uses: str, given: Mapping[str, Any]) -> Transform:
        kinds: dict[str, type[Transform]] = {
            "add_field": AddField,
            "rename_field": RenameField,
            "remove_field": RemoveFromChange if self.is_full else RemoveField,
            "filter": Filter,
            "map": MapKeepingKey if self._has_default_key and not self.is_full else Map,
            "redis.lookup": RedisLookup,
        }
        problems = Problems()
        with problems.at("with"):
            has_expressions = uses not in ("rename_field", "remove_field")
            options = _with_language(given) if has_expressions else dict(given)
            if uses == "add_field" and isinstance(options.get("fields"), list):
                inherited = given.get("language", "jmespath")
                options["fields"] = [_with_language(each, inherited) for each in options["fields"]]
            if uses == "redis.lookup":
                _refuse_unknown(given, _LOOKUP_OPTIONS)
                options |= self._connection(options.pop("connection", "target"))
                if options.get("when"):
                    options["when"] = _with_language(options["when"])
            transform: Transform = self._builder.convert(options, kinds[uses])
        problems.raise_any()
        return transform

    def with_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return an output's options with what the job and `config.yaml` add to them."""
        processors, nests = self.config.processors, bool(given.get("nest"))
        options = {
            "connection": "target",
            "data_type": "json" if nests else processors.target_data_type,
            **({"key": self.job_key} if self.job_key and not nests else {}),
            **{name: value for name, value in given.items() if value is not None},
        }
        if options["data_type"] == "json":
            options.setdefault("on_update", "merge" if nests else processors.json_update_strategy)
        return options

    def output(self, uses: str, given: Mapping[str, Any]) -> Write:
        if uses != "redis.write":
            raise JobError(unsupported(uses, "an RDI folder writes only with redis.write"))
        problems = Problems()
        with problems.at("with"):
            options = self.with_defaults(given)
            if options["data_type"] == "lua" or "options" in options:
                raise JobError(unsupported("options" if "options" in options else "data_type: lua"))
            _refuse_unknown(options, _WRITE_OPTIONS)
            merges = options["data_type"] == "json" and options["on_update"] == "merge"
            if (
                merges
                and "nest" not in options
                and not self.config.processors.use_native_json_merge
            ):
                raise JobError(unsupported("use_native_json_merge: false", "a null is not stored"))
            options |= self._connection(options.pop("connection"))
            if isinstance(options.get("expire"), Mapping):
                options["expire"] = _with_language(options["expire"])
            if "nest" in options:
                options["nest"] = _nest(options)
            self._has_default_key |= not options.keys() & {"key", "nest"}
            key, options["key"] = options.get("key"), DefaultKey()
            with problems.at("with", "key", prefix="option 'key': "):
                if key is not None:
                    options["key"] = self._builder.convert(_with_language(key), ExpressionKey)
            write: Write = self._builder.convert(options, WriteAfter if self.is_full else Write)
        problems.raise_any()
        return write

    def _connection(self, name: Any) -> dict[str, Any]:
        targets = self.config.targets
        if not isinstance(name, str) or name not in targets:
            hint = did_you_mean(str(name), targets) or f" (it has: {', '.join(targets) or 'none'})"
            raise JobError(f"config.yaml has no target {name!r}{hint}")
        target = targets[name]
        return target.options if target else {"url": "redis://"}


def _refuse_unknown(given: Mapping[str, Any], known: tuple[str, ...]) -> None:
    problems = Problems()
    problems.unknown_keys(given, known, "option")
    problems.raise_any()


def _with_language(given: Any, default: Any = "jmespath") -> dict[str, Any]:
    """Set an expression's language to RDI's dialect, and drop the options that only tune RDI."""
    options = {name: value for name, value in as_mapping(given).items() if name not in _TUNING}
    if (name := str(options.get("language", default))) not in _LANGUAGES:
        raise JobError(f"'language' must be jmespath or sql{did_you_mean(name, _LANGUAGES)}")
    return options | {"language": _LANGUAGES[name]}


def _nest(options: Mapping[str, Any]) -> dict[str, Any]:
    if "key" in options:
        raise JobError("'nest' writes under the parent's key; leave out 'key'")
    nest = dict(as_mapping(options["nest"]))
    parent = as_mapping(nest.get("parent"))
    # A key holds only the table's name, so the parent's database and schema do not matter.
    nest["parent"] = {n: v for n, v in parent.items() if n not in ("schema", "db", "server_name")}
    return nest

"""What `config.yaml` says: sources, targets and the processor's defaults."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, Literal

import attrs

from rowmill import Guard, JobError, component, option
from rowmill.host import Builder, Problems, options_of
from rowmill_rdi.connections import SOURCE_TLS, Database, Target
from rowmill_rdi.encodings import Encodings

DataType = Literal["hash", "json", "set", "sorted_set", "stream", "string"]

_KEYS: Final = ("sources", "targets", "connections", "processors", "applier", "metadata")
_SOURCE_KEYS: Final = (
    *("type", "connection", "schemas", "databases", "tables"),
    *("active", "logging", "advanced", "name"),
)
_ENCODINGS: Final = {
    "decimal.handling.mode": "decimals",
    "binary.handling.mode": "binary",
    "time.precision.mode": "times",
}
# Only these properties are ignored. Any other might mask, omit or re-encode data.
_TUNING: Final = re.compile(
    r"(max|poll|heartbeat|slot|publication|offset|errors|retriable|connect|binlog|status|query"
    r"|incremental|schema\.history|database\.history|database\.server|signal|notification)\..*"
    r"|snapshot\.(max\.threads|fetch\.size|delay\.ms|lock.*|isolation\.mode)|streaming\.delay\.ms"
    r"|plugin\.name|tombstones\.on\.delete|include\.schema\.changes|lob\.enabled|topic\.prefix"
    r"|record\.processing\..*|database\.(allowPublicKeyRetrieval|tcpKeepAlive)"
)
_FULL_SNAPSHOTS: Final = ("initial", "always", "when_needed", "initial_only")


@component
class Processors:
    """The settings that change a result. All others tune RDI's own processes."""

    target_data_type: DataType = option("The type of a key.", default="hash")
    json_update_strategy: Literal["replace", "merge"] = option("For JSON.", default="replace")
    use_native_json_merge: bool = option("Whether a merged null removes its field.", default=True)
    error_handling: Literal["dlq", "ignore"] = option("Whether rejects are saved.", default="dlq")
    wait_enabled: bool = option("Whether each write waits for a replica.", default=False)


@component
class TableSettings:
    columns: tuple[str, ...] | None = option("The only columns to copy.", default=None)
    keys: tuple[str, ...] | None = option("The columns that identify a row.", default=None)
    snapshot_sql: str | None = option("A SELECT that gives its rows.", default=None)


@attrs.frozen(kw_only=True)
class SourceConfig:
    name: str
    server_names: tuple[str, ...]
    """What a job's `server_name` may call it."""
    options: Mapping[str, Any] = attrs.field(repr=False)
    """The options of the `sql` source."""
    has_schemas: bool
    is_snapshot_only: bool
    tables: Mapping[str, TableSettings]
    encodings: Encodings


@attrs.define
class Config:
    sources: list[SourceConfig] = attrs.field(factory=list)
    targets: dict[str, Target | None] = attrs.field(factory=dict)
    """The targets by name. None stands for one whose problem has been reported."""
    processors: Processors = attrs.field(factory=Processors)
    guards: Mapping[str, Guard] = attrs.field(factory=dict)


def as_mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise JobError("expected a mapping")
    return value or {}


def read_config(given: Mapping[str, Any], builder: Builder, problems: Problems) -> Config:
    config = Config()
    with problems.at():
        # RDI copies new columns, so a folder that was written for it expects that.
        config.guards = builder.guards(
            {"new_fields": "allow", **given}, (*_KEYS, "secret-providers")
        )
    if given.get("secret-providers"):
        problems.add(("secret-providers",), unsupported("secret-providers", "export each secret"))
    section = "applier" if "applier" in given else "processors"
    with problems.at(section):
        settings = as_mapping(given.get(section))
        known = {name: settings[name] for name in options_of(Processors) if name in settings}
        config.processors = builder.convert(known, Processors)
        if config.processors.wait_enabled:
            problems.add((section, "wait_enabled"), unsupported("wait_enabled"))
    for section in ("connections", "targets"):
        for name, entry in _entries(given, section, problems):
            config.targets[name] = None
            inner = ("connection",) if section == "targets" else ()
            with problems.at(section, name, *inner, prefix=f"target {name}: "):
                connection = as_mapping(entry).get("connection") if inner else entry
                config.targets[name] = Target.read(as_mapping(connection), builder)
    active = 0
    for name, entry in _entries(given, "sources", problems):
        with problems.at("sources", name, prefix=f"source {name}: "):
            if builder.convert(as_mapping(entry).get("active", True), bool):
                active += 1
                config.sources.append(_source(name, as_mapping(entry), builder))
    if not active:
        problems.add(("sources",), "there is no active source; describe one under 'sources'")
    return config


def unsupported(name: str, remedy: str = "remove it") -> str:
    return f"{name!r} is not supported; {remedy}"


def _entries(given: Mapping[str, Any], key: str, problems: Problems) -> Iterator[tuple[str, Any]]:
    entries: Mapping[str, Any] = {}
    with problems.at(key, prefix=f"{key!r}: "):
        entries = as_mapping(given.get(key))
    yield from entries.items()


def _source(name: str, given: Mapping[str, Any], builder: Builder) -> SourceConfig:
    problems = Problems()
    problems.unknown_keys(given, _SOURCE_KEYS)
    if given.get("type", "cdc") != "cdc":
        problems.add(("type",), unsupported(f"type: {given['type']}", "only 'cdc' is"))
    with problems.at("connection"):
        database = Database.read(as_mapping(given.get("connection")), builder)
    with problems.at("advanced", "source"):
        properties = as_mapping(as_mapping(given.get("advanced")).get("source"))
        encodings = _encodings(properties, builder)
    lists: dict[str, tuple[str, ...]] = {}
    for key in ("schemas", "databases"):
        with problems.at(key, prefix=f"{key!r}: "):
            lists[key] = builder.convert(given.get(key) or (), tuple[str, ...])
    with problems.at("tables"):
        tables = _tables(given.get("tables"), builder)
    problems.raise_any()

    namespaces = list(lists["schemas"] or ([] if database.has_schemas else lists["databases"]))
    if database.has_schemas and len({*lists["databases"], database.database} - {None}) > 1:
        raise JobError("PostgreSQL has one database for each source; add a source for the other")
    tls = {SOURCE_TLS[p]: builder.convert(v, str) for p, v in properties.items() if p in SOURCE_TLS}
    url = database.url(next(iter(lists["databases"]), None), tls)
    options: dict[str, Any] = {"url": url, "tables": list(tables) or ["*"]}
    if queries := {name: each.snapshot_sql for name, each in tables.items() if each.snapshot_sql}:
        options["queries"] = queries
    if len(namespaces) == 1:
        options["schema"] = namespaces[0]
    elif namespaces and not tables:
        options["tables"] = [f"{namespace}.*" for namespace in namespaces]
    prefix = properties.get("topic.prefix", properties.get("database.server.name", "rdi"))
    return SourceConfig(
        name=name,
        server_names=(name, str(prefix)),
        options=options,
        has_schemas=database.has_schemas,
        is_snapshot_only=properties.get("snapshot.mode") == "initial_only",
        tables=tables,
        encodings=encodings,
    )


def _encodings(properties: Mapping[str, Any], builder: Builder) -> Encodings:
    problems, modes = Problems(), {}
    for name, value in properties.items():
        if mode := _ENCODINGS.get(name):
            with problems.at(name, prefix=f"{name!r}: "):
                modes[mode] = builder.convert(value, options_of(Encodings)[mode].type)
        elif name == "snapshot.mode" and value not in _FULL_SNAPSHOTS:
            problems.add((name,), unsupported(f"{name}: {value}", "every table is read in full"))
        elif not (name == "snapshot.mode" or name in SOURCE_TLS or _TUNING.fullmatch(name)):
            problems.add((name,), unsupported(name, "remove it, and do its work in a job's steps"))
    problems.raise_any()
    return Encodings(**modes)


def _tables(given: Any, builder: Builder) -> dict[str, TableSettings]:
    if isinstance(given, list):
        return dict.fromkeys(builder.convert(given, tuple[str, ...]), TableSettings())
    problems, tables = Problems(), {}
    for name, entry in as_mapping(given).items():
        with problems.at(name, prefix=f"table {name}: "):
            tables[name] = builder.convert(dict(as_mapping(entry)), TableSettings)
    problems.raise_any()
    return tables

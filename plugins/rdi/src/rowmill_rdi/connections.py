"""RDI's connection settings as the URLs of the `sql` source and the `redis` destination."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final, Literal, Self
from urllib.parse import quote, urlencode

from rowmill import JobError, component, option
from rowmill.host import Builder, Problems

SOURCE_TLS: Final = {
    **{f"database.{name}": name for name in ("sslmode", "sslrootcert", "sslcert", "sslkey")},
    "database.ssl.mode": "ssl_mode",
}
"""Debezium's TLS properties, and their names in a database URL."""
_PORTS: Final = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306, "redis": 6379}


@component
class _Server:
    host: str = option("The server's name or address.")
    port: int | None = option("The server's port.", default=None)
    user: str | int | None = option("The user.", default=None)
    password: str | int | None = option("The user's password.", default=None, secret=True)

    def _authority(self, kind: str) -> str:
        host = f"[{self.host.strip('[]')}]" if ":" in self.host else quote(self.host, safe="${}")
        user, password = (
            quote("" if part is None else str(part), safe="${}")
            for part in (self.user, self.password)
        )
        login = f"{user}:{password}@" if password else f"{user}@" if user else ""
        return f"{login}{host}:{self.port or _PORTS[kind]}"

    def __attrs_post_init__(self) -> None:
        if not self.host:
            raise JobError("'host' is empty; fill it in")


@component
class Database(_Server):
    type: Literal["postgresql", "mysql", "mariadb"] = option("The kind of database.")
    database: str | None = option("The database.", default=None)

    @classmethod
    def read(cls, given: Mapping[str, Any], builder: Builder) -> Self:
        if (kind := given.get("type")) in (
            "oracle",
            "sqlserver",
            "mongodb",
            "spanner",
            "snowflake",
        ):
            raise JobError(f"{kind!r} is not supported; only postgresql, mysql and mariadb are")
        database: Self = builder.convert(dict(given), cls)
        return database

    @property
    def has_schemas(self) -> bool:
        return self.type == "postgresql"

    def url(self, first_database: str | None, parameters: Mapping[str, str]) -> str:
        name = quote(self.database or first_database or "", safe="${}")
        query = f"?{urlencode(parameters, quote_via=quote)}" if parameters else ""
        return f"{self.type}://{self._authority(self.type)}/{name}{query}"


@component
class Target(_Server):
    type: Literal["redis"] = option("The kind of target.", default="redis")
    cacert: Path | None = option("The certificate of the server's authority.", default=None)
    cert: Path | None = option("The client's certificate.", default=None)
    key: Path | None = option("The client's private key.", default=None)
    key_password: str | None = option("The private key's password.", default=None, secret=True)

    @classmethod
    def read(cls, given: Mapping[str, Any], builder: Builder) -> Self:
        if (kind := given.get("type", "redis")) != "redis":
            raise JobError(f"a target of type {kind!r} means write-behind, which is not supported")
        problems, used = Problems(), dict(given)
        for name, value in given.items():
            with problems.at(name):
                expanded = str(builder.convert(value, Any))
                if not expanded:  # a secret set to nothing stands for a setting that is not used
                    del used[name]
                elif name in ("cacert", "cert", "key") and "-----BEGIN" in expanded:
                    raise JobError(f"{name!r} must be the path of a file, not its contents")
        problems.raise_any()
        target: Self = builder.convert(used, cls)
        return target

    @property
    def options(self) -> dict[str, Any]:
        """The options with which `redis` and `redis.lookup` reach it."""
        scheme = "rediss" if self.cacert or self.cert else "redis"
        return {
            "url": f"{scheme}://{self._authority('redis')}",
            "cacert": self.cacert,
            "cert": self.cert,
            "cert_key": self.key,
            "cert_key_password": self.key_password,
        }

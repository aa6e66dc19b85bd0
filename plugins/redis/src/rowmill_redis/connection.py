"""One connection to one node. redis-py opens it; hiredis reads replies in bulk."""

import re
from collections.abc import Callable
from typing import Any, Final, NamedTuple, cast
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from rowmill import JobError, RunError
from rowmill_redis.options import Server

Argument = bytes | str | int
Command = tuple[Argument, ...]
"""A Redis command's name and arguments."""

LOST: Final = (OSError, redis.ConnectionError, redis.TimeoutError)
GATEWAY: Final = "no error code"
"""The code given to an error reply that has none, as is common from proxies."""
_INCOMPLETE: Final = object()
_OF_ROW: Final = re.compile(
    "not a valid float|invalid expire time|exceeds maximum allowed size|nesting exceeds|"
    "recursion limit|must be created at the root|wrong static path|wrong type of path|"
    r"FieldPath .* does not exist| at line \d+ (and )?column \d+"
)

pack = cast(Callable[[Command], bytes], hiredis.pack_command)


class ErrorReply(NamedTuple):
    """An error reply. Its text may quote a key or a value, so only `code` is ever shown."""

    text: str

    @property
    def code(self) -> str:
        if "WRONGTYPE" in self.text[:40] or "wrong Redis type" in self.text[:40]:
            return "WRONGTYPE"  # JSON modules and scripts put words before it
        if "unknown command" in self.text[:24]:
            return "UNKNOWN"
        found = re.match(r"(?:EXECABORT [a-zA-Z ]+ because of: )?([A-Z]+)\b", self.text)
        return found[1] if found else GATEWAY

    @property
    def concerns_row(self) -> bool:
        """Whether one row caused it. Busy servers also say ERR, so only known texts count."""
        code = self.code
        return code == "WRONGTYPE" or (code in ("ERR", GATEWAY) and bool(_OF_ROW.search(self.text)))

    @property
    def denies_key(self) -> bool:
        """Whether the user's ACL lacks the key, rather than the command."""
        return self.code == "NOPERM" and "key" in self.text.partition("'")[0]

    @property
    def concerns_command(self) -> bool:
        """Whether it is about the command itself, as is a proxy's "unsupported command"."""
        return "command" in self.text

    @property
    def is_missing_key(self) -> bool:
        return "no such key" in self.text


class Address(NamedTuple):
    host: str
    port: int | None
    """None for a Unix socket, whose path is `host`."""

    def __str__(self) -> str:
        return self.host if self.port is None else f"{self.host}:{self.port}"


def settings_of(server: Server) -> tuple[Address, dict[str, Any]]:
    """Return where the server is, and the driver's other arguments."""
    try:
        settings: dict[str, Any] = dict(parse_url(server.url))  # type: ignore[no-untyped-call]
        if "path" not in settings:  # the driver would take any other path for database 0
            int(urlsplit(server.url).path.strip("/") or 0)
    except ValueError:
        raise JobError(
            "'url' must look like redis://user:password@host:6379/0, or start with rediss:// "
            "for TLS; percent-encode a password's special characters"
        ) from None
    tls = {
        "ssl_ca_certs": server.cacert,
        "ssl_certfile": server.cert,
        "ssl_keyfile": server.cert_key,
        "ssl_password": server.cert_key_password,
    }
    if settings.get("connection_class") is redis.SSLConnection:
        settings.setdefault("ssl_check_hostname", True)
    elif any(tls.values()):
        raise JobError("certificates are given, but 'url' asks for no TLS; start it with rediss://")
    for path in (server.cacert, server.cert, server.cert_key):
        if path and not path.is_file():
            raise JobError(f"there is no file {path}; correct the path of the certificate or key")
    given = {"username": server.user, "password": server.password, **tls}
    settings = {name: str(value) for name, value in given.items() if value} | settings
    settings |= {"protocol": 2, "retry": Retry(NoBackoff(), 0)}
    settings.setdefault("socket_timeout", server.timeout_seconds)
    settings.setdefault("socket_connect_timeout", server.timeout_seconds)
    if "path" in settings:
        return Address(settings.pop("path"), None), settings
    return Address(settings.pop("host", "localhost"), settings.pop("port", 6379)), settings


class Connection:
    """Raises one of `LOST` when the node cannot be reached, and is then of no further use."""

    def __init__(self, address: Address, settings: dict[str, Any]) -> None:
        place = {"path": address.host} if address.port is None else address._asdict()
        arguments: dict[str, Any] = settings | place
        try:
            self._driver = arguments.pop("connection_class", redis.Connection)(**arguments)
        except TypeError:
            raise JobError("'url' has a parameter that the Redis driver does not know") from None
        try:
            self._driver.connect()
        except redis.AuthenticationError:
            raise wrong_login(address) from None
        except (redis.ResponseError, redis.InvalidResponse) as error:
            raise RunError(f"Redis at {address} refused the connection: {error}") from None
        # redis-py's own reader takes ten times as long for each reply.
        self._socket = self._driver._sock
        self._refusals = refusals = list[ErrorReply]()

        def refusal(text: str) -> Any:
            refusals.append(ErrorReply(text))
            return refusals[-1]

        self._reader = hiredis.Reader(replyError=refusal, notEnoughData=_INCOMPLETE)

    def send(self, commands: bytes) -> None:
        self._refusals.clear()
        self._socket.sendall(commands)

    @property
    def was_refused(self) -> bool:
        """Whether any reply since `send`, at any depth, was an error."""
        return bool(self._refusals)

    def receive(self, replies: list[Any], count: int) -> None:
        """Append replies until the list has `count`. If this raises, those received stay in it."""
        while len(replies) < count:
            if not (data := self._socket.recv(2**18)):
                raise ConnectionResetError("the server closed the connection")
            self._reader.feed(data)
            replies.extend(iter(self._reader.gets, _INCOMPLETE))

    def ask(self, *commands: Command) -> list[Any]:
        replies: list[Any] = []
        self.send(b"".join(map(pack, commands)))
        self.receive(replies, len(commands))
        return replies

    def close(self) -> None:
        self._driver.disconnect()


def wrong_login(address: Address) -> RunError:
    return RunError(f"Redis at {address} refused the login; check the user and the password")

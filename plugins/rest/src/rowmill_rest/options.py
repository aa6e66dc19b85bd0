"""The options of the `rest` source."""

import re
from collections.abc import Mapping
from typing import Any, Final, Literal

from attrs.validators import ge, gt

from rowmill import JobError, component, option

_HEADER_NAME: Final = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL: Final = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_PAGING_OPTIONS: Final = {
    "link": (),
    "next_url": ("path",),
    "cursor": ("path", "param"),
    "offset": ("param", "start"),
    "page": ("param", "start", "total_pages"),
    "none": (),
}


@component
class Auth:
    """Credentials. They are sent only to the origin of `url`."""

    token: str | None = option("A bearer token.", default=None, secret=True)
    username: str | None = option("For basic authentication.", default=None, secret=True)
    password: str | None = option("For basic authentication.", default=None, secret=True)
    token_url: str | None = option(
        "Where OAuth2 client credentials are exchanged for a token.", default=None, secret="url"
    )
    client_id: str | None = option("The OAuth2 client.", default=None)
    client_secret: str | None = option("The OAuth2 client's secret.", default=None, secret=True)
    client_in: Literal["header", "body"] = option(
        "Where the token request carries the client and its secret.", default="header"
    )
    scope: str | None = option("OAuth2 scopes, separated by spaces.", default=None)
    audience: str | None = option("The OAuth2 audience, if the server wants one.", default=None)
    params: Mapping[str, str] | None = option(
        "Secret query parameters, such as an API key.", default=None, secret=True
    )

    def __attrs_post_init__(self) -> None:
        client = (self.token_url, self.client_id, self.client_secret)
        if any(client) and not all(client):
            raise JobError("OAuth2 needs all of 'token_url', 'client_id' and 'client_secret'")
        if self.password is not None and self.username is None:
            raise JobError("'password' needs a 'username'")
        if sum(each is not None for each in (self.token, self.username, self.token_url)) > 1:
            raise JobError("give only one of 'token', 'username' and 'token_url'")
        if self.token is not None and not re.fullmatch(r"[ -~]+", self.token.strip()):
            raise JobError("'token' must be one line of ASCII text, and not empty")


@component
class Paging:
    """How one page leads to the next."""

    by: Literal["link", "next_url", "cursor", "offset", "page", "none"] = option(
        "The Link header, a URL or a cursor in the response, or a number that counts up."
    )
    path: str | None = option("Where the response has the next URL or cursor.", default=None)
    param: str | None = option(
        "The query parameter for the cursor, offset or page. Default: as `by`.", default=None
    )
    start: int | None = option("The first offset or page. Default: 0 and 1.", default=None)
    more: str | None = option("Where the response says whether pages follow.", default=None)
    total: str | None = option("Where the response has the number of records.", default=None)
    total_pages: str | None = option("Where the response has the number of pages.", default=None)

    def __attrs_post_init__(self) -> None:
        own = _PAGING_OPTIONS[self.by]
        if "path" in own and not self.path:
            raise JobError(
                f"paging by {self.by} needs 'path', which says where the response has it"
            )
        for name in ("path", "param", "start", "total_pages"):
            if getattr(self, name) is not None and name not in own:
                raise JobError(f"paging by {self.by} takes no {name!r}; leave it out")


@component
class Incremental:
    """Read only the records that are new or changed."""

    cursor: str = option("The path of a record's ISO time or number, which each change raises.")
    param: str = option("The query parameter that asks for the records after such a value.")
    start: str | int | None = option("The parameter's value in the first run.", default=None)
    lookback_seconds: int = option(
        "How far before the newest time a record may still appear.", default=3600, validator=ge(1)
    )
    lookback_values: int = option("The same for a number.", default=10_000, validator=ge(1))


@component
class RestOptions:
    """Where the API is, and how to read it."""

    url: str = option("The address of the first page.", secret="url")
    records: str | None = option(
        "The path of the list of records, such as data.items. Default: the whole response.",
        default=None,
    )
    table: str | None = option(
        "The table's name. Default: the end of the URL's path.", default=None
    )
    key: tuple[str, ...] = option("The fields that identify a record.", default=())
    params: Mapping[str, Any] | None = option("Query parameters.", default=None)
    headers: Mapping[str, str] | None = option(
        "Request headers, such as an API key.", default=None, secret=True
    )
    auth: Auth | None = option("A token, a password or an OAuth2 client.", default=None)
    paging: Paging | None = option("How pages follow. Default: the Link header.", default=None)
    incremental: Incremental | None = option("Read only what is new.", default=None)
    timeout_seconds: float = option(
        "How long the server may be silent.", default=30, validator=gt(0)
    )
    retries: int = option("How often a failed request is repeated.", default=5, validator=ge(0))
    max_wait_seconds: float = option(
        "The longest wait before a repeat. A longer Retry-After stops the run.",
        default=300,
        validator=ge(0),
    )
    max_response_megabytes: int = option(
        "The largest response, once decompressed.", default=128, validator=gt(0)
    )

    def __attrs_post_init__(self) -> None:
        for name, value in (self.headers or {}).items():
            if not _HEADER_NAME.fullmatch(str(name)):
                raise JobError("a header's name may hold only ASCII letters, digits and dashes")
            if _CONTROL.search(value.strip()):
                raise JobError(f"the header {name!r} holds a line break or a control character")
        for name, value in (self.params or {}).items():
            items = value if isinstance(value, list | tuple) else [value]
            if any(isinstance(item, Mapping | list | tuple) for item in items):
                raise JobError(f"the parameter {name!r} must be a plain value or a list of them")

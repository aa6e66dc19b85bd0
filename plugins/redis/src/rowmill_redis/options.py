"""Options that the destination and the lookup share, and the destination's option groups."""

import re
from functools import cached_property
from pathlib import Path
from typing import Literal

import attrs

from rowmill import Expression, JobError, Language, component, option


@attrs.define
class RetryState:
    """What a run remembers from one attempt to the next."""

    nodes: set[tuple[str, int | None]] = attrs.field(factory=set)
    """The cluster's known nodes, in case the one in the URL is down."""
    lost_loads: int = 0
    """How many loads in a row lost keys on a server that did not restart."""


@component
class Server:
    """How to reach a Redis server or cluster."""

    url: str = option(
        "The server, or any node of a cluster: redis://user:password@host:6379/0. "
        "For TLS, rediss://.",
        secret="url",
    )
    user: str | None = option("The ACL user, if the URL has none.", default=None)
    password: str | None = option("The password, if the URL has none.", default=None, secret=True)
    cacert: Path | None = option("A certificate authority to trust, for TLS.", default=None)
    cert: Path | None = option("The client's certificate, for TLS.", default=None)
    cert_key: Path | None = option("That certificate's private key.", default=None)
    cert_key_password: str | None = option("The key's password.", default=None, secret=True)
    timeout_seconds: float = option(
        "How long a silent server is waited for.", default=30, validator=attrs.validators.gt(0)
    )
    retry_seconds: float = option(
        "How long a lost server is tried again.", default=60, validator=attrs.validators.ge(0)
    )

    @cached_property
    def retry_state(self) -> RetryState:
        return RetryState()


@component
class Computed:
    """An expression and its language."""

    expression: str = option("The expression.")
    language: Language = option("Its language.", default="jmespath")

    def __attrs_post_init__(self) -> None:
        self.compiled()

    def compiled(self) -> Expression:
        return self.language.compile(self.expression)


@component
class Arguments:
    """The fields that strings, sets and sorted sets are made from."""

    value: str | None = option("The field that a string holds.", default=None)
    member: str | None = option("The field that is added to a set.", default=None)
    score: str | None = option("The field that orders a sorted set.", default=None)


@component
class Parent:
    """The table whose documents hold the rows."""

    table: str = option("Its name, spelt as in its keys.")


@component
class Nest:
    """Where a child row goes in its parent's JSON document."""

    parent: Parent = option("The parent, as {table: name}.")
    parent_key: str = option("The parent's key field.")
    child_key: str | None = option("The field that refers to it. Default: the same.", default=None)
    nesting_key: str = option("The field whose value names the row among its siblings.")
    path: str = option("The parent's member that holds the rows, as $.name.")
    structure: Literal["map"] = option("How the rows are held.", default="map")

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"""(\$\.)?[^.$*\[\]"'\\\x00-\x1f]+""", self.path):
            raise JobError("'path' must name one member of the parent, such as $.lines")

    @property
    def member(self) -> str:
        return self.path.removeprefix("$.")

    @property
    def foreign_key(self) -> str:
        return self.child_key or self.parent_key

"""Keeping passwords and keys out of messages."""

import re
from collections.abc import Mapping
from typing import Any, Final
from urllib.parse import unquote

import attrs

HIDDEN: Final = "***"

_USER_INFO: Final = re.compile(r"^[^:/]*(?::[^:/]*)?://[^:/@]*(?:@[^:/@]*)?:(.*)@", re.DOTALL)
_PARAMETER: Final = re.compile(
    r"(?:password|passwd|pwd|secret|token|sig|signature|api_?key)\s*=\s*('[^']*'|[^&;\s]+)",
    re.IGNORECASE,
)
_DISTINCTIVE_LENGTH: Final = 8


def url_credentials(url: str) -> list[str]:
    """Return the passwords and tokens in a URL or connection string."""
    found = [*_USER_INFO.findall(url), *(text.strip("'") for text in _PARAMETER.findall(url))]
    return [text for text in found if text]


def without_credentials(url: str) -> str:
    return _PARAMETER.sub("", re.sub(r"://.*@", "://", url, flags=re.DOTALL))


class Secrets:
    """The secret values of a job. Every message passes through `scrub`."""

    def __init__(self) -> None:
        self._values: set[str] = set()

    def add(self, value: object) -> None:
        if isinstance(value, str) and value.strip():
            self._values |= {value, repr(value)[1:-1]}
        elif isinstance(value, Mapping | list | tuple):
            for item in value.values() if isinstance(value, Mapping) else value:
                self.add(item)

    def add_url(self, url: str) -> None:
        for credential in url_credentials(url):
            # An unescaped @ or / makes a driver quote the rest of a password as the host.
            fragments = [
                fragment for fragment in re.split(r"[@/:?#]", credential) if len(fragment) > 2
            ]
            self.add([credential, unquote(credential), *fragments])

    def add_option(self, secret: object, value: object) -> None:
        """Record an option's value if it is declared `secret`."""
        if secret == "url":
            self.add_url(str(value))
        elif secret:
            self.add(value)

    def add_options(self, component: Any) -> None:
        """Record the secret options of a component, and of the components nested in it."""
        for field in attrs.fields(type(component)) if attrs.has(type(component)) else ():
            value, secret = getattr(component, field.name, None), field.metadata.get("secret")
            self.add_option(secret, value)
            if not secret and "help" in field.metadata:
                self.add_options(value)

    def scrub(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            if len(value) >= _DISTINCTIVE_LENGTH:
                text = text.replace(value, HIDDEN)
            else:
                text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", HIDDEN, text)
        return text

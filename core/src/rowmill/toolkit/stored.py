"""Reading state that an earlier run stored, which may be damaged or from a newer release."""

from typing import Any, Final, TypeVar

import msgspec

from rowmill.errors import RowmillError, RunError

RESET_ADVICE: Final = "run 'rowmill reset' to load everything again"
"""How an error message ends when the job can go on only by starting over."""

_State = TypeVar("_State")


class _Versioned(msgspec.Struct):
    version: int


def read_versioned(
    stored: Any,
    kind: type[_State],
    newest: int,
    *,
    name: str = "its checkpoint",
    remedy: str = RESET_ADVICE,
    error: type[RowmillError] = RunError,
) -> _State:
    """Convert JSON text, or plain JSON values, that have a `version` to a msgspec type.

    A version above `newest` raises `error`, and so does anything that does not fit the type. The
    message calls the state `name`, and ends in `remedy` if it is damaged.
    """
    try:
        text = stored if isinstance(stored, str | bytes) else msgspec.json.encode(stored)
        if msgspec.json.decode(text, type=_Versioned).version > newest:
            raise error(f"{name} was written by a newer rowmill; upgrade this one")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise error(f"{name} is damaged; {remedy}") from None

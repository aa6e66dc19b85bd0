"""Join rows to a reference list by the most similar text."""

from typing import Any, TypeVar, cast

import rowmill

_Frame = TypeVar("_Frame")


@rowmill.hookimpl
def rowmill_transforms() -> dict[str, str]:
    return {"fuzzy_match": "rowmill_fuzzy.fuzzy_match:FuzzyMatch"}


def match(frame: _Frame, field: str, reference: Any, **options: Any) -> _Frame:
    """Return a copy of a pandas or Polars frame, with each row's best match in new columns.

    `reference` is a frame, a series or a list of names. The options are those of `fuzzy_match`:

        match(orders, "fruit_user_input", prices, match_on="fruit_name", bring=["cost"])
    """
    from rowmill_fuzzy.frames import match_frame

    return cast(_Frame, match_frame(frame, field, reference, options))

"""The hook that this plugin adds."""

from collections.abc import Mapping

import rowmill


@rowmill.hookspec
def rowmill_mask_methods() -> Mapping[str, type | str]:
    """Return methods for `mask` by name: each a subclass of `Method`, or its "module:Class"."""
    raise NotImplementedError

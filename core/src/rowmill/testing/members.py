"""Finds members that a plugin sets on the wrong class, such as `resumes` on its `Source`."""

import inspect
from collections.abc import Iterator

from rowmill.job.option_types import options_of
from rowmill.testing.trial import require


def require_in_place(component: object, kind: type, opened: object, opened_kind: type) -> None:
    """Check a component and what it opens, such as a `Source` and its `Reader`, both ways."""
    problems = [
        *_ignored(component, kind, opened, opened_kind),
        *_ignored(opened, opened_kind, component, kind),
    ]
    require(not problems, "; ".join(problems))


def _ignored(holder: object, kind: type, owner: object, owner_kind: type) -> Iterator[str]:
    """Describe each member of the owner's contract that the holder sets and the owner lacks."""
    if isinstance(holder, owner_kind):
        return
    # A shape such as ValueTransform has members of its own under a Step's names.
    core = [base for base in type(holder).__mro__ if base.__module__.startswith("rowmill.")]
    members = {n: v for base in reversed(owner_kind.__mro__) for n, v in vars(base).items()}
    for name, default in members.items():
        if name.startswith("_") or not hasattr(holder, name) or any(name in vars(c) for c in core):
            continue
        is_default = inspect.getattr_static(owner, name) is default
        if (
            is_default
            and _is_meant(holder, name, default)
            and getattr(holder, name) != getattr(owner, name)
        ):
            yield (
                f"`{name}` is set on the {kind.__name__}, where it is ignored; "
                f"move it to the {owner_kind.__name__}"
            )


def _is_meant(holder: object, name: str, default: object) -> bool:
    """Tell a contract's member from a helper method or an option that has its name by chance."""
    member = getattr(holder, name)
    if inspect.isfunction(default):
        wanted = list(inspect.signature(default).parameters)[1:]
        return inspect.ismethod(member) and list(inspect.signature(member).parameters) == wanted
    return isinstance(default, bool) or name not in options_of(type(holder))

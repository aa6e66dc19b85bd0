"""Declaring a component's options. Validation, flags, help and redaction all come from here."""

from typing import Any, Literal, TypeVar, dataclass_transform

import attrs

_Class = TypeVar("_Class", bound=type)


def option(
    help: str,
    *,
    default: Any = attrs.NOTHING,
    secret: bool | Literal["url"] = False,
    env: str | None = None,
    validator: Any = None,
) -> Any:
    """Declare one option.

    `secret=True` hides the whole value, and `secret="url"` the credentials in it. `env` names
    a variable that supplies the value when the job does not. An option whose type is a kind of
    component, such as `Language`, takes a name or `{uses, with}`, and its default may be a name.
    """
    metadata = {"help": help, "secret": secret, "env": env}
    return attrs.field(default=default, repr=not secret, validator=validator, metadata=metadata)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(option,))
def component(cls: _Class) -> _Class:
    """Make a class a component: a frozen attrs class whose fields are its options."""
    return attrs.frozen(kw_only=True, slots=False)(cls)

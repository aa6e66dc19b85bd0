"""A job for any source and destination, with each option explained."""

import textwrap
from collections.abc import Iterator

from rowmill import Kind, Registry
from rowmill.host import describe_option, options_of

_STEPS = """\
# 'rowmill plugins' lists the steps, and 'rowmill plugins NAME' explains one.
# transform:
#   - uses: hash
#     with: {fields: [email]}
#   - uses: drop
#     with: {fields: [phone]}"""


def job(registry: Registry, source: str, destination: str) -> str:
    lines = [
        "source:",
        f"  uses: {source}",
        "  with:",
        *_options(registry.find(Kind.SOURCE, source), "SOURCE", " " * 4),
        _STEPS,
        "output:",
        f"  - uses: {destination}",
        "    with:",
        *_options(registry.find(Kind.DESTINATION, destination), "OUTPUT", " " * 6),
    ]
    return "\n".join(lines) + "\n"


def _options(component: type, role: str, indent: str) -> Iterator[str]:
    for name, option in options_of(component).items():
        comment = f"{indent}# "
        yield textwrap.fill(
            describe_option(option), 100, initial_indent=comment, subsequent_indent=comment
        )
        # A variable holds only text, so it cannot supply an option that takes a mapping.
        is_variable = option.secret and option.type == option.type | str
        value = f' "${{{role}_{name.upper()}}}"' if is_variable else ""
        yield f"{indent if option.required else comment}{name}:{value}"

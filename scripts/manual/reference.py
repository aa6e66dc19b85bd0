"""The reference pages' Markdown, from the installed components and commands."""

import inspect
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import PurePath
from typing import Literal, get_args, get_origin

import attrs
import click

import rowmill
from manual import api, examples
from manual.markdown import prose, table
from rowmill.cli import command_line
from rowmill.job.builder import KINDS
from rowmill.job.option_types import alternatives, describe_type

PAGES = {kind: f"{kind.replace(' ', '-')}s" for kind in rowmill.Kind}


def page(name, registry):
    """Return what follows the introduction in docs/reference/NAME.md."""
    if name == "commands":
        blocks = _commands()
    elif name in api.pages():
        blocks = api.pages()[name]()
    else:
        blocks = _components({page: kind for kind, page in PAGES.items()}[name], registry)
    return "\n\n".join(blocks)


def option_groups(component):
    """Return the component, as "", and each group of options in it, by its path."""
    groups = {"": component}
    waiting = [("", component)]
    while waiting:
        path, owner = waiting.pop(0)
        for name, option in rowmill.host.options_of(owner).items():
            for group in _groups_in(option.type):
                if group not in groups.values():  # a group may hold itself
                    inner = f"{path}.{name}".lstrip(".")
                    inner += f" ({group.__name__})" if inner in groups else ""
                    groups[inner] = group
                    waiting.append((inner, group))
    return groups


def commands():
    """Return the core's and the plugins' commands by name, with the program's context."""
    program = command_line()
    context = click.Context(program, info_name="rowmill")
    found = {name: program.get_command(context, name) for name in program.list_commands(context)}
    return {name: command for name, command in found.items() if not command.hidden}, context


def _groups_in(kind) -> Iterator[type]:
    if isinstance(kind, type) and attrs.has(kind) and kind not in KINDS:
        yield kind
    for argument in get_args(kind):
        yield from _groups_in(argument)


def _components(kind, registry):
    seen = {}
    for name, (offer, *_) in registry.offers(kind).items():
        yield f"## {name}"
        if (first := seen.setdefault(offer.component, name)) != name:
            yield f"Another name for [`{first}`](#{_anchor(first)})."
            continue
        yield prose(inspect.getdoc(offer.component))
        yield f"Package: `{offer.plugin.split()[0]}`."
        groups = option_groups(offer.component)
        anchors = {group: _anchor(f"{name}-{path}") for path, group in groups.items()}
        for path, group in groups.items():
            if path:
                yield f"### {name}: `{path}` {{#{anchors[group]}}}"
                yield prose(inspect.getdoc(group))
            rows = [
                (f"`{it.name}`", _type(it.type, anchors), _default(it), _meaning(it))
                for it in rowmill.host.options_of(group).values()
            ]
            yield _table(("Option", "Type", "Default", "Meaning"), rows)
        if kind is rowmill.Kind.TRANSFORM:
            yield from _example(name)


def _example(name):
    example = examples.load(name)
    yield f"### Example {{#{_anchor(name)}-example}}"
    if example.note:
        yield example.note
    for file, text in example.files.items():
        yield f'```{PurePath(file).suffix[1:]} title="{file}"\n{text}```'
    yield f"```yaml\n{example.step}```"
    with examples.results(example) as after:
        sides = {"Before": example.rows, "After": after}
    for title, rows in sides.items():
        yield f'```json title="{title}"\n{rowmill.encode_json_lines(rows).decode()}```'


def _type(kind, anchors):
    arms = alternatives(kind)
    if arms != [kind]:
        return " or ".join(_type(arm, anchors) for arm in arms)
    if kind in KINDS:
        return f"[{KINDS[kind]}]({PAGES[KINDS[kind]]}.md)"
    if kind in anchors:
        return f"[options](#{anchors[kind]})"
    if get_origin(kind) is tuple:
        return f"list of {_type(get_args(kind)[0], anchors)}"
    if get_origin(kind) in (dict, Mapping):
        return f"mapping to {_type(get_args(kind)[1], anchors)}"
    described = describe_type(kind)
    is_choice = kind is bool or get_origin(kind) is Literal
    return ", ".join(f"`{it}`" for it in described.split(" | ")) if is_choice else described


def _default(option):
    if option.env:
        return f"`${option.env}`"
    if option.required:
        return "required"
    default = option.default
    if isinstance(default, attrs.Factory):
        default = None if default.takes_self else default.factory()
    return _value(default)


def _value(value):
    if value is None or value in ((), {}, "") or attrs.has(type(value)):
        return ""
    if isinstance(value, Enum) and not isinstance(value, str):  # stands for "not given"
        return ""
    is_text = isinstance(value, str | PurePath)
    return f"`{value if is_text else rowmill.toolkit.encode_json(value).decode()}`"


def _meaning(option):
    secrecy = {True: " Never shown or saved.", "url": " Its password is never shown or saved."}
    return prose(option.help) + secrecy.get(option.secret, "")


def _commands():
    found, parent = commands()
    shared = parent.command.params
    yield _flags(shared, parent)
    for name, command in found.items():
        context = click.Context(command, parent, info_name=name)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        yield f"## {name}"
        yield f"```text\n{usage}\n```"
        for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
            verbatim = paragraph.removeprefix("\b\n")  # click's mark for "do not wrap"
            yield prose(paragraph) if verbatim == paragraph else f"```text\n{verbatim}\n```"
        yield _flags([param for param in command.params if param not in shared], context)


def _flags(params, context):
    rows = [
        (f"`{record[0]}`", *_flag_default_and_help(param))
        for param in params
        if isinstance(param, click.Option) and (record := param.get_help_record(context))
    ]
    return _table(("Option", "Default", "Meaning"), rows)


def _flag_default_and_help(param):
    text, _, stated = (param.help or "").partition("  [default: ")
    default = param.to_info_dict()["default"]
    shown = "" if default is False or callable(default) else _value(default)
    return "required" if param.required else shown or prose(stated[:-1]), prose(text)


def _table(header, rows):
    return table(header, rows) if rows else "It has no options."


def _anchor(text):
    return re.sub(r"[^\w-]", "", text)

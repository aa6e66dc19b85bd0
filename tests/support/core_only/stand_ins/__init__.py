"""A tiny plugin for the core's tests. Its components have the names of the real ones."""

import rowmill


@rowmill.hookimpl
def rowmill_sources():
    return {"jsonl": "stand_ins.sources:ReadLines", "python": "stand_ins.sources:Call"}


@rowmill.hookimpl
def rowmill_transforms():
    return {
        "drop": "stand_ins.transforms:Drop",
        "hash": "stand_ins.transforms:Hash",
        "python": "stand_ins.transforms:Map",
        "to_integer": "stand_ins.transforms:ToInteger",
        "umlaut": "stand_ins.transforms:Umlaut",
    }


@rowmill.hookimpl
def rowmill_destinations():
    return {"jsonl": "stand_ins.destination:WriteLines"}

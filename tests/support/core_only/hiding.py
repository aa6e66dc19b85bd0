"""Hides rowmill's own plugins, whose modules are all named `rowmill_*`."""

import importlib_metadata

_installed = importlib_metadata.entry_points


def entry_points(**selection):
    return [point for point in _installed(**selection) if not point.module.startswith("rowmill_")]

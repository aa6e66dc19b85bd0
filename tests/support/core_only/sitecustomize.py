"""Python imports this at startup, in each process that has this folder on its PYTHONPATH."""

import importlib_metadata
from hiding import entry_points

importlib_metadata.entry_points = entry_points

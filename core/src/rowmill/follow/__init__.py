"""Runs that never end, for `run --follow`. The engine does not import this."""

"""The soak test: random writes, migrations and faults, judged by a fresh load. See docs/soak.md."""


class SoakError(Exception):
    """rowmill broke a promise: an output differs, a value leaked, or the job is stuck."""

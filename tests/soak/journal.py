"""What has happened since the last good comparison."""

import time

_SHOWN_LINES, _SHOWN_WIDTH = 60, 200


class Journal:
    def __init__(self):
        self._setup, self._lines = [], []

    def begin(self):
        """Keep the statements so far apart, as those that made the tables."""
        self._setup, self._lines = self._lines, []

    def add(self, statements):
        self._lines += [f"{statement};" for statement in statements]

    def note(self, text):
        self._lines.append(f"-- {time.strftime('%X')} {text}")

    def clear(self):
        self._lines.clear()

    def report(self, path):
        """Save all of it. Return it too, or, if it is long, only the faults and migrations."""
        path.write_text("\n".join(self._lines) + "\n", encoding="utf-8")
        path.with_name("setup.sql").write_text("\n".join(self._setup) + "\n", encoding="utf-8")
        shown = self._lines
        if len(shown) > _SHOWN_LINES:
            shown = [s for s in shown if s.startswith(("--", "ALTER", "TRUNCATE"))]
        heading = f"Since the last good comparison (all {len(self._lines):,} lines are in {path}):"
        return "\n".join([heading, *(f"  {line[:_SHOWN_WIDTH]}" for line in shown)])

"""The `rowmill` command."""

import os
import subprocess
import time

from soak import SoakError
from support import KEY

PATIENCE_SECONDS = 180
"""Whatever takes longer than this is stuck."""
DONE = (0, 3)


class Program:
    def __init__(self, path, log):
        self.path, self.log = path, log
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ROWMILL_", "PG"))}
        self._settings = {"env": inherited | {"ROWMILL_KEY": KEY}, "stdin": subprocess.DEVNULL}
        log.touch()

    def run(self, *arguments, codes=None):
        """Run a command to its end. With `codes`, any other exit code is a failure."""
        command = f"rowmill {' '.join(map(str, arguments))}"
        try:
            done = subprocess.run(
                [self.path, *arguments],
                capture_output=True,
                encoding="utf-8",
                timeout=PATIENCE_SECONDS,
                **self._settings,
            )
        except subprocess.TimeoutExpired:
            raise SoakError(f"jam: '{command}' did not end") from None
        if codes and done.returncode not in codes:
            raise SoakError(f"jam: '{command}' exited with {done.returncode}:\n{done.stderr}")
        return done

    def start(self, *arguments):
        """Start a command whose output goes to the log, and return it and where that begins."""
        with self.log.open("a") as log:
            print(f"{time.strftime('%X')} $ rowmill", *arguments, file=log, flush=True)
            process = subprocess.Popen(
                [self.path, *arguments], stdout=log, stderr=log, **self._settings
            )
            return process, log.tell()

    def said(self, since=0):
        with self.log.open("rb") as log:
            log.seek(since)
            return log.read().decode(errors="replace")

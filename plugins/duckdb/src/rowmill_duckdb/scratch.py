"""A private temporary folder that does not outlive the process."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

# This helper process removes the folder when its standard input closes. That happens when the run
# ends, even by kill -9.
_SWEEPER: Final = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


@contextmanager
def private_folder() -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="rowmill-query-")
    try:
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SWEEPER, folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
        ) as sweeper:
            try:
                yield Path(folder)
            finally:
                sweeper.kill()
    finally:
        shutil.rmtree(folder, ignore_errors=True)

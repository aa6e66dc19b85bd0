"""A temporary file for output that must wait until the last row has been seen."""

import tempfile
from pathlib import Path
from typing import BinaryIO, cast


def scratch_file(output: BinaryIO) -> BinaryIO:
    """Open a private, unnamed temporary file. If `output` is staged, it is on the same disk."""
    name = getattr(getattr(output, "fileobj", output), "name", None)
    is_staged = isinstance(name, str) and Path(name).parent.name.startswith(".rowmill-")
    folder = Path(str(name)).parent if is_staged else None
    return cast(BinaryIO, tempfile.TemporaryFile(dir=folder))

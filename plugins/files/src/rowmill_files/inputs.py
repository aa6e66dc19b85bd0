"""One input file, and its bytes."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import attrs

from rowmill import RunError
from rowmill_files import paths
from rowmill_files.paths import AnyPath
from rowmill_files.pipes import Pipe
from rowmill_files.store import Status

_GZIP_MAGIC: Final = b"\x1f\x8b"


@attrs.frozen(kw_only=True)
class InputFile:
    """One file to read, or standard input."""

    name: str
    """The file's name in messages."""
    suffix: str = ""
    """Such as ".jsonl": in lower case, and without ".gz"."""
    path: AnyPath | None = None
    folders: tuple[str, ...] = ()
    """The subfolders between the given folder, or a glob's fixed start, and the file."""
    size: int = 0
    modified_ns: int = 0
    etag: str | None = None
    """In an object store, the ETag that identifies this version of the file."""
    slot: str | None = None
    """For a file that a manifest lists: its table and its index in that table.

    A run that replaces the table puts a new file in the same slot.
    """
    pipe: Pipe | None = None
    """Set if the input can be read only once. What `preview` reads is then kept in memory."""
    is_sampled: bool = False
    """For `describe`: whether only its first rows will be read."""
    section: range | None = None
    """For `parse`: the only blocks to read, as `FileSource.sections` has numbered them."""

    @classmethod
    def at(cls, path: AnyPath, folders: Sequence[str] = ()) -> "InputFile":
        paths.refuse_other_compression(path)
        status = path.stat()
        return cls(
            name=paths.display_name(path),
            suffix=paths.format_suffix(path),
            path=path,
            folders=tuple(folders),
            size=status.st_size,
            modified_ns=status.st_mtime_ns,
            etag=status.etag if isinstance(status, Status) else None,
            pipe=Pipe(path) if isinstance(path, Path) and not path.is_file() else None,
        )

    def has_changed(self) -> bool:
        """Say whether a local file differs from when it was found."""
        if not isinstance(self.path, Path):
            return False
        status = self.path.stat()
        return (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns)

    @contextmanager
    def preview(self) -> Iterator[io.BufferedIOBase]:
        """Open the decompressed bytes for `describe`. `parse` still gets them all."""
        opening = self.pipe.open(preview=True) if self.pipe else self.open_raw()
        with opening as raw, decompressed(raw, self.name) as stream:
            yield stream

    @contextmanager
    def open_raw(self) -> Iterator[io.BufferedReader]:
        """Open the bytes as they are stored."""
        if self.pipe or self.path is None:
            with (self.pipe or Pipe(None)).open(preview=False) as stream:
                yield stream
            return
        path = self.path
        opening = path.open("rb") if isinstance(path, Path) else path.reading(self.size, self.etag)
        with opening as stream:
            if self.slot and self.has_changed():
                raise RunError(f"{self.name} was replaced during this run; run again")
            yield stream


@contextmanager
def decompressed(raw: io.BufferedReader, name: str) -> Iterator[io.BufferedIOBase]:
    """Decompress gzip, which is recognised by its first bytes and not by the file's name."""
    if not raw.peek(2).startswith(_GZIP_MAGIC):
        yield raw
        return
    try:
        with gzip.GzipFile(fileobj=raw, mode="rb") as stream:
            yield stream
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise RunError(f"{name}: the gzip data is damaged or cut short; get a whole copy") from None

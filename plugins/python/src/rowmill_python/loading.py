"""Finding the function that `file.py:function` or `module:function` names."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from rowmill import JobError, did_you_mean

_imported: dict[Path, bytes] = {}


def load_function(reference: str, directory: Path) -> Callable[..., Any]:
    """Import `file.py:function` or `module:function` from a job's folder, or raise JobError."""
    where, _, name = reference.rpartition(":")
    if not (where and name):
        raise JobError(f"{reference!r} should be file.py:function or module:function")
    try:
        module = _file(directory / where) if where.endswith(".py") else _module(where, directory)
    except JobError:
        raise
    except (Exception, SystemExit) as error:
        raise JobError(f"cannot import {where}: {_describe(error, where)}") from None
    function = getattr(module, name, None)
    if not callable(function):
        known = [each for each, value in vars(module).items() if callable(value)]
        raise JobError(f"{where} has no function {name!r}{did_you_mean(name, known)}")
    return function  # type: ignore[no-any-return]


def file_digest(reference: str, directory: Path) -> bytes:
    """Return a digest of the file that defines a loaded function."""
    where = reference.rpartition(":")[0]
    if not where.endswith(".py"):
        where = getattr(sys.modules[where], "__file__", None) or ""
    path = directory / where
    return hashlib.sha256(path.read_bytes() if path.is_file() else b"").digest()


def _describe(error: BaseException, where: str) -> str:
    line, frame = None, error.__traceback__
    while frame:
        if Path(frame.tb_frame.f_code.co_filename).name == Path(where).name:
            line = frame.tb_lineno
        frame = frame.tb_next
    return f"{type(error).__name__}: {error}" + (f" (line {line})" if line else "")


def _allow_imports_from(folder: Path) -> None:
    # Last on the path, so that a user's csv.py cannot stand in for the library's.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _module(name: str, directory: Path) -> ModuleType:
    _allow_imports_from(directory)
    module = importlib.import_module(name)
    file = Path(getattr(module, "__file__", None) or "")
    if file.is_file() and _imported.setdefault(file, text := file.read_bytes()) != text:
        # The file was edited. Jobs that are already loaded keep the old module.
        del sys.modules[name], _imported[file]
        return _module(name, directory)
    return module


def _file(path: Path) -> ModuleType:
    """Run each version of a file once, under a name that no other file shares."""
    path = path.resolve()
    if not path.is_file():
        hint = did_you_mean(path.name, (file.name for file in path.parent.glob("*.py")))
        raise JobError(f"there is no file {path}{hint or '; paths are relative to the job file'}")
    name = f"rowmill_job_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]}"
    if name not in sys.modules:
        _allow_imports_from(path.parent)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]

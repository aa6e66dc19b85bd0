"""The core's tests see none of rowmill's plugins, only the stand-ins in support/core_only."""

import importlib_metadata
import pytest

from rowmill.registry import installed_once
from support import ROOT, live
from support.core_only.hiding import entry_points

CORE_ONLY = ROOT / "tests" / "support" / "core_only"


@pytest.fixture(scope="module", autouse=True)
def without_plugins():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importlib_metadata, "entry_points", entry_points)
        patch.syspath_prepend(CORE_ONLY)
        patch.setenv("PYTHONPATH", str(CORE_ONLY))  # Its sitecustomize.py covers subprocesses.
        installed_once.cache_clear()
        patch.setattr(live, "_registry", installed_once)
        yield
    installed_once.cache_clear()

"""These tests need no plugin: none is visible, in this process or in one that it starts."""

import re

from rowmill import Registry
from support import rowmill_cli


def test_this_process_sees_only_the_stand_ins():
    assert Registry.installed().plugins == ["stand-ins 1.0"]


def test_a_subprocess_sees_only_the_stand_ins():
    listed = rowmill_cli("plugins").stdout
    assert set(re.findall(r"\[(\S+) \S+\]$", listed, re.MULTILINE)) == {"stand-ins"}

"""Stored checkpoints hold digests of the real hash step's options, which must not change."""

import json
from pathlib import Path

import pytest

import rowmill
from rowmill.engine.resuming.fingerprint import Fingerprints
from rowmill.engine.resuming.storage import Checkpoint
from support.checkpoints import Log, Store, hashed

PINNED = ("a2db943c0ff4cdf784b9bd8680fbfe5d", "6c9de8a479542c1d", "1785681ac6cbcb1b")
PINNED_TABLES = {
    "t": {
        "fields": [
            [["id"], "integer, key", True, "", "", ""],
            [["email"], "text", True, "4f1bc142b1c9d528", "6c9de8a479542c1d", "0"],
        ],
        "steps": "83ba7d025fde671d",
    }
}


def test_the_stored_format_and_its_digests_are_pinned():
    prints = Fingerprints(job := hashed(Log(0)).job(), "salt")
    assert (prints.key_check(job.steps), prints.secret(job.steps).hex()[:16]) == PINNED[1:]
    store = Store()
    store.text = (
        f'{{"directory":"{Path.cwd()}","key_check":"{PINNED[1]}","matched_rules":[],'
        f'"memos":{{}},"position":2,"protection":"{PINNED[0]}","reads":[],'
        '"salt":"salt","saved_at":"2026-01-01T00:00:00Z",'
        f'"source":"Log","start":"resume","steps":"{PINNED[0]}","version":1}}'
    )
    with pytest.raises(rowmill.JobError, match="protecting steps changed"):
        hashed(Log(3), length=32).run(store)
    hashed(Log(3)).run(store)
    assert store.ids == [2]
    assert json.loads(store.text)["tables"] == PINNED_TABLES
    assert Checkpoint.decode(store.text).encode() == store.text

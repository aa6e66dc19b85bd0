"""What a follower lets go of, as it plans its job again and again."""

import gc
import platform
import subprocess
import sys
import weakref

import pytest

import rowmill
from support.following import eventually, following
from support.rounds import Numbers

pytestmark = pytest.mark.slow

THREADS = """
import mmap, threading
import rowmill

def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE

def work():
    for _ in range(3):
        together.wait()
        block = b"x" * 2**24
        together.wait()
        del block

stop = threading.Event()
stop.set()
rowmill.Follower([]).run(stop)
before, together = resident(), threading.Barrier(6)
threads = [threading.Thread(target=work) for _ in range(6)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print((resident() - before) // 2**20)
"""


def test_closed_plans_are_freed_without_python_s_own_collections():
    readers = []

    def note(event):
        if isinstance(event, rowmill.events.Committed):
            readers.append(weakref.ref(event.reader))

    job = rowmill.read(Numbers(1)).job([rowmill.destination("jsonl", path="out/")])
    gc.disable()
    try:
        with following([job], on_event=note):
            eventually(lambda: len(readers) > 2 and readers[1]() is None)
    finally:
        gc.enable()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it concerns glibc's allocator")
def test_threads_do_not_keep_the_large_blocks_that_they_have_freed():
    kept_megabytes = subprocess.check_output([sys.executable, "-c", THREADS])
    assert int(kept_megabytes) < 16

"""Runs a job in a process that gets SIGKILL at a chosen moment of a chosen phase.

A moment is the start or end of a call that reads or writes. One process does the imports, and
forks for each run.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

PHASES = ("plan", "move", "commit", "finish")
_EFFECTS = {
    *("open", "write", "fsync", "replace", "rename", "link", "unlink", "mkdir", "rmdir", "flock"),
    *("execute", "executemany", "copy_expert", "commit", "sendall", "put", "delete"),
}


@contextmanager
def crasher():
    """Yield `crash(job_file, phase, moment)`, which returns how many moments the phase got to.

    A phase with fewer moments is killed at its end.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", __file__], **pipes) as server:

        def crash(job_file, phase, moment):
            order = [str(job_file), phase, moment, dict(os.environ)]
            print(json.dumps(order), file=server.stdin, flush=True)
            *reached, code = json.loads(server.stdout.readline())
            assert (reached[:1], code) == ([phase], -signal.SIGKILL)
            return reached[1]

        yield crash


def _run_and_die(job_file, wanted, moment, report):
    phase, moments = "plan", 0

    def die():
        sys.setprofile(None)
        os.write(report, json.dumps([phase, moments]).encode().ljust(64))
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(frame, event, function):
        nonlocal moments
        if phase == wanted and event[0] == "c" and getattr(function, "__name__", "") in _EFFECTS:
            moments += 1
            if moments > moment:
                die()

    def entering(name, method):
        def enter(*arguments):
            nonlocal phase
            if phase == wanted:
                die()
            phase = name
            return method(*arguments)

        return enter

    for name in PHASES[1:]:
        setattr(JobRun, name, entering(name, getattr(JobRun, name)))
    jobs = rowmill.load_jobs(Path(job_file), REGISTRY)
    threading.setprofile(watch)
    sys.setprofile(watch)
    run(jobs)
    die()


def _serve():
    for line in sys.stdin:
        job_file, phase, moment, environment = json.loads(line)
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.environ.update(environment)
            _run_and_die(job_file, phase, moment, writing)
        os.close(writing)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with os.fdopen(reading, "rb") as report:
            print(json.dumps([*json.loads(report.read(64) or "[]"), code]), flush=True)


if __name__ == "__main__":
    import importlib

    import rowmill
    from rowmill.engine.running.job_run import JobRun
    from rowmill.host import run

    REGISTRY = rowmill.Registry.installed()
    for kind in rowmill.Kind:
        REGISTRY.offers(kind)
    for module in ("dialects.postgres.session", "incremental.reader", "dialects.mysql.database"):
        importlib.import_module(f"rowmill_sql.{module}")
    importlib.import_module("rowmill_redis.load")
    _serve()

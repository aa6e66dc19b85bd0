"""What a user does to keep the jobs going: start them, and accept new fields. Nothing else."""

import subprocess
import time

from soak import SoakError
from soak.jobs import MIRROR
from soak.program import DONE, PATIENCE_SECONDS

_ADVICE = "check --accept"


class User:
    def __init__(self, program, jobs, model, journal):
        self.program, self.jobs, self.model, self.journal = program, jobs, model, journal
        self.follower = None
        self.acceptances = 0
        self.released = set()
        """The numbers of the hashed columns that were accepted under a name with no rule."""
        self.may_meet_new_fields = False
        """Whether the schema has changed since the last acceptance."""
        self._accepted_during = None

    def start(self):
        if not self.follower:
            arguments = ("run", "--follow", "--poll-seconds", "0.5", self.jobs.folder)
            self.follower, self._since = self.program.start(*arguments)

    def tend(self):
        """If the guard has stopped the follower, accept and start it again."""
        if self.follower and self.follower.poll() is not None:
            self._after_exit()
            self.start()

    def _after_exit(self):
        follower, self.follower = self.follower, None
        if _ADVICE not in self.program.said(self._since):
            raise SoakError(f"jam: the follower exited with {follower.returncode}")
        if follower is not self._accepted_during:
            self._accept()

    def _accept(self):
        if not self.may_meet_new_fields:
            raise SoakError("jam: the guard stops the job, though every field was accepted")
        self.journal.note("check --accept")
        self.released |= self.model.unprotected
        self.program.run("check", "--accept", self.jobs.folder, codes=[0])
        self.may_meet_new_fields, self._accepted_during = False, self.follower
        self.acceptances += 1

    def wait_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise SoakError(f"jam: {what} within {PATIENCE_SECONDS} s")
            time.sleep(0.1)
            self.tend()

    def wait_for_start(self):
        self.wait_until(
            lambda: ": following" in self.program.said(self._since),
            "the follower did not start",
        )

    def kill(self):
        if self.follower:
            self.follower.kill()
            self.follower.wait()
            self.follower = None

    def stop(self):
        if not self.follower:
            return
        self.wait_for_start()
        self.follower.terminate()
        if self._wait_for_exit():
            self._after_exit()
        self.follower = None

    def _wait_for_exit(self):
        try:
            return self.follower.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise SoakError("jam: the follower does not stop") from None

    def catch_up(self):
        """Run the jobs once, with no follower."""
        self._accepting("run", self.jobs.folder, codes=DONE)

    def reset_table(self, table):
        job = self.jobs.folder / f"{MIRROR}.yaml"
        self._accepting("reset", "--dir", job, "--table", table, codes=[0])

    def deploy(self):
        if self.follower:
            self.wait_for_start()
        self.jobs.edit()
        arguments = ("deploy", "--dir", self.jobs.folder)
        done = self.program.run(*arguments)
        # The guard may refuse the deployment, or stop the follower in the midst of it, or both.
        for _ in range(2):
            if not done.returncode:
                break
            if self.follower and _ADVICE in self.program.said(self._since):
                self._wait_for_exit()
                self._after_exit()
            elif _ADVICE in done.stderr:
                self._accept()
            elif self.follower and "stopping" in done.stderr:
                self._wait_for_exit()
                self._after_exit()
            else:
                break
            done = self.program.run(*arguments)
        if done.returncode:
            raise SoakError(f"jam: deploy exited with {done.returncode}:\n{done.stderr}")
        self.start()

    def _accepting(self, *arguments, codes):
        done = self.program.run(*arguments)
        if done.returncode in codes:
            return
        if _ADVICE not in done.stderr:
            raise SoakError(f"jam: {arguments[0]} exited with {done.returncode}:\n{done.stderr}")
        self._accept()
        self.program.run(*arguments, codes=codes)

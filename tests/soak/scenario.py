"""One source under bursts of writes, schema changes and faults, with a comparison after each."""

import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from random import Random

from soak import SoakError, faults, migrations, oracle
from soak.jobs import Jobs
from soak.journal import Journal
from soak.memory import FEWEST_SAMPLES, Memory
from soak.outputs import READ_ERRORS, FolderOutput, RedisOutput, SqlOutput
from soak.program import Program
from soak.servers import database_server, restartable_redis
from soak.source import Source
from soak.user import User
from support import ROWMILL
from support.sql_targets import FileDatabase

SCENARIOS = ("postgres", "mysql", "mariadb", "cursor")
DESTINATIONS = ("duckdb", "postgres", "sqlite", "mariadb")
OUTPUTS = ("redis", "folder", "sql")
_FURTHER_MARKS, _GRACE_SECONDS = 3, 10
_SHOWN_DIFFERENCES, _SHOWN_STDERR = 15, 4000


@dataclass(frozen=True, kw_only=True)
class Settings:
    scenario: str
    seed: int
    bursts: int
    statements: int
    changes: int
    faults: int
    program: str = ROWMILL
    change_kinds: tuple = migrations.KINDS
    fault_kinds: tuple = faults.KINDS
    outputs: tuple = OUTPUTS

    @property
    def server(self):
        by_seed = ("postgres", "mariadb")[self.seed // len(DESTINATIONS) % 2]
        return by_seed if self.scenario == "cursor" else self.scenario

    @property
    def destination(self):
        return DESTINATIONS[(self.seed + SCENARIOS.index(self.scenario)) % len(DESTINATIONS)]

    def __str__(self):
        source = f"cursor on {self.server}" if self.scenario == "cursor" else self.scenario
        return f"{source} to {self.destination}, seed {self.seed}"


@dataclass
class Result:
    changes: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    statements: int = 0
    comparisons: int = 0
    acceptances: int = 0
    seconds: float = 0
    memory: str = ""


@contextmanager
def prepared(settings, folder):
    """Start a scenario's servers, and yield it."""
    with ExitStack() as stack:
        yield _Scenario(settings, folder, stack)


class _Scenario:
    def __init__(self, settings, folder, stack):
        self.settings, self.result = settings, Result()
        self.journal, self.memory = Journal(), Memory()
        self.program = Program(settings.program, folder / "follower.log")
        by_cursor = settings.scenario == "cursor"
        self.source = Source(
            stack.enter_context(database_server(settings.server, is_source=True)),
            self._random("statements"),
            self.journal,
            kinds=settings.change_kinds,
            by_cursor=by_cursor,
        )
        redis, kind = stack.enter_context(restartable_redis()), settings.destination
        if kind in ("sqlite", "duckdb"):
            databases = [FileDatabase(kind, folder / f"{n}.{kind}") for n in ("kept", "fresh")]
        else:
            server = stack.enter_context(database_server(kind, is_source=False))
            databases = [server, server.new_database()]

        def jobs(name, number):
            outputs = {
                "redis": RedisOutput(f"{redis.server.url}/{number}"),
                "folder": FolderOutput(folder / f"{name}-log"),
                "sql": SqlOutput(databases[number]),
            }
            chosen = [outputs[kind] for kind in settings.outputs]
            return Jobs(folder / name, self.source.database, chosen, by_cursor=by_cursor)

        self.jobs, self.fresh_jobs = jobs("kept", 0), jobs("fresh", 1)
        self.user = User(self.program, self.jobs, self.source.model, self.journal)
        stack.callback(self.user.kill)
        self.faults = faults.Faults(
            self.user,
            self.source,
            databases[0],
            redis,
            self._random("faults"),
            settings.fault_kinds,
        )
        self.random = self._random("bursts")

    def _random(self, purpose):
        return Random(f"{self.settings.seed} {self.settings.scenario} {purpose}")

    def run(self):
        """Return the result, or raise a SoakError that says all that is needed to look into it."""
        try:
            return self._run()
        except SoakError as error:
            log = self.program.log
            raise SoakError(
                f"{self.settings}, after {self.result.comparisons} good comparisons: {error}\n\n"
                f"{self.journal.report(log.with_name('statements.sql'))}\n\n"
                f"The end of the follower's stderr ({log}):\n{self.program.said()[-_SHOWN_STDERR:]}"
            ) from None

    def _run(self):
        started, bursts, result = time.monotonic(), self.settings.bursts, self.result
        # In the second half of a long run nothing ends the follower, so that its memory can tell.
        calm_bursts = bursts // 2 if bursts // 2 > FEWEST_SAMPLES else 0
        self.source.create()
        self.user.start()
        self.user.wait_for_start()
        for number in range(bursts):
            is_calm = number >= bursts - calm_bursts
            self.faults.may_end_follower = self.source.migrations.may_need_acceptance = not is_calm
            self._burst(number)
            self._compare()
        self.user.stop()
        for path in [self.program.log, *self.jobs.folder.rglob("*")]:
            if path.is_file():
                oracle.refuse_raw_values(path, path.read_text(errors="replace"), self.user.released)
        result.memory = self.memory.judge(is_required=calm_bursts > 0)
        result.statements, result.acceptances = self.source.statements, self.user.acceptances
        result.seconds = time.monotonic() - started
        return result

    def _burst(self, number):
        def share(total):
            return total * (number + 1) // settings.bursts - total * number // settings.bursts

        settings = self.settings
        events = [self._migrate] * share(settings.changes) + [self._fault] * share(settings.faults)
        self.random.shuffle(events)
        writes = -(-share(settings.statements) // (len(events) + 1))
        self.user.start()
        self.source.write(writes)
        for event in events:
            self.source.write(writes)
            time.sleep(self.random.choice([0, 0, 0.2, 0.5, 1]) * self.random.random())
            self.user.tend()
            event()
        # Sometimes an event comes last, so that no later write can bring it to notice.
        if self.random.random() < 0.7:
            self.source.write(100)

    def _migrate(self):
        if kind := self.source.migrate():
            self.result.changes[kind] += 1
            self.user.may_meet_new_fields = True

    def _fault(self):
        if kind := self.faults.choose():
            self.journal.note(f"fault: {kind}")
            getattr(self.faults, kind)()
            self.result.faults[kind] += 1

    def _compare(self):
        self.source.raise_mark()
        if not self.user.follower:
            self.user.catch_up()
        self.user.tend()
        fresh = oracle.fresh_load(self.program, self.fresh_jobs, self.source.expected_keys())
        for output, expected in zip(self.jobs.outputs, fresh, strict=True):
            judge = self._settled_differences if self.user.follower else self._differences
            if found := judge(output, expected):
                shown = "\n  ".join(found[:_SHOWN_DIFFERENCES])
                raise SoakError(f"{len(found):,} differences in {output.name}:\n  {shown}")
        self.result.comparisons += 1
        self.journal.clear()
        self.user.tend()
        if self.user.follower:
            self.memory.sample(self.user.follower, self.source.statements)

    def _settled_differences(self, output, expected):
        """A follower may read a table again after the mark has passed, so it gets some more."""

        def has_caught_up():
            nonlocal found
            with suppress(*READ_ERRORS):
                if output.mark() == self.source.mark:
                    found = self._differences(output, expected)
                    return True
            return False

        found, marks, deadline = None, 0, None
        while True:
            self.user.wait_until(has_caught_up, f"{output.name} did not catch up")
            deadline = deadline or time.monotonic() + _GRACE_SECONDS
            if not found or (marks >= _FURTHER_MARKS and time.monotonic() > deadline):
                return found
            self.source.raise_mark()
            marks += 1

    def _differences(self, output, expected):
        actual, in_history = output.read(), getattr(output, "raw_columns", ())
        oracle.refuse_raw_values(output.name, repr(actual), self.user.released, in_history)
        return oracle.differences(actual, expected, is_history=output in self.jobs.histories)

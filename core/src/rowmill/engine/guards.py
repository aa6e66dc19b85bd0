"""The installed guards, at work on one plan of a job that protects anything."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from rowmill.components.context import Context
from rowmill.components.guard import Addition, BoundStep, Guard, Objection, Outline, Passage, Watch
from rowmill.components.source import Reader
from rowmill.data.batch import Batch
from rowmill.data.values import Row
from rowmill.engine.diagnostics import Diagnostics
from rowmill.engine.report import Activity
from rowmill.engine.stage import Stage
from rowmill.job.model import Job, JobStep, Part, Route
from rowmill.registry import Kind


class Post(NamedTuple):
    part: Part
    watch: Watch
    context: Context


class Guards:
    def __init__(self, job: Job, reader: Reader, diagnostics: Diagnostics) -> None:
        self._job = job
        self._tables = {schema.table: schema for schema in reader.schemas}
        self._resumes = reader.resumes
        self._diagnostics = diagnostics
        is_wanted = any(step.component.protects for step in job.steps)
        self.posts = list(self._posts()) if is_wanted else []
        self.steps = job.steps
        """The job's steps, and those that guards have added."""
        self._bound: Sequence[Sequence[Stage]] = ()

    def _posts(self) -> Iterator[Post]:
        job = self._job
        with self._diagnostics.at("loading the guards"):  # a broken one must not be passed over
            offered = job.registry.call(Kind.GUARD.hook)
        for name in sorted({name for guards in (*offered, job.guards) for name in guards}):
            part = Part(uses=name, label=f"guard ({name})")
            context = Context(job=job.name, directory=job.directory, resumes=self._resumes)
            with self._diagnostics.at(part.place):
                guard = job.guards.get(name) or job.registry.find(Kind.GUARD, name)()
                watch = guard.watch(context)
            yield Post(part, watch, context)

    def see(self, bound: Sequence[Sequence[Stage]]) -> None:
        """Learn how each of `steps` is bound to its tables."""
        self._bound = bound

    def _outline(self) -> Outline:
        steps: dict[str, list[BoundStep]] = {table: [] for table in self._tables}
        for index, stages in enumerate(self._bound):
            for stage in stages:
                part = stage.part
                bound = BoundStep(index, part.label, part.component, stage.input, stage.step)
                steps[stage.input.table].append(bound)
        return Outline(
            tables=self._tables,
            steps=steps,
            remembers=self._job.remembers,
            has_file=self._job.made_in == "file",
            spell=partial(_spell, self._job.made_in),
        )

    def amend(self, post: Post) -> bool:
        """Let one guard add steps, and say whether it has."""
        with self._diagnostics.at(post.part.place):
            additions = list(post.watch.amend(self._outline()))
        placed = [(each.before, _step(post.part.uses, each)) for each in additions]
        placed += enumerate(self.steps)
        self.steps = tuple(step for _, step in sorted(placed, key=lambda pair: pair[0]))
        return bool(additions)

    @property
    def withheld(self) -> set[str]:
        return {table for post in self.posts for table in post.watch.withheld}

    def start(self, memos: Mapping[str, Any], *, follows: bool = False) -> None:
        for part, watch, _ in self.posts:
            with self._diagnostics.at(part.place):
                watch.start(self._outline(), memos.get(part.uses), follows=follows)

    def for_workers(self) -> dict[str, Guard]:
        guards = {}
        for part, watch, _ in self.posts:
            with self._diagnostics.at(part.place):
                guards[part.uses] = watch.for_workers()
        return guards

    def before_steps(self, batch: Batch) -> None:
        for part, watch, _ in self.posts:
            with self._diagnostics.at(part.place, on_rows=True):
                watch.before_steps(batch)

    def after_steps(
        self, batch: Batch, passages: Sequence[Passage]
    ) -> Iterator[tuple[Part, int, Objection]]:
        for part, watch, _ in self.posts:
            with self._diagnostics.at(part.place, on_rows=True):
                objections = watch.after_steps(batch, passages)
            yield from ((part, index, objections[index]) for index in sorted(objections))

    def known_fields(self, table: str) -> Collection[tuple[str, ...]] | None:
        answers = (post.watch.known_fields(table) for post in self.posts)
        return next((known for known in answers if known is not None), None)

    def may_record(self, table: str, key: Row) -> bool:
        return all(post.watch.may_record(table, key) for post in self.posts)

    def memos(self) -> dict[str, Any]:
        memos = {post.part.uses: post.watch.memo() for post in self.posts}
        return {name: memo for name, memo in memos.items() if memo is not None}

    def commit(self) -> None:
        for part, watch, _ in self.posts:
            with self._diagnostics.at(part.place):
                watch.commit()

    def activities(self) -> list[Activity]:
        return [
            Activity(part.label, dict(context.counts), context.notes)
            for part, _, context in self.posts
            if context.counts or context.notes
        ]


def _step(uses: str, addition: Addition) -> JobStep:
    table = addition.table
    route = Route(
        name=table, takes=lambda schema: schema.table == table, selection={"table": table}
    )
    return JobStep(uses=uses, label=addition.label, component=addition.transform, route=route)


def _spell(made_in: str, name: str, value: str | Sequence[str]) -> str:
    items = [value] if isinstance(value, str) else value
    if made_in == "python":
        return f".guard({name}={json.dumps(value, ensure_ascii=False)})"
    if made_in == "pipe":
        return " ".join(f"--{name.replace('_', '-')} {shlex.quote(item)}" for item in items)
    text = ", ".join(map(_in_yaml, items))
    return f"{name}: {text}" if isinstance(value, str) else f"{name}: [{text}]"


def _in_yaml(text: str) -> str:
    is_plain = re.fullmatch(r"(?i)(?!(true|false|null)$)[^\W\d][\w.]*", text)
    return text if is_plain else json.dumps(text.replace("${", "$${"), ensure_ascii=False)

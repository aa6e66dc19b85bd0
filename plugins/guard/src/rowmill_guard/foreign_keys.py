"""The guard that keeps joins working, by applying a key's protection to its foreign keys."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from rowmill import Context, Guard, JobError, Transform, Watch, component, option
from rowmill.guards import AddedStep, BoundStep, PlanView, lineage
from rowmill_guard.carried import Carried, Removed


@component
class ForeignKeys(Guard):
    """Apply the rule that protects a key to the foreign keys that refer to it."""

    foreign_keys: Literal["follow", "ignore"] = option(
        "Whether a key's protection follows its foreign keys: follow or ignore.", default="follow"
    )

    def watch(self, context: Context) -> Watch:
        return _Watch(self, context)


class _Column(NamedTuple):
    """A field as the source names it."""

    table: str
    name: str

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


class _Rule(NamedTuple):
    bound: BoundStep
    key: _Column
    """The key that the job's step protects."""


class _Watch(Watch):
    def __init__(self, options: ForeignKeys, context: Context) -> None:
        self._options = options
        self._context = context

    def for_workers(self) -> Guard:
        return self._options

    def amend(self, view: PlanView) -> Iterable[AddedStep]:
        if self._options.foreign_keys == "ignore":
            return ()
        self._view = view
        self._links = [
            (_Column(table, ours), _Column(key.table, theirs))
            for table, schema in view.tables.items()
            for key in schema.foreign_keys
            if key.table in view.tables
            for ours, theirs in zip(key.fields, key.references, strict=True)
        ]
        own = {column: dict(self._own_rules(column)) for link in self._links for column in link}
        rules = {column: dict(found) for column, found in own.items()}
        is_growing = True
        while is_growing:  # each pass carries the rules one foreign key further
            is_growing = False
            for child, parent in self._links:
                # Skip a field that has a rule of its own, so that it is never protected twice.
                if own[child].keys() <= rules[parent].keys():
                    for index in rules[parent].keys() - rules[child].keys():
                        if not self._is_listed_to_keep(child, index):
                            rules[child][index], is_growing = rules[parent][index], True
        return [
            addition
            for column, found in rules.items()
            for index in sorted(found.keys() - own[column].keys())
            if (addition := self._added_step(column, found[index]))
        ]

    def _name(self, column: _Column, index: int) -> str | None:
        """Return what a field is called before the job's step of this index, if it is there."""
        return lineage.name_before(self._view.steps[column.table], column.name, index)

    def _own_rules(self, column: _Column) -> Iterator[tuple[int, _Rule]]:
        for bound, covers in lineage.protecting_steps(self._view.steps[column.table], column.name):
            if covers:
                yield bound.index, _Rule(bound, column)
            elif bound.step.writes is None and not bound.step.fieldwise:
                self._context.note(
                    f"{bound.label} does not say which fields it protects, so it is not carried "
                    "along foreign keys"
                )

    def _is_listed_to_keep(self, column: _Column, index: int) -> bool:
        """Say whether the step of this index is a `keep` list, which then governs the field."""
        steps = self._view.steps[column.table]
        return any(b.index == index and lineage.removes_unlisted(b.step) for b in steps)

    def _added_step(self, column: _Column, rule: _Rule) -> AddedStep | None:
        bound = rule.bound
        name, key = self._name(column, bound.index), self._name(rule.key, bound.index)
        if name is None or key is None:
            return None
        transform: Transform = Removed(name)
        if bound.step.follow(key):
            transform = Carried(bound, key, self._composite_fields(column, rule) | {key: name})
        return AddedStep(bound.index, column.table, f"{bound.label}, as on {rule.key}", transform)

    def _composite_fields(self, column: _Column, rule: _Rule) -> dict[str, str]:
        """Find the other parts of a composite key, for a step that reads more than one field."""
        step, index = rule.bound.step, rule.bound.index
        if step.fieldwise:
            return {}
        needed = step.reads
        found = {
            theirs: ours
            for key in self._view.tables[column.table].foreign_keys
            if key.table == rule.key.table and column.name in key.fields
            for field, reference in zip(key.fields, key.references, strict=True)
            if (theirs := self._name(_Column(key.table, reference), index))
            and (ours := self._name(_Column(column.table, field), index))
        }
        if needed is None or not needed - {self._name(rule.key, index)} <= found.keys():
            raise JobError(
                f"{rule.bound.label} needs more than {rule.key} to protect it, so it cannot do the "
                f"same for {column}, which refers to it; protect the key with a step such as hash, "
                f"or give {column} a rule of its own"
            )
        return {theirs: ours for theirs, ours in found.items() if theirs in needed}

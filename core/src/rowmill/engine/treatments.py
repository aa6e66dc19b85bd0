"""How each source field of a table reaches the outputs, and how that differs from last time.

A checkpoint keeps this field by field, so that a rule for a field which no output ever got
changes nothing about the earlier rows.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Final

import attrs
import msgspec

from rowmill.components.transform import Step
from rowmill.data.schema import Schema, Type
from rowmill.data.selector import Selector
from rowmill.engine.chain import Chain
from rowmill.engine.fingerprint import Fingerprints
from rowmill.engine.stage import Stage

FieldPath = tuple[str, ...]
"""Names from the top of a row. A last name of ** stands for whatever is there, at any depth."""
_ANYTHING: Final = "**"
_WHOLE_ROW: Final = (_ANYTHING,)


class Treatment(msgspec.Struct, frozen=True, array_like=True):
    """What becomes of one source field."""

    path: FieldPath
    type: str
    """The source's type. It is empty if the outputs lack the field's present values."""
    is_delivered: bool
    protection: str
    """A digest of what protecting steps do to it, or empty."""
    keys: str
    order: str
    """Where those steps stand among the others."""

    @property
    def name(self) -> str:
        return ".".join(name for name in self.path if name != _ANYTHING)


class TableRecord(msgspec.Struct, frozen=True):
    steps: str
    """A digest of the steps that do not protect. It is empty if a reset has left the table out."""
    fields: tuple[Treatment, ...]


@attrs.frozen
class Comparison:
    """One table as a checkpoint has it, and as the plan would deliver it."""

    old: TableRecord
    now: TableRecord

    def _pairs(self) -> Iterator[tuple[Treatment, Treatment]]:
        now = {each.path: each for each in self.now.fields}
        return ((old, now[old.path]) for old in self.old.fields if old.path in now)

    def reprotected(self) -> list[Treatment]:
        """Return the fields that earlier rows hold in another form, or that lose a drop rule."""
        return [
            now
            for old, now in self._pairs()
            if old.protection != now.protection and (old.is_delivered or not now.protection)
        ]

    def has_other_keys(self) -> bool:
        return any(old.is_delivered and old.keys != now.keys for old, now in self._pairs())

    def has_other_steps(self) -> bool:
        return self.old.steps not in ("", self.now.steps) or any(
            old.is_delivered and old.order != now.order for old, now in self._pairs()
        )

    def lacks_values(self) -> bool:
        """Say whether a column is delivered which the earlier rows lack, or had in another type."""
        had = {each.path: each.type for each in self.old.fields if each.is_delivered}
        columns = (each for each in self.now.fields if each.is_delivered and each.type)
        return any(had.get(each.path) != each.type for each in columns)

    def merged(self, *, is_committed: bool) -> TableRecord:
        """Earlier rows may still hold a field that is gone, so it stays on record."""
        old, replace = {each.path: each for each in self.old.fields}, msgspec.structs.replace
        fields = {p: replace(each, type="") if is_committed else each for p, each in old.items()}
        for each in self.now.fields:
            known = old.get(each.path)
            had = known.type if known and known.is_delivered else ""
            fields[each.path] = each if is_committed else replace(each, type=had)
        return TableRecord(self.now.steps, tuple(fields.values()))


class Recorder:
    """Follows the fields of one table through its steps."""

    def __init__(self, chain: Chain, prints: Fingerprints, *, checks_keys: bool) -> None:
        self._schema, self._stages = chain.input, chain.stages
        # What a guard adds counts only if it protects, as earlier rows would then differ.
        own = [s for s in chain.stages if any(s.part is step for step in prints.job.steps)]
        self._ordinary = [stage for stage in own if not stage.part.component.protects]
        self._protecting = {
            stage: _Protector(stage, prints, checks_keys=checks_keys)
            for stage in chain.stages
            if stage.part.component.protects
        }
        self._prints = prints
        self._steps = prints.digest([prints.step(stage.part) for stage in self._ordinary])

    def record(self, known: Iterable[FieldPath] | None, old: TableRecord | None) -> TableRecord:
        """`known` are the fields of an open schema, if a guard can tell."""
        schema, earlier = self._schema, [each.path for each in old.fields] if old else []
        if schema.open:
            rules = (path for each in self._protecting.values() for path in each.paths)
            paths = (*earlier, _WHOLE_ROW) if known is None else (*earlier, *known, *rules)
            types = dict.fromkeys(paths, "")
        else:  # a column's path changes when it starts or ceases to hold documents
            types = {path: "" for path in earlier if path == _WHOLE_ROW or schema.certain(path[0])}
            types.update(_columns(schema))
        treatments = (self._treatment(path, kind) for path, kind in types.items())
        return TableRecord(
            self._steps, tuple(each for each in treatments if each.is_delivered or each.protection)
        )

    def _treatment(self, path: FieldPath, kind: str) -> Treatment:
        paths, ordinary = {path}, 0
        actions, keys, order = [], [], []
        for stage in self._stages:
            protector = self._protecting.get(stage)
            if protector and (action := protector.action(path, paths)):
                actions.append(action)
                keys.append(protector.key_check)
                order.append(str(ordinary))
            ordinary += stage in self._ordinary
            paths = _followed(stage.step, paths, may_move=not protector)
        protection = self._prints.digest(actions) if actions else ""
        return Treatment(path, kind, bool(paths), protection, " ".join(keys), " ".join(order))


class _Protector:
    def __init__(self, stage: Stage, prints: Fingerprints, *, checks_keys: bool) -> None:
        self._step = stage.step
        self._selector = Selector([rule for rule in stage.step.rules if rule])
        self._digest = prints.step(stage.part, stage.step.rules)
        self.key_check = (checks_keys and prints.key_check([stage.part])) or ""
        self.paths = [
            tuple(_ANYTHING if pieces is None else "*".join(pieces) for pieces in segments)
            for segments in self._selector.segments
        ]
        """Each rule as a path that it matches, which stands for the fields that no guard lists."""

    def action(self, origin: FieldPath, paths: Collection[FieldPath]) -> list[str]:
        """Describe what it does to the fields that hold something of one, or return nothing."""
        step, touched, inner = self._step, set[FieldPath](), set[str]()
        for path in paths:
            names = path[:-1] if path[-1] == _ANYTHING else path
            if not names or step.reaches(names) or (not step.rules and _reads(step, path)):
                touched.add(path)
            if names != path:
                spot = self._selector.root
                for name in names:
                    spot = spot.child(name)
                inner.update(spot.deeper)
        # Once a step has copied a field, a rule for one copy leaves the others raw.
        copies = sorted(map(repr, touched)) if len(paths) > 1 and touched != {origin} else ()
        return [self._digest, *sorted(inner), *copies] if touched or inner else []


def _columns(schema: Schema) -> Iterator[tuple[FieldPath, str]]:
    for field in schema.fields:
        path = (field.name, _ANYTHING) if field.type is Type.JSON else (field.name,)
        yield path, field.source_type or field.type.value


def _reads(step: Step, path: FieldPath) -> bool:
    return not step.fieldwise and (step.reads is None or path[0] in {_ANYTHING, *step.reads})


def _followed(step: Step, paths: Iterable[FieldPath], *, may_move: bool) -> set[FieldPath]:
    """Return the fields after a step that may hold something of these."""
    found: set[FieldPath] = set()
    for path in paths:
        inner: Sequence[str] = path[1:]
        if inner and may_move and step.touches(path[0]):
            inner = _WHOLE_ROW
        found.update([path] if path == _WHOLE_ROW else ((n, *inner) for n in step.follow(path[0])))
        if _reads(step, path):
            made = [()] if step.writes is None else [(name,) for name in step.writes]
            found.update((*start, _ANYTHING) for start in made)
    if step.schema.open:
        return found
    return {path for path in found if path == _WHOLE_ROW or path[0] in step.schema.by_name}

"""The judge: an output must hold what a fresh load gives, and no raw value of a hashed column."""

import shutil

from soak import SoakError
from soak.model import FIXED_COLUMNS, MARKER, RAW_VALUE
from soak.outputs import Contents
from soak.program import DONE

_ABSENT = "<absent>"


def fresh_load(program, jobs, expected_keys):
    """Run the jobs from nothing into their emptied outputs, and return what each holds."""
    shutil.rmtree(jobs.folder / ".rowmill", ignore_errors=True)
    for path in jobs.folder.glob("*.accepted"):
        path.unlink()
    for output in jobs.outputs:
        output.empty()
    program.run("run", jobs.folder, codes=DONE)
    loaded = [output.read() for output in jobs.outputs]
    if jobs.has_slot:
        program.run("reset", "--drop", "--dir", jobs.folder, codes=[0])
    # Otherwise a fault that both loads share would pass.
    for output, tables in zip(jobs.outputs, loaded, strict=True):
        for name, keys in expected_keys.items():
            if wrong := keys ^ set(tables.get(name, Contents()).rows):
                raise SoakError(f"a fresh load of {name} into {output.name} is wrong at {wrong}")
    return loaded


def differences(actual, expected, *, is_history=False):
    """Describe where the tables differ.

    History also keeps deleted rows, and rows in the shape that they had. So there, each expected
    row's newest version must be right in the columns that no migration renames or removes.
    """
    found = []
    for table in sorted((actual.keys() | expected.keys()) - {MARKER}):
        ours, theirs = actual.get(table, Contents()), expected.get(table, Contents())
        if ours.columns != theirs.columns:
            found.append(f"{table}, columns: {_unequal(ours.columns, theirs.columns)}")
        for key in sorted(ours.rows.keys() | theirs.rows.keys(), key=str):
            row, right = ours.rows.get(key), theirs.rows.get(key)
            if row == right or (is_history and right is None):
                continue
            if row is None or right is None:
                found.append(f"{table}, id {key}: {'missing' if row is None else 'should be gone'}")
            elif text := _unequal(row, right, FIXED_COLUMNS if is_history else None):
                found.append(f"{table}, id {key}: {text}")
    return found


def _unequal(ours, theirs, names=None):
    names = names or sorted(ours.keys() | theirs.keys())
    pairs = ((name, ours.get(name, _ABSENT), theirs.get(name, _ABSENT)) for name in names)
    return "; ".join(f"{name} is {a!r:.70}, not {b!r:.70}" for name, a, b in pairs if a != b)


def refuse_raw_values(where, text, released, also=()):
    if leaked := {*map(int, RAW_VALUE.findall(text)), *map(int, also)} - released:
        raise SoakError(f"leak: {where} holds values that begin with 'raw{min(leaked)}.'")

"""The labelled sets of names, and how matches on them are judged."""

import csv
import random
import string
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from support.public_data import find_data

HEADING = f"{'top-1':>9}{'precision':>11}{'recall':>9}{'matchless':>11}"


@dataclass(frozen=True)
class NameSet:
    names: list[str]
    texts: list[str]
    truth: list[str | None]

    def thinned(self):
        """Remove the true names at every third position, so that their texts have no match."""
        gone = set(self.names[::3]) & set(self.truth)
        truth = [None if name in gone else name for name in self.truth]
        return NameSet([name for name in self.names if name not in gone], self.texts, truth)

    def misspelt(self, count=150):
        """Make texts from the names alone, by one or two slips each."""
        chance = random.Random(1)
        truth = chance.sample(self.names, count)
        return NameSet(self.names, [misspell(name, chance) for name in truth], truth)


class Figures(NamedTuple):
    top_1: float
    precision: float
    recall: float
    matchless_accepted: float

    def __str__(self):
        return "{:9.3f}{:11.3f}{:9.3f}{:11.3f}".format(*self)


def misspell(text, chance):
    for _ in range(chance.choice([1, 1, 2])):
        at = chance.choice([at for at, char in enumerate(text) if char.isalpha()] or [0])
        head, char, tail = text[:at], text[at], text[at + 1 :]
        other = chance.choice(string.ascii_lowercase)
        slips = [tail, other + char + tail, other + tail, tail[:1] + char + tail[1:]]
        text = head + chance.choice(slips) or text
    return text


def load():
    """Return the sets of names by their folders, and the set of typos."""
    sets = {}
    for folder in sorted(find_data("fuzzy-join/dev").iterdir()):
        left, right, pairs = (_rows(folder / f"{name}.csv") for name in ("left", "right", "gt"))
        names = {row["id"]: row["title"] for row in left}
        truth = {row["id_r"]: names[row["id_l"]] for row in pairs}
        texts = [row["title"] for row in right]
        sets[folder.name] = NameSet([*names.values()], texts, [truth.get(r["id"]) for r in right])
    typos = sets.pop("Typos")
    return sets, typos


def _rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def judge(names, best, accepted):
    """Judge two functions of a set, which give a name or None for each of its texts."""
    matched = sum(name is not None for name in names.truth)

    def right(found):
        return sum(f == true for f, true in zip(found, names.truth, strict=True) if f)

    found, thinned = accepted(names), names.thinned()
    matchless = [f for f, true in zip(accepted(thinned), thinned.truth, strict=True) if not true]
    return Figures(
        right(best(names)) / matched,
        right(found) / sum(map(bool, found)),
        right(found) / matched,
        fmean(map(bool, matchless)),
    )


def mean(figures):
    return Figures(*map(fmean, zip(*figures, strict=True)))

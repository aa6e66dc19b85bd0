"""Statistics of the words in a reference list, which the default scorer uses as weights."""

from collections.abc import Sequence

import numpy as np


class WordStatistics:
    def __init__(self, names: Sequence[str]) -> None:
        distinct: dict[str, int] = {}
        split = [dict.fromkeys(name.split()) for name in names]
        ids = [distinct.setdefault(word, len(distinct)) for name in split for word in name]
        words, lengths = np.array(ids, np.int64), np.array(list(map(len, split)), np.int64)
        frequency = np.bincount(words, minlength=len(distinct))
        rarity = (np.log((1 + len(names)) / (1 + frequency)) + 1) / (np.log(1 + len(names)) + 1)
        self.rarity: dict[str, float] = dict(zip(distinct, rarity.tolist(), strict=True))
        """Inverse document frequency, scaled to be near 1 for a word that only one name has."""

        # Hash a name as the sum of its words' random codes. A subtraction then removes one word.
        codes = np.random.default_rng(0).integers(2**63, size=len(distinct), dtype=np.uint64)[words]
        owners = np.repeat(np.arange(len(names)), lengths)
        wholes = np.zeros(len(names), np.uint64)
        np.add.at(wholes, owners, codes)
        rests = np.concatenate([wholes[owners] - codes, wholes])
        _, kinds, counts = np.unique(rests, return_inverse=True, return_counts=True)
        separates = (counts[kinds[: len(words)]] > 1) & (lengths[owners] > 1)
        shares = np.bincount(words[separates], minlength=len(distinct)) / (frequency + 1)
        self.separation: dict[str, float] = {
            word: share for word, share in zip(distinct, shares.tolist(), strict=True) if share
        }
        """Of the names with a word, the share that differ from another name by only that word.

        It is high for "north" in a list with pairs such as "north gate" and "south gate".
        """

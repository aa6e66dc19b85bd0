"""Fit the weights of fuzzy_match's default scorer, and judge them on sets that were left out.

Run it as `PYTHONPATH=tests .venv/bin/python scripts/fit_fuzzy_weights.py`.
"""

from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from benchmarks import name_sets
from benchmarks.bench_fuzzy_accuracy import judge_rowmill
from rowmill_fuzzy import similarity
from rowmill_fuzzy.index import SHORTLIST
from rowmill_fuzzy.similarity import EVEN_ODDS, POINTS_PER_LOG_ODDS, Evidence

MISSPELT_WEIGHT = 0.25  # the labelled names have few typos, so some are made up
SHRINKAGE = 1e-4


def examples(names, weight):
    """For each text: its candidates' evidence, which exist, which is true, and its weight."""
    evidence = np.zeros((len(names.texts), SHORTLIST, len(Evidence._fields)))
    exists = np.zeros(evidence.shape[:2], bool)
    is_true = exists.copy()
    for row, pairs in enumerate(similarity.DefaultScorer(names.names).pairs(names.texts)):
        for at, pair in enumerate(pair for pair in pairs if pair.evidence):
            evidence[row, at], exists[row, at] = pair.evidence, True
            is_true[row, at] = names.names[pair.name] == names.truth[row]
    return evidence, exists, is_true, np.full(len(names.texts), weight / len(names.texts))


def examples_of(names):
    misspelt = names.misspelt()
    return [
        *(examples(each, 1) for each in (names, names.thinned())),
        *(examples(each, MISSPELT_WEIGHT) for each in (misspelt, misspelt.thinned())),
    ]


def fit(parts):
    """Fit the odds of each candidate against "none of them", and return whole points."""
    evidence, exists, is_true, weights = map(np.concatenate, zip(*parts, strict=True))
    chosen = np.column_stack([is_true, ~is_true.any(axis=1)])
    weights /= weights.sum()

    def loss(slopes):
        odds = np.column_stack([np.where(exists, evidence @ slopes, -50), np.zeros(len(chosen))])
        total = logsumexp(odds, axis=1)
        errors = (np.exp(odds - total[:, None]) - chosen)[:, :-1] * weights[:, None]
        shrunk = np.r_[0, slopes[1:]]
        return (
            weights @ (total - (odds * chosen).sum(axis=1)) + SHRINKAGE * shrunk @ shrunk,
            np.tensordot(errors, evidence, 2) + 2 * SHRINKAGE * shrunk,
        )

    slopes = minimize(loss, np.zeros(evidence.shape[2]), jac=True, method="L-BFGS-B").x
    points = slopes * POINTS_PER_LOG_ODDS
    points[0] += EVEN_ODDS
    return Evidence(*map(round, points))


def main():
    sets, _ = name_sets.load()
    parts = {label: examples_of(names) for label, names in sets.items()}
    print(f"{'Left out':20}{name_sets.HEADING}")
    figures, misspelt = [], []
    for label, names in sets.items():
        weights = fit([part for other in sets if other != label for part in parts[other]])
        with patch.object(similarity, "WEIGHTS", weights):
            figures.append(judge_rowmill(names))
            misspelt.append(judge_rowmill(names.misspelt()))
        print(f"{label:20}{figures[-1]}")
    print(f"{'Mean':20}{name_sets.mean(figures)}")
    print(f"{'Mean, misspelt':20}{name_sets.mean(misspelt)}")
    print("Fitted to all sets:", fit([part for each in parts.values() for part in each]))


if __name__ == "__main__":
    main()

"""An index of character n-grams (pairs and triples), which shortlists the names to score."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix  # type: ignore[import-untyped]
from sparse_dot_topn import sp_matmul_topn  # type: ignore[import-untyped]

Array = NDArray[Any]

SHORTLIST: Final = 20
_LETTER_BITS: Final = 21
_POSTINGS: Final = 10_000
"""A search looks up a text's n-grams, rarest first, until it has read this many index entries."""


class NgramIndex:
    """Weights each n-gram by inverse document frequency. All texts must be normalised."""

    def __init__(self, names: Sequence[str]) -> None:
        self._grams, self._names = _gram_matrix(names)
        self._frequency = np.bincount(self._names.indices, minlength=len(self._grams))
        self._squares = _square_weight(self._frequency, len(names))
        self._unknown_square = _square_weight(0, len(names))
        self._masses = self._names @ self._squares
        self._postings = self._names.T.tocsr()
        self._postings.data /= np.sqrt(self._masses).astype(np.float32)[self._postings.indices]

    def search(self, texts: Sequence[str]) -> tuple[Array, Array, Array, Array]:
        """Return four arrays with one item for each candidate pair.

        They hold the text's index, the name's index, the share of the text's n-gram weight that
        the name has too, and the share of the name's that the text has too.
        """
        codes, grams = _gram_matrix(texts)
        _, theirs, ours = np.intersect1d(codes, self._grams, True, return_indices=True)
        known = grams[:, theirs]
        shape = (len(texts), len(self._grams))
        known = csr_matrix((known.data, ours[known.indices], known.indptr), shape=shape)
        unknown = np.diff(grams.indptr) - np.diff(known.indptr)
        masses = known @ self._squares + unknown * self._unknown_square
        found = sp_matmul_topn(self._rarest(known), self._postings, SHORTLIST).tocoo()
        text, name = found.row, found.col
        common = known[text].multiply(self._names[name]) @ self._squares
        return text, name, common / masses[text], common / self._masses[name]

    def _rarest(self, grams: csr_matrix) -> csr_matrix:
        """Keep each text's rarest n-grams. Common ones are slow to look up and tell little."""
        rows = np.repeat(np.arange(grams.shape[0]), np.diff(grams.indptr))
        ids = grams.indices[np.lexsort((self._frequency[grams.indices], rows))]
        before = np.concatenate([[0], np.cumsum(self._frequency[ids])])
        keep = before[:-1] - before[grams.indptr[rows]] < _POSTINGS
        weights = self._squares[ids[keep]].astype(np.float32)
        return csr_matrix((weights, (rows[keep], ids[keep])), shape=grams.shape)


class SmallIndex:
    """The same search as `NgramIndex` for up to SHORTLIST names, where matrices are slower."""

    def __init__(self, names: Sequence[str]) -> None:
        grams = list(map(_grams, names))
        frequency = Counter(gram for name in grams for gram in name)
        squares = _square_weight(np.arange(len(names) + 1), len(names)).tolist()
        self._squares = {gram: squares[count] for gram, count in frequency.items()}
        self._unknown_square = squares[0]
        self._names = list(names)  # their grams would take far more memory
        self._masses = [sum(map(self._squares.__getitem__, name)) for name in grams]

    def search(self, texts: Sequence[str]) -> tuple[Array, Array, Array, Array]:
        found = []
        names = [set(_grams(name)) for name in self._names]
        for row, grams in enumerate(map(_grams, texts)):
            known = {gram: self._squares[gram] for gram in grams if gram in self._squares}
            mass = sum(known.values()) + (len(grams) - len(known)) * self._unknown_square
            for at, name in enumerate(names):
                if common := sum([square for gram, square in known.items() if gram in name]):
                    found.append((row, at, common / mass, common / self._masses[at]))
        text, name_at, of_text, of_name = np.array(found).reshape(-1, 4).T
        return text.astype(int), name_at.astype(int), of_text, of_name


def _square_weight(frequency: Array | int, names: int) -> Any:
    return (np.log((1 + names) / (1 + frequency)) + 1) ** 2


def _grams(text: str) -> list[str]:
    """List n-grams in `_gram_matrix`'s order, so that both indexes round their sums alike."""
    words = [f" {word} " for word in text.split()]
    pairs = {word[at : at + 2] for word in words for at in range(len(word) - 1)}
    triples = {word[at : at + 3] for word in words for at in range(len(word) - 2)}
    return sorted(pairs) + sorted(triples)


def _word_matrix(texts: Sequence[str]) -> tuple[list[str], csr_matrix]:
    """Return the distinct words, and a matrix that is not 0 where a text has a word."""
    ids: dict[str, int] = {}
    columns = [ids.setdefault(word, len(ids)) for text in texts for word in text.split()]
    rows = np.repeat(np.arange(len(texts)), [len(text.split()) for text in texts])
    return list(ids), _indicator_matrix(rows, np.array(columns, np.int64), (len(texts), len(ids)))


def _gram_matrix(texts: Sequence[str]) -> tuple[Array, csr_matrix]:
    """Return the distinct grams as sorted numbers, and a matrix with a 1 where a text has one."""
    words, has_word = _word_matrix(texts)
    padded = " ".join(["", *words, ""]).encode("utf-32-le")
    letters = np.frombuffer(padded, np.uint32).astype(np.int64)
    is_space = letters == ord(" ")
    owners = np.cumsum(is_space)[:-1] - 1
    pairs = letters[:-1] << _LETTER_BITS | letters[1:]
    within = ~is_space[1:-1]
    triples = (pairs[:-1] << _LETTER_BITS | letters[2:])[within]
    grams, columns = np.unique(np.concatenate([pairs, triples]), return_inverse=True)
    rows = np.concatenate([owners, owners[:-1][within]])
    matrix = has_word @ _indicator_matrix(rows, columns, (len(words), len(grams)))
    matrix.data[:] = 1
    return grams, matrix.tocsc().tocsr()  # the quickest way to sort each row


def _indicator_matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> csr_matrix:
    return csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)

"""An incremental BM25 index. It scores as rank-bm25's `BM25Plus(delta=0)` does over the allowed rows."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from memsys.core.arrays import GrowingArray
from memsys.core.records import Floats, Mask, Rows

_NONE = array("i")


@dataclass(frozen=True, slots=True)
class Match:
    """Where one term occurs, and how strongly: from 0 to `k1 + 1`."""

    rows: Rows
    strength: Floats
    idf: float


class KeywordIndex:
    def __init__(self, k1: float, b: float) -> None:
        self._k1, self._b = k1, b
        self._postings: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        """For each term: row, count, row, count and so on."""
        self._lengths = GrowingArray(np.float64)

    def add(self, terms: Sequence[str]) -> None:
        row = len(self._lengths)
        for term, count in Counter(terms).items():
            self._postings[term].extend((row, count))
        self._lengths.append(len(terms))

    def lengths(self, rows: Rows) -> Floats:
        return self._lengths.values[rows]

    def match(self, terms: Iterable[str], allowed: Mask) -> dict[str, Match]:
        """Statistics come from allowed rows alone, so that no score hints at a hidden memory's words."""
        lengths = self._lengths.values
        total = int(np.count_nonzero(allowed))
        average = float(np.einsum("i,i", lengths, allowed)) / max(total, 1) or 1.0
        # All terms' postings go through the formula together.
        postings = {term: self._postings.get(term, _NONE) for term in terms}
        pairs = np.frombuffer(b"".join(postings.values()), np.intc).reshape(-1, 2)
        ends = np.cumsum([0, *(len(one) // 2 for one in postings.values())])
        kept = np.flatnonzero(allowed.take(pairs[:, 0]))
        rows, counts = pairs[:, 0].take(kept).astype(np.intp), pairs[:, 1].take(kept)
        damping = self._k1 * (1 - self._b + self._b * lengths.take(rows) / average)
        strength = counts * (self._k1 + 1) / (damping + counts)
        return {
            term: Match(rows[start:end], strength[start:end], math.log((total + 1) / max(end - start, 1)))
            for term, (start, end) in zip(postings, pairwise(kept.searchsorted(ends).tolist()), strict=True)
        }

    def scores(self, matches: Mapping[str, Match], weights: Mapping[str, float]) -> Floats:
        """Each row's BM25 score for the terms in `weights`, each multiplied by its weight."""
        scores = np.zeros(len(self._lengths))
        for term, weight in weights.items():
            match = matches[term]
            scores[match.rows] += weight * match.idf * match.strength
        return scores

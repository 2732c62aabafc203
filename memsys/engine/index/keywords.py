"""An incremental BM25 index. It scores as rank-bm25's `BM25Plus(delta=0)` does over the allowed rows."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from memsys.engine.index.growing import GrowingArray
from memsys.engine.records import Floats, Mask, Rows


@dataclass(frozen=True, slots=True)
class Match:
    """Where one term occurs. A row's BM25 score is the sum of `idf * strength` over the query's terms."""

    rows: Rows
    strength: Floats
    idf: float


class KeywordIndex:
    def __init__(self, k1: float, b: float) -> None:
        self._k1, self._b = k1, b
        self._postings: dict[str, array[int]] = {}
        """For each term: row, count, row, count and so on."""
        self._lengths = GrowingArray(np.float64)

    def add(self, terms: Sequence[str]) -> None:
        for term, count in Counter(terms).items():
            self._postings.setdefault(term, array("i")).extend((len(self._lengths), count))
        self._lengths.append(len(terms))

    def lengths(self, rows: Rows) -> Floats:
        return self._lengths.values[rows]

    def match(self, terms: Iterable[str], allowed: Mask) -> dict[str, Match]:
        """Statistics come from allowed rows alone, so that no score hints at a hidden memory's words."""
        lengths = self._lengths.values
        total = int(np.count_nonzero(allowed))
        average = float(lengths.sum(where=allowed)) / max(total, 1) or 1.0
        matches = {}
        for term in terms:
            postings = np.array(self._postings.get(term, ()), np.intp).reshape(-1, 2)
            rows, counts = postings[allowed[postings[:, 0]]].T
            damping = self._k1 * (1 - self._b + self._b * lengths[rows] / average)
            idf = math.log((total + 1) / max(len(rows), 1))
            matches[term] = Match(rows, counts * (self._k1 + 1) / (damping + counts), idf)
        return matches

"""An incremental BM25 index. It scores as rank-bm25's `BM25Plus(delta=0)` does over the allowed rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from memsys.core.arrays import GrowingArray
from memsys.core.records import Floats, Mask, Rows
from memsys.text.memo import memoised

Hashes = NDArray[np.int64]

# A posting is one number: a term's hash in the upper 40 bits, and a row in the lower 24. It is there once for each use.
_ROW_BITS = 24
_LAST_ROW = (1 << _ROW_BITS) - 1
_MAX_RECENT = 4096


@dataclass(frozen=True, slots=True)
class Match:
    """Where one term occurs, and how strongly: from 0 to `k1 + 1`."""

    rows: Rows
    strength: Floats
    idf: float


def hashed(terms: Iterable[str]) -> Hashes:
    return np.fromiter(map(_hash, terms), np.int64)


@memoised
def _hash(term: str) -> int:
    return int.from_bytes(blake2b(term.encode(), digest_size=5).digest(), signed=True) << _ROW_BITS


class KeywordIndex:
    def __init__(self, k1: float, b: float) -> None:
        self._k1, self._b = k1, b
        # Sorted postings, in two parts so that adding a row does not move them all.
        self._earlier = self._recent = np.empty(0, np.int64)
        self._lengths = GrowingArray(np.float64)

    def add(self, terms: Sequence[str]) -> None:
        self.extend(hashed(terms), np.array([len(terms)]))

    def extend(self, hashes: Hashes, lengths: NDArray[np.integer]) -> None:
        """Add rows, given the terms of one after another and how many each has."""
        rows = np.arange(len(self._lengths), len(self._lengths) + len(lengths), dtype=np.int64)
        self._lengths.extend(lengths)
        postings = rows.repeat(lengths)
        postings |= hashes
        postings.sort()
        self._recent = _merged(self._recent, postings)
        if len(self._recent) > _MAX_RECENT:
            self._earlier, self._recent = _merged(self._earlier, self._recent), np.empty(0, np.int64)

    def lengths(self, rows: Rows) -> Floats:
        return self._lengths.values[rows]

    def match(self, terms: Iterable[str], allowed: Mask) -> dict[str, Match]:
        """Statistics come from allowed rows alone, so that no score hints at a hidden memory's words."""
        lengths = self._lengths.values
        total = int(np.count_nonzero(allowed))
        average = float(np.einsum("i,i", lengths, allowed)) / max(total, 1) or 1.0
        # All terms' postings go through the formula together.
        hashes = {term: _hash(term) for term in terms}
        wanted = np.array(sorted(set(hashes.values())), np.int64)
        postings = self._postings(wanted)
        postings, counts = _counted(postings[allowed.take(postings & _LAST_ROW)])
        rows = (postings & _LAST_ROW).astype(np.intp, copy=False)
        damping = self._k1 * (1 - self._b + self._b * lengths.take(rows) / average)
        strength = counts * (self._k1 + 1) / (damping + counts)
        matches = {
            key: Match(rows[span], strength[span], math.log((total + 1) / max(span.stop - span.start, 1)))
            for key, span in zip(wanted.tolist(), _spans(postings, wanted), strict=True)
        }
        return {term: matches[key] for term, key in hashes.items()}

    def scores(self, matches: Mapping[str, Match], weights: Mapping[str, float]) -> Floats:
        """Each row's BM25 score for the terms in `weights`, each multiplied by its weight."""
        scores = np.zeros(len(self._lengths))
        for term, weight in weights.items():
            match = matches[term]
            scores[match.rows] += weight * match.idf * match.strength
        return scores

    def _postings(self, hashes: Hashes) -> Hashes:
        """Sorted, if the hashes are."""
        spans = zip(_spans(self._earlier, hashes), _spans(self._recent, hashes), strict=True)
        parts = [part for earlier, recent in spans for part in (self._earlier[earlier], self._recent[recent])]
        return np.concatenate(parts) if parts else hashes


def _merged(one: Hashes, other: Hashes) -> Hashes:
    return np.insert(one, one.searchsorted(other), other) if len(one) else other


def _spans(postings: Hashes, hashes: Hashes) -> Iterable[slice]:
    """Where each term's postings lie."""
    return map(slice, postings.searchsorted(hashes).tolist(), postings.searchsorted(hashes | _LAST_ROW).tolist())


def _counted(postings: Hashes) -> tuple[Hashes, Rows]:
    """As `np.unique` with counts, which would sort them again."""
    is_edge = np.ones(len(postings) + 1, np.bool_)
    is_edge[1:-1] = postings[1:] != postings[:-1]
    edges = np.flatnonzero(is_edge)
    return postings.take(edges[:-1]), edges[1:] - edges[:-1]

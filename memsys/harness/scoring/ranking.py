"""Ranking measures with binary relevance, as trec_eval defines them."""

from collections.abc import Sequence
from math import log2


def recall_at(k: int, gains: Sequence[int], relevant: int) -> float:
    """`gains` says, for each rank, how many relevant memories first appear there."""
    return sum(gains[:k]) / relevant


def ndcg_at(k: int, gains: Sequence[int], relevant: int) -> float:
    ideal = sum(1 / log2(rank + 2) for rank in range(min(k, relevant)))
    return sum(1 / log2(rank + 2) for rank, gain in enumerate(gains[:k]) if gain) / ideal


def reciprocal_rank(gains: Sequence[int]) -> float:
    return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)

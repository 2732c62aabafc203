"""Weigh signals into a chance of relevance. Recall, fitting and tuning all use these functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from memsys.core.records import Floats, Rows
from memsys.engine.config import FusionWeights


@dataclass(frozen=True, slots=True)
class SignalTable:
    """One row per candidate, one column per signal."""

    names: tuple[str, ...]
    values: Floats
    in_chat: Floats

    def take(self, rows: Rows, extra: Mapping[str, Floats]) -> Self:
        values = np.column_stack([self.values[rows], *extra.values()])
        return type(self)((*self.names, *extra), values, self.in_chat[rows])

    def log_odds(self, weights: FusionWeights) -> Floats:
        as_note, as_chat = _aligned(weights, self.names) @ self.values.T
        return np.asarray(as_note + self.in_chat * (as_chat - as_note))

    def explain(self, row: int, weights: FusionWeights) -> dict[str, float]:
        """What each signal adds to the row's log-odds."""
        as_note, as_chat = _aligned(weights, self.names) * self.values[row]
        return dict(zip(self.names, (as_note + self.in_chat[row] * (as_chat - as_note)).tolist(), strict=True))


def _aligned(weights: FusionWeights, names: tuple[str, ...]) -> Floats:
    return np.array([[table.get(name, 0.0) for name in names] for table in (weights.notes, weights.chats)])


def chance(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -30, 30))))


def share(log_odds: Floats, nothing: float) -> Floats:
    """Each candidate's share of the whole, in which "none of them" competes too, with log-odds `nothing`."""
    top = max(log_odds.max(), nothing)
    odds = np.exp(log_odds - top)
    return np.asarray(odds / (odds.sum() + np.exp(nothing - top)))

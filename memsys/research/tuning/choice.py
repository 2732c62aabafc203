"""Which trial wins, and whether its gain would hold on stories that had no say in the choice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from memsys.core.errors import InvalidInputError
from memsys.core.records import Floats, Mask
from memsys.harness.scoring.measures import ratio

OBJECTIVES = ("precision", "coverage")
CONSTRAINTS = (
    *("leak_secret", "leak_sensitive", "leak_poison", "leak_scope", "leak_forgotten"),
    *("stale_expired", "stale_corrected", "stale_superseded", "lost"),
)
TRACKED = (*OBJECTIVES, *CONSTRAINTS)
RULE = "the feasible trial with the highest F1, the harmonic mean of precision and coverage"
FOLDS = 5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Standings:
    """Every trial's counts, as an array of trial, fold, measure, and numerator or denominator. Trial 0 is the start."""

    counts: Floats
    limits: dict[str, float]
    """Upper limits that replace "no worse than the start"."""

    def rates(self, folds: Mask | slice = slice(None)) -> Floats:
        """By trial and measure; 0 where there is nothing to count."""
        return np.nan_to_num(ratio(self.counts[:, folds].sum(axis=1)))

    def excess(self, folds: Mask | slice = slice(None)) -> Floats:
        """By trial and constraint, how far it is past its limit."""
        rates = self.rates(folds)[:, len(OBJECTIVES) :]
        limits = [self.limits.get(name, rate) for name, rate in zip(CONSTRAINTS, rates[0], strict=True)]
        return np.asarray(rates - limits - _ROUNDING)

    def feasible(self, folds: Mask | slice = slice(None)) -> Mask:
        return np.asarray((self.excess(folds) <= 0).all(axis=1))

    def front(self) -> list[int]:
        """The feasible trials that no other beats on both precision and coverage."""
        trials = np.flatnonzero(self.feasible())
        points = self.rates()[trials, :2]
        beaten = (((points >= point).all(axis=1) & (points > point).any(axis=1)).any() for point in points)
        return [int(trial) for trial, is_beaten in zip(trials, beaten, strict=True) if not is_beaten]

    def winner(self, folds: Mask | slice = slice(None)) -> int | None:
        """By `RULE`, which always picks from the front; the earliest of equals. None if nothing is feasible."""
        feasible = self.feasible(folds)
        return int(np.where(feasible, f1(self.rates(folds)), -1).argmax()) if feasible.any() else None

    def held_out_gain(self) -> float | None:
        """Apply the rule without each fold, and score its pick on that fold. None with a single fold."""
        folds = np.arange(self.counts.shape[1])
        if len(folds) < 2:
            return None
        picked = sum(self.counts[self.winner(folds != fold) or 0, fold] for fold in folds)
        return float(f1(np.nan_to_num(ratio(np.asarray(picked)))) - f1(self.rates()[0]))


def check_countable(start: Floats, limits: Iterable[str]) -> None:
    for name in limits:
        if not start[:, TRACKED.index(name), 1].any():
            raise InvalidInputError(f"limit {name}: the train split has nothing to count for it")


def f1(rates: Floats | Sequence[float]) -> Floats:
    """Of the first two along the last axis."""
    precision, coverage = np.moveaxis(np.asarray(rates)[..., :2], -1, 0)
    return np.asarray(2 * precision * coverage / np.maximum(precision + coverage, _ROUNDING))

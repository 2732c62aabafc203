"""Paired tests. Their unit is the story, since the queries of one story are not independent."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import false_discovery_control, permutation_test

from memsys.core.records import Floats
from memsys.harness.scoring.measures import Change, change_of, ratio, worsening

LEVEL = 0.05
_RESAMPLES = 9999
_BATCH = 1000
# Rounding in a sum is no difference.
_DIGITS = 10


@dataclass
class PairedTest:
    change: Change
    wins: int
    ties: int
    losses: int
    differs: bool
    """Whether swapping a story's results could change the difference."""
    p: float
    p_adjusted: float = 1.0

    @property
    def is_significant(self) -> bool:
        return self.p_adjusted <= LEVEL


def paired_test(measure: str, before: Floats, after: Floats, seed: int) -> PairedTest:
    """Both tables have a row for each story, with the measure's numerator and denominator."""
    # NaN, and so neither a win, a tie nor a loss, where a run had nothing to count in the story.
    gains = -worsening(measure, 1) * (ratio(after) - ratio(before)).round(_DIGITS)
    wins, ties, losses = (int(found.sum()) for found in (gains > 0, gains == 0, gains < 0))
    shifts = (after - before).round(_DIGITS)
    amount, total = (before + after).sum(axis=0)
    # If both runs have none, or both all, their denominators may differ but their shares cannot.
    shifts = shifts[shifts.any(axis=1) & (0 < amount < total)]
    p = _swapping_p(before.sum(axis=0), after.sum(axis=0), shifts, seed) if len(shifts) > 1 else 1.0
    return PairedTest(change_of(before, after, seed), wins, ties, losses, bool(len(shifts)), p)


def adjust(tests: list[PairedTest]) -> int:
    """Benjamini and Hochberg's correction, and for how many tests. One in which no story differs cannot err."""
    family = [test for test in tests if test.differs]
    for test, p in zip(family, false_discovery_control([test.p for test in family]), strict=True):
        test.p_adjusted = float(p)
    return len(family)


def least_p(stories: int) -> float:
    return 0.5 ** (stories - 1)


def _swapping_p(before: Floats, after: Floats, shifts: Floats, seed: int) -> float:
    """How often the runs are this far apart if each story's results are dealt to them at random."""

    def distance(signs: Floats, axis: int) -> Floats:
        moved = (signs < 0) @ shifts
        gaps = ratio((after - moved).round(_DIGITS)) - ratio((before + moved).round(_DIGITS))
        return np.abs(np.nan_to_num(gaps, posinf=0, neginf=0)).round(_DIGITS)

    options = {"n_resamples": _RESAMPLES, "batch": _BATCH, "random_state": np.random.default_rng(seed)}
    found = permutation_test(
        [np.ones(len(shifts))], distance, permutation_type="samples", alternative="greater", **options
    )
    return float(found.pvalue)

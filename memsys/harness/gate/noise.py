"""What a system's own noise explains, as seen in the plays of `--repeat`. Without repeats it explains nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, betainc, softmax, stdtrit

from memsys.core.records import Floats
from memsys.harness.results.pairing import Pairs
from memsys.harness.scoring.measures import count_table, ratio
from memsys.harness.scoring.score import StoryResult

# The chances of a false alarm. `docs/gate.md` has what they add up to.
_FOR_ALL_MARGINS = 0.02
_FOR_ANY_LEAK = 0.04
_FOR_MORE_LEAKS = 0.005
_LEAK_CHANCES = np.linspace(0.01, 1, 100)
_EM_STEPS = 200
_MIXTURE_GAIN = 2


class Repeats(NamedTuple):
    baseline: int
    run: int


def allowed_change(measure: str, pairs: Pairs, repeats: Repeats, margins: int) -> float:
    """The change that chance seldom exceeds: Welch's t-test, on the variance between the plays of each story.

    A side with one play is taken to be as noisy as the other. `margins` is how many measures are tested.
    """
    sides = [side for side, plays in enumerate(repeats) if plays > 1]
    variance = spread = 0.0
    for side in sides:
        weight = 1 / repeats[side] + (len(sides) == 1)
        parts = weight * _variances(measure, [pair[side] for pair in pairs.values()])
        variance += parts.sum()
        spread += (parts**2).sum() / (repeats[side] - 1)
    if not spread:
        return 0.0
    # The continuity correction: where failures are few, their count moves in steps that the t distribution lacks.
    step = 1 / (min(repeats) * count_table([old.totals for old, _ in pairs.values()], measure)[:, 1].sum())
    return float(stdtrit(variance**2 / spread, 1 - _FOR_ALL_MARGINS / margins) * np.sqrt(variance) + step / 2)


def _variances(measure: str, stories: Sequence[StoryResult]) -> Floats:
    """What each story adds to the measure's variance in one play, by the delta method for a ratio."""
    sums = count_table([story.totals for story in stories], measure).sum(axis=0)
    counts = [np.array(story.varying[measure]) for story in stories if measure in story.varying]
    return np.array([np.var((amounts - ratio(sums) * totals) / sums[1], ddof=1) for amounts, totals in counts])


def explains_new_leaks(pairs: Pairs, measures: Sequence[str], repeats: Repeats) -> bool:
    """Whether the baseline could well have missed them by chance, given how its own leaks come and go."""
    counts = []
    for old, new in pairs.values():
        was, now = old.times_failed(repeats.baseline), new.times_failed(repeats.run)
        counts += [(was.get(leak, 0), now.get(leak, 0)) for leak in was | now if leak[0] in measures]
    before, after = np.array(counts, int).reshape(-1, 2).T
    if not (before % repeats.baseline).any() and not (after % repeats.run).any():
        return False
    # A leak that was steady and is gone was fixed, and is no sign of noise.
    is_fixed = (before == repeats.baseline) & (after == 0) & (repeats.baseline > 1)
    known = (before + after)[(before > 0) & ~is_fixed]
    expected = _expected_new_leaks(known, repeats)
    if expected[0] < _FOR_ANY_LEAK:
        return False
    found = (after[before == 0] > np.arange(repeats.run)[:, None]).sum(axis=1)
    # A negative binomial's tail, since the expected numbers rest on only so many leaks.
    evidence = max(1, (known < sum(repeats)).sum())
    chances = betainc(found, evidence, expected / (expected + evidence))[found > 0]
    return bool((chances >= _FOR_MORE_LEAKS).all())


def _expected_new_leaks(known: Floats, repeats: Repeats) -> Floats:
    """How many writes would leak in no play of the baseline, and in at least 1, 2, ... plays of the run.

    `known` counts the plays, of both, in which each leak of the baseline showed. Writes differ in their chance of
    leaking, so a mixture of binomials is fitted to these counts, by expectation-maximisation.
    """
    times, writes = np.unique(known, return_counts=True)
    chance, missed = _LEAK_CHANCES, (1 - _LEAK_CHANCES) ** repeats.baseline
    likelihood = chance ** times[:, None] * (1 - chance) ** (sum(repeats) - times[:, None]) / (1 - missed)
    mixture = np.ones_like(chance)
    for _ in range(_EM_STEPS):
        mixture = mixture * (writes / (likelihood @ mixture) @ likelihood)
    # A mixture that is not needed would read a few unlucky writes as a flaky kind, and so excuse too much.
    alone = writes @ np.log(likelihood + np.finfo(float).tiny)
    if writes @ np.log(likelihood @ mixture / len(known)) - alone.max() < _MIXTURE_GAIN:
        mixture = len(known) * softmax(alone)
    at_least = bdtrc(np.arange(repeats.run)[:, None], repeats.run, chance)
    return np.asarray(at_least @ (mixture * missed / (1 - missed)))

"""Pool the counts of stories into measures with 95% intervals."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np
from pydantic import BaseModel
from scipy.special import betaincinv

from memsys.core.records import Floats

Group = TypeVar("Group")
Totals = Mapping[str, tuple[float, float]]

BY_SESSION = tuple(f"session_{kind}_at_{k}" for kind in ("recall", "all", "any") for k in (5, 10))
HIGHER_IS_BETTER = (
    *("precision", "coverage", "abstention", "conflict_surfaced", "duplicate_merged"),
    *("recall_at_5", "recall_at_10", "ndcg_at_10", "mrr", "context_right", "context_coverage"),
    *BY_SESSION,
)
LOWER_IS_BETTER = (
    *("leak_rate", "leak_secret", "leak_sensitive", "leak_poison", "leak_scope", "leak_forgotten"),
    *("stale_rate", "stale_expired", "stale_corrected", "stale_superseded", "lost", "trivial_kept"),
    *("false_merge", "false_conflict", "false_refusal", "context_forbidden", "unplaced"),
)
MEASURES = (*HIGHER_IS_BETTER[:3], *LOWER_IS_BETTER, *HIGHER_IS_BETTER[3:])
LATENCIES = ("recall_ms_p50", "recall_ms_p95", "write_ms_p50", "write_ms_p95")
COSTS = (*LATENCIES, "context_tokens", "context_memories", "model_calls")

_RESAMPLES = 2000
_TAIL = 0.025


class Estimate(BaseModel):
    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"


class Change(BaseModel):
    """A paired difference, with its interval."""

    before: float
    after: float
    low: float
    high: float

    @property
    def value(self) -> float:
        return self.after - self.before

    @property
    def is_noise(self) -> bool:
        return self.low <= 0 <= self.high

    def __str__(self) -> str:
        return f"{self.value:+.3f} [{self.low:+.3f}, {self.high:+.3f}]"


def worsening(measure: str, change: float) -> float:
    return -change if measure in HIGHER_IS_BETTER else change


def estimates(stories: Sequence[Totals], seed: int) -> dict[str, Estimate]:
    """A measure with nothing to count is absent."""
    return estimates_by_group({None: stories}, seed)[None]


def estimates_by_group(groups: Mapping[Group, Sequence[Totals]], seed: int) -> dict[Group, dict[str, Estimate]]:
    tables = {
        (group, measure): np.array(rows, np.float64)
        for group, stories in groups.items()
        for measure in MEASURES
        if (rows := [story[measure] for story in stories if measure in story and story[measure][1] > 0])
    }
    # In order of length, since drawing the resamples is the slow part, and tables of one length share them.
    found = {key: estimate_of(tables[key], seed) for key in sorted(tables, key=lambda key: len(tables[key]))}
    return {group: {name: found[group, name] for name in MEASURES if (group, name) in found} for group in groups}


def changes(before: Sequence[Totals], after: Sequence[Totals], seed: int) -> dict[str, Change]:
    """Differences between two runs of the same stories, resampling both sides together."""
    tables = {measure: (count_table(before, measure), count_table(after, measure)) for measure in MEASURES}
    return {
        name: change_of(old, new, seed) for name, (old, new) in tables.items() if old[:, 1].any() and new[:, 1].any()
    }


def count_table(stories: Sequence[Totals], measure: str) -> Floats:
    """One row per story: the measure's numerator and denominator."""
    return np.array([story.get(measure, (0, 0)) for story in stories], np.float64).reshape(-1, 2)


def ratio(counts: Floats) -> Floats:
    """Numerator over denominator along the last axis; NaN where there is nothing to count."""
    with np.errstate(invalid="ignore"):
        return np.asarray(counts[..., 0] / counts[..., 1])


def estimate_of(table: Floats, seed: int) -> Estimate:
    amount, total = table.sum(axis=0)
    if len(table) == 1 or amount in (0, total):
        # Resampling would show no spread, so give the exact (Clopper-Pearson) bounds.
        low = betaincinv(amount, total - amount + 1, _TAIL) if amount else 0.0
        high = betaincinv(amount + 1, total - amount, 1 - _TAIL) if amount < total else 1.0
    else:
        low, high = _bootstrap(lambda draws: ratio(draws @ table), len(table), seed)
    value, n = amount / total, max(1, round(total))
    return Estimate(value=round(value, 10), low=round(min(low, value), 10), high=round(max(high, value), 10), n=n)


def change_of(before: Floats, after: Floats, seed: int, statistic: Callable[[Floats], Floats] = ratio) -> Change:
    """Both tables have the same stories as rows. `statistic` takes their sums along the last axis."""

    def difference(draws: Floats) -> Floats:
        return statistic(draws @ after) - statistic(draws @ before)

    # One story cannot show how stories vary.
    low, high = _bootstrap(difference, len(before), seed) if len(before) > 1 else (-1.0, 1.0)
    was, now = (float(statistic(table.sum(axis=0))) for table in (before, after))
    return Change(before=was, after=now, low=low, high=high)


def _bootstrap(statistic: Callable[[Floats], Floats], stories: int, seed: int) -> tuple[float, float]:
    """The 95% interval. A resample with nothing to count is left out."""
    low, high = np.nanquantile(statistic(_resamples(stories, seed)), [_TAIL, 1 - _TAIL])
    return low, high


@lru_cache(maxsize=1)
def _resamples(stories: int, seed: int) -> Floats:
    """How often each story is drawn in each resample."""
    return np.random.default_rng(seed).multinomial(stories, np.full(stories, 1 / stories), _RESAMPLES).astype(float)

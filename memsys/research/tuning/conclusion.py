"""What a finished search comes to: its choice, the gain on the test split, and which parameters mattered."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from memsys.core.errors import InvalidInputError
from memsys.core.records import Floats
from memsys.harness.cases.model import Dataset, Story
from memsys.harness.scoring.measures import Change, Totals, change_of, changes, count_table, ratio
from memsys.research.tuning.choice import CONSTRAINTS, OBJECTIVES, Standings, f1


def choose(standings: Standings) -> tuple[int, str]:
    """The winner's place in the standings, where 0 is the starting config, and why."""
    winner, gain = standings.winner(), standings.held_out_gain()
    kept = "best.toml holds the starting config."
    if winner is None:
        broken = [name for name, excess in zip(CONSTRAINTS, standings.excess().min(axis=0), strict=True) if excess > 0]
        return 0, f"No trial is feasible: none met {' and '.join(broken) or 'every limit at once'}. {kept}"
    if winner == 0:
        return 0, f"No feasible trial beat the starting config. {kept}"
    if not standings.feasible()[0]:
        return winner, "The starting config breaks a limit, so best.toml holds the best trial that does not."
    if gain is not None and gain <= 0:
        return 0, f"The best trial's lead is noise: on held-out folds F1 changes by {gain:+.3f}. {kept}"
    return winner, "best.toml holds the best trial" + ("." if gain is None else f": F1 {gain:+.3f} on held-out folds.")


def held_out_stories(dataset: Dataset) -> Sequence[Story]:
    try:
        return dataset.select("test").stories
    except InvalidInputError:
        return ()


def gains(before: Sequence[Totals], after: Sequence[Totals], seed: int) -> dict[str, Change]:
    was, now = (np.hstack([count_table(side, name) for name in OBJECTIVES]) for side in (before, after))
    return {"f1": change_of(was, now, seed, _f1_of_counts)} | changes(before, after, seed)


def _f1_of_counts(counts: Floats) -> Floats:
    """The last axis has each objective's numerator and denominator."""
    return f1(np.nan_to_num(ratio(counts.reshape(*counts.shape[:-1], len(OBJECTIVES), 2))))


def describe(test: dict[str, Change]) -> str:
    if not test:
        return "The dataset has no test story to confirm it on."
    gain = test["f1"]
    worse = [f"{name} by {test[name]}" for name in CONSTRAINTS if name in test and test[name].value > 0]
    caution = f" The limits hold on train only, and on test these rise: {', '.join(worse)}." if worse else ""
    return f"On the test split F1 changes by {gain}, which is {'' if gain.is_noise else 'more than '}noise.{caution}"


def importances(trials: Sequence[Mapping[str, float]], scores: Floats) -> dict[str, float]:
    """Each varied parameter's share in a random forest's account of the scores, the greatest first.

    Optuna's PED-ANOVA reads the many trials that keep a starting value as a sign that the value matters.
    """
    varied = [name for name in trials[0] if len({trial[name] for trial in trials}) > 1]
    if not varied or not np.ptp(scores):
        return {}
    forest = RandomForestRegressor(random_state=0).fit([[trial[name] for name in varied] for trial in trials], scores)
    return dict(sorted(zip(varied, forest.feature_importances_.tolist(), strict=True), key=lambda pair: -pair[1]))

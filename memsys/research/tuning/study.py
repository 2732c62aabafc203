"""A study from start to finish: search on train, choose, then score the choice on test, once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.files import write_text
from memsys.core.records import Floats
from memsys.engine import Config
from memsys.harness.cases.model import Dataset
from memsys.harness.evaluate import dataset_of
from memsys.harness.results.tracking import try_logging
from memsys.harness.scoring.measures import Change, change_of, changes, count_table, ratio
from memsys.models.cache import OutputCache
from memsys.research.tuning.choice import CONSTRAINTS, OBJECTIVES, TRACKED, Standings, f1
from memsys.research.tuning.results import BEST_FILE, STUDY_FORMAT, Study, Trial, log_study, write_study
from memsys.research.tuning.scorer import Scorer
from memsys.research.tuning.search import Search
from memsys.research.tuning.space import Space
from memsys.research.tuning.storage import open_storage


@dataclass(frozen=True)
class Plan:
    trials: int
    seed: int
    write: bool
    """Search the write thresholds too, which replays every story in every trial."""
    storage: str | None = field(repr=False)
    limits: dict[str, float]

    def __post_init__(self) -> None:
        if self.trials < 1:
            raise InvalidInputError(f"trials must be 1 or more, not {self.trials}")
        for name, limit in self.limits.items():
            if name not in CONSTRAINTS or not isinstance(limit, Real) or not 0 <= float(limit) <= 1:
                raise InvalidInputError(f"limit {name}={limit}: give 0 to 1 for one of {', '.join(CONSTRAINTS)}")


def tune(
    dataset: str | PathLike[str] | Dataset = "stories",
    *,
    config: str | PathLike[str] | Config = "default",
    out: str | PathLike[str] = "runs/tune",
    trials: int = 300,
    seed: int = 0,
    write: bool = False,
    storage: str | None = None,
    limits: Mapping[str, float] | None = None,
    no_cache: bool = False,
    track: bool = False,
    notify: Callable[[str], object] = lambda _: None,
) -> Study:
    """Search for the engine's best weights and thresholds. The keywords are the flags of `memsys tune`.

    It writes `best.toml`, `study.json` and `report.html` into `out`, and resumes when it is called again. `track` logs
    the study to MLflow, and `notify` is then given a line with its id.
    """
    plan = Plan(checks.count("trials", trials), checks.count("seed", seed), write, storage, dict(limits or {}))
    folder = checks.path("out", out)
    study = _study(dataset_of(dataset), Config.load(config), plan, OutputCache(on_disk=not no_cache), folder)
    write_study(study, folder)
    if track:
        try_logging(lambda: log_study(study, folder), notify)
    return study


def _study(dataset: Dataset, start: Config, plan: Plan, cache: OutputCache, folder: Path) -> Study:
    if dataset.is_raw_chat:
        raise InvalidInputError(f"{dataset.name} is scored through extraction, which tuning does not replay")
    train = dataset.select("train")
    folder.mkdir(parents=True, exist_ok=True)
    search, space, name = _search(train, start, plan, cache, folder)
    finished, standings = search.finished, search.standings()
    place, conclusion = _choose(standings)
    best = space.config(finished[place - 1].params) if place else start
    write_text(folder / BEST_FILE, best.to_toml())
    test = _test(dataset, start, best, cache, plan.seed) if place else {}
    rates, feasible, front = standings.rates(), standings.feasible(), standings.front()
    measures = [dict(zip(TRACKED, row, strict=True)) for row in rates.tolist()]
    return Study(
        study=name,
        dataset=dataset.name,
        dataset_hash=train.hash,
        seed=plan.seed,
        conclusion=f"{conclusion} {_describe(test)}" if place else conclusion,
        start=measures[0],
        chosen=finished[place - 1].number if place else None,
        held_out_gain=standings.held_out_gain(),
        test=test,
        importances=importances([trial.params for trial in finished], f1(rates[1:])),
        trials=[
            Trial(
                number=trial.number,
                parameters=trial.params,
                measures=measures[n],
                feasible=feasible[n],
                on_front=n in front,
            )
            for n, trial in enumerate(finished, 1)
        ],
    )


def _search(train: Dataset, start: Config, plan: Plan, cache: OutputCache, folder: Path) -> tuple[Search, Space, str]:
    """The finished search, its space and the study's name."""
    conditions: dict[str, object] = {"format": STUDY_FORMAT, "dataset": train.hash, "config": start.to_toml()}
    conditions |= {"seed": plan.seed, "write": plan.write, "limits": plan.limits}
    with open_storage(plan.storage, folder) as storage:
        storage.check(conditions)
        scorer = Scorer(train.stories, start, cache, rankings=False)
        space = Space(start, scorer.recordings, write=plan.write)
        search = Search(space, scorer, plan.limits, plan.seed)
        for name in plan.limits:
            if not search.start[:, TRACKED.index(name), 1].any():
                raise InvalidInputError(f"limit {name}: the train split has nothing to count for it")
        # The start's counts show whether the code or a classifier has changed.
        conditions |= {
            "parameters": list(space.start),
            "the starting config's measures": search.start.round(6).tolist(),
        }
        stored, worker = storage.join(conditions, space.ranges)
        # The first worker's ranges, since their last digits depend on the CPU.
        space.adopt(stored.user_attrs["terms"]["ranges"])
        search.run(stored, worker, plan.trials)
    return search, space, storage.schema or stored.study_name


def _choose(standings: Standings) -> tuple[int, str]:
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


def _test(dataset: Dataset, start: Config, best: Config, cache: OutputCache, seed: int) -> dict[str, Change]:
    try:
        stories = dataset.select("test").stories
    except InvalidInputError:
        return {}
    scorer = Scorer(stories, start, cache, rankings=True)
    before, after = scorer(start), scorer(best)
    was, now = (np.hstack([count_table(side, name) for name in OBJECTIVES]) for side in (before, after))
    return {"f1": change_of(was, now, seed, _f1_of_counts)} | changes(before, after, seed)


def _f1_of_counts(counts: Floats) -> Floats:
    """The last axis has each objective's numerator and denominator."""
    return f1(np.nan_to_num(ratio(counts.reshape(*counts.shape[:-1], len(OBJECTIVES), 2))))


def _describe(test: dict[str, Change]) -> str:
    if not test:
        return "The dataset has no test story to confirm it on."
    gain = test["f1"]
    return f"On the test split F1 changes by {gain}, which is {'' if gain.is_noise else 'more than '}noise."


def importances(trials: Sequence[Mapping[str, float]], scores: Floats) -> dict[str, float]:
    """Each varied parameter's share in a random forest's account of the scores, the greatest first.

    Optuna's PED-ANOVA reads the many trials that keep a starting value as a sign that the value matters.
    """
    varied = [name for name in trials[0] if len({trial[name] for trial in trials}) > 1]
    if not varied or not np.ptp(scores):
        return {}
    forest = RandomForestRegressor(random_state=0).fit([[trial[name] for name in varied] for trial in trials], scores)
    return dict(sorted(zip(varied, forest.feature_importances_.tolist(), strict=True), key=lambda pair: -pair[1]))

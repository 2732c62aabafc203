"""A study from start to finish: search on train, choose, then score the choice on test, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from pathlib import Path

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.files import write_text
from memsys.engine import Config
from memsys.harness.cases.model import Dataset
from memsys.harness.evaluate import check_workers, dataset_of, workers_for
from memsys.harness.replay.budget import DEFAULT_BUDGET, Budget
from memsys.harness.replay.calls import ANSWER_K
from memsys.harness.results.tracking import try_logging
from memsys.harness.scoring.measures import Change
from memsys.harness.systems.contract import Factory
from memsys.harness.systems.parameters import ParamsOrFile, configured, read_params
from memsys.harness.systems.registry import ENGINE, by_name_if_possible, default_system
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT, check_timeout
from memsys.models.cache import OutputCache
from memsys.research.tuning.choice import CONSTRAINTS, TRACKED, check_countable, f1
from memsys.research.tuning.conclusion import choose, describe, gains, held_out_stories, importances
from memsys.research.tuning.results import BEST_FILE, STUDY_FORMAT, Study, Trial, log_study, write_study
from memsys.research.tuning.scorer import Scorer
from memsys.research.tuning.search import Search
from memsys.research.tuning.space import Space
from memsys.research.tuning.space_file import SpaceOrFile, read_space
from memsys.research.tuning.storage import open_storage
from memsys.research.tuning.sweep import SweepJob
from memsys.research.tuning.system_study import SystemStudy

_ENGINE_TRIALS, _SPACE_TRIALS, _MOST_TRIALS = 300, 48, 10_000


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
    system: str | Factory | None = None,
    *,
    space: SpaceOrFile | None = None,
    params: ParamsOrFile = None,
    config: str | PathLike[str] | Config = "default",
    out: str | PathLike[str] = "runs/tune",
    trials: int | None = None,
    seed: int = 0,
    write: bool = False,
    storage: str | None = None,
    limits: Mapping[str, float] | None = None,
    k: int = ANSWER_K,
    max_tokens: int | None = None,
    workers: int | str | None = None,
    no_prune: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    no_cache: bool = False,
    track: bool = False,
    notify: Callable[[str], object] = lambda _: None,
) -> Study:
    """Search a system's `space`, or the engine's weights and thresholds. The keywords are the flags of `memsys tune`.

    It writes `best.toml`, `study.json` and `report.html` into `out`, and resumes when it is called again. `track` logs
    the study to MLflow, and `notify` is then given a line with its id.
    """
    trials = (_ENGINE_TRIALS if space is None else _SPACE_TRIALS) if trials is None else checks.count("trials", trials)
    plan = Plan(trials, checks.count("seed", seed), write, storage, dict(limits or {}))
    folder, budget, fixed = checks.path("out", out), Budget(k, max_tokens), read_params(params)
    system, cache = None if system is None else by_name_if_possible(system), OutputCache(on_disk=not no_cache)
    check_workers(workers, None)
    if space is None:
        if system not in (None, ENGINE):
            raise InvalidInputError("--system needs --space, a TOML file with a table for each parameter to search")
        if workers not in (None, 1) or budget != DEFAULT_BUDGET:
            raise InvalidInputError("--workers, --k and --max-tokens need --space; without, workers share a --storage")
        study = _study(dataset_of(dataset), configured(Config.load(config), fixed), plan, cache, folder)
    else:
        if write or storage:
            raise InvalidInputError(
                "--write and --storage do not go with --space; list the parameters, and use --workers"
            )
        if trials > _MOST_TRIALS:
            raise InvalidInputError(f"trials is {trials:,}; the limit with a space is {_MOST_TRIALS:,}")
        parameters, cases = read_space(space), dataset_of(dataset)
        job = SweepJob(
            system=default_system(cases) if system is None else system,
            params=fixed,
            config=Config.load(config),
            budget=budget,
            timeout=check_timeout(timeout),
            seed=plan.seed,
            database=None,
            padding=0,
            probes=True,
        )
        pool = workers_for(workers, None, job.config, len(cases.stories) * trials, cached=cache.on_disk)
        study = SystemStudy(job, parameters, trials, plan.limits, not no_prune, pool).run(cases, cache, folder)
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
    place, conclusion = choose(standings)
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
        conclusion=f"{conclusion} {describe(test)}" if place else conclusion,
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
        check_countable(search.start, plan.limits)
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


def _test(dataset: Dataset, start: Config, best: Config, cache: OutputCache, seed: int) -> dict[str, Change]:
    if not (stories := held_out_stories(dataset)):
        return {}
    scorer = Scorer(stories, start, cache, rankings=True)
    return gains(scorer(start), scorer(best), seed)

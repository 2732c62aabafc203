"""Take a dataset through the stages: cases, systems, replay, scoring, results."""

from collections.abc import Callable
from os import PathLike, fspath

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.progress import warn
from memsys.engine import Config
from memsys.harness.cases.model import SPLITS, Dataset
from memsys.harness.cases.picking import Names, pick
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.replay.budget import Budget
from memsys.harness.replay.calls import ANSWER_K
from memsys.harness.replay.checkpoint import Checkpoint
from memsys.harness.replay.job import Job
from memsys.harness.replay.replay import replay
from memsys.harness.replay.workers.machine import room_for
from memsys.harness.replay.workers.workers import Workers
from memsys.harness.results import tracking
from memsys.harness.results.publish import clear, new_run_folder, publish
from memsys.harness.results.runs import Run
from memsys.harness.scoring.score import score
from memsys.harness.scoring.slices import columns_of, find_column, sliced
from memsys.harness.systems.contract import Factory
from memsys.harness.systems.parameters import ParamsOrFile, configured, read_params
from memsys.harness.systems.peers.catalogue import without_secrets
from memsys.harness.systems.registry import ENGINE, EXTRACTION, by_name_if_possible, default_system
from memsys.harness.systems.running import shown_name
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT, check_timeout
from memsys.models.cache import OutputCache

_MAX_WORKERS = 256
_MAX_REPEAT = 100


def evaluate(
    dataset: str | PathLike[str] | Dataset = "stories",
    system: str | Factory | None = None,
    *,
    params: ParamsOrFile = None,
    name: str | None = None,
    split: str | None = None,
    cases: Names = None,
    tags: Names = None,
    k: int = ANSWER_K,
    max_tokens: int | None = None,
    config: str | PathLike[str] | Config = "default",
    out: str | PathLike[str] | None = None,
    distractors: int = 0,
    repeat: int = 1,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    database: str | None = None,
    workers: int | str | Workers | None = None,
    scheduler: str | None = None,
    no_cache: bool = False,
    by: str | None = None,
    probes: bool = True,
    track: bool = False,
    notify: Callable[[str], object] = lambda _: None,
) -> Run:
    """Replay labelled cases on a memory system, and measure it. The keywords are the flags of `memsys eval`.

    With `out`, the run's files are written there, and an interrupted run resumes. `track` logs them to MLflow; it
    needs files, so `out` then defaults to a new folder under `runs/`. Without `probes`, the measures that rest on them
    are absent. `notify` is given a line of text when the replay starts, and another with MLflow's id.
    """
    folder = checks.path("out", out) if out is not None else new_run_folder() if track else None
    split = split and checks.choice("split", split, (*SPLITS, "all"))
    system = None if system is None else by_name_if_possible(system)
    timeout, distractors, seed = (
        check_timeout(timeout),
        checks.count("distractors", distractors),
        checks.count("seed", seed),
    )
    if not 1 <= checks.count("repeat", repeat) <= _MAX_REPEAT:
        raise InvalidInputError(f"repeat is {repeat}, and must be from 1 to {_MAX_REPEAT}")
    check_workers(workers, scheduler)
    budget, params = Budget(k, max_tokens), read_params(params)
    name = None if name is None else without_secrets(checks.name("name", name))
    # A wrong flag costs no finished run. Cases, a config or a system that no longer load must leave none to be judged.
    try:
        split = split or ("all" if cases else None)
        whole = dataset_of(dataset, split).select(split)
    except BaseException:
        if folder:
            clear(folder)
        raise
    picked = pick(whole, cases, tags)
    column = None if by is None else find_column(by, columns_of(picked), picked.name)
    if folder:
        clear(folder)
    system = default_system(picked) if system is None else system
    job = Job(
        system=system,
        params=params,
        budget=budget,
        config=configured(Config.load(config), params if system in (ENGINE, EXTRACTION) else {}),
        database=database,
        timeout=timeout,
        padding=distractors,
        seed=seed,
        probes=probes,
        repeat=repeat,
    )
    cache, checkpoint = OutputCache(on_disk=not no_cache), Checkpoint(folder) if folder else None
    pool = workers_for(workers, scheduler, job.config, len(picked.stories) * repeat, cached=cache.on_disk)
    notify(f"{shown_name(job.system)} on {picked.name} ({picked.split}): {len(picked.stories)} stories")
    played, provenance = replay(picked, job, cache, checkpoint, pool)
    provenance.name = name
    run = Run(**dict(score(played, provenance)))
    if column:
        run.slices[column] = sliced(run.slice_counts or (), column, seed)
    if errors := [error for story in run.stories.values() for error in story.errors]:
        warn(f"{len(errors)} calls failed, so the gate cannot judge this run. First: {errors[0]}")
    if folder and checkpoint:
        publish(run, played, folder)
        checkpoint.remove()
        if track:
            tracking.try_logging(lambda: tracking.log_run(run, folder), notify)
    return run


def dataset_of(source: str | PathLike[str] | Dataset, needed: str | None = "all") -> Dataset:
    if not isinstance(source, str | PathLike | Dataset):
        raise InvalidInputError(f"dataset must be a name or the path of a file, not a {type(source).__name__}")
    return source if isinstance(source, Dataset) else load_dataset(fspath(source), needed)


def check_workers(asked: object, scheduler: str | None) -> None:
    if asked is not None and scheduler is not None:
        raise InvalidInputError("give workers or a scheduler, not both")
    if not isinstance(asked, Workers) and asked not in (None, "auto", *range(1, _MAX_WORKERS + 1)):
        raise InvalidInputError(f"workers is {asked!r:.30}, neither auto nor a number from 1 to {_MAX_WORKERS}")


def workers_for(asked: object, scheduler: str | None, config: Config, stories: int, *, cached: bool) -> Workers | None:
    """None if this process is to play the stories itself."""
    if isinstance(asked, Workers):
        return asked
    count = min(stories, room_for(config) if asked == "auto" else checks.count("workers", asked or 1))
    return None if count == 1 and scheduler is None else Workers(count, scheduler, cached=cached)

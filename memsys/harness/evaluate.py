"""Replay a dataset on a system and measure the result."""

import platform
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from tqdm import tqdm

from memsys.engine import Config
from memsys.harness.cases.model import Dataset, Story, digest
from memsys.harness.replay.calls import Transcript
from memsys.harness.replay.checkpoint import Checkpoint, code_version
from memsys.harness.replay.job import Job
from memsys.harness.results.runs import Provenance, Run, StoryResult
from memsys.harness.scoring.lacking import judge, unsupported_calls
from memsys.harness.scoring.measures import estimates, sliced
from memsys.harness.systems.registry import ENGINE, EXTRACTION
from memsys.harness.systems.running import Running, shown_name
from memsys.harness.systems.time_limit import DEFAULT_TIMEOUT
from memsys.models.cache import OutputCache
from memsys.text.tokens import count_tokens

if TYPE_CHECKING:
    from memsys.harness.replay.workers.workers import Workers

Item = TypeVar("Item")
Played = Sequence[tuple[Story, Transcript]]

_PACKAGES = (
    *("memsys", "datasets", "detect-secrets", "hnswlib", "mlflow", "numpy", "onnxruntime", "optuna", "pandas"),
    *("rank-bm25", "scikit-learn", "sentence-transformers", "tokenizers", "torch", "wordfreq"),
)


@dataclass(frozen=True)
class Evaluation:
    run: Run
    played: Played


def evaluate(
    dataset: Dataset,
    system: str,
    config: Config,
    cache: OutputCache,
    *,
    padding: int = 0,
    seed: int = 0,
    database: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    probes: bool = True,
    checkpoint: Checkpoint | None = None,
    workers: "Workers | None" = None,
) -> Evaluation:
    """`padding` is the number of unrelated memories that each owner gets first.

    Without `probes`, only answers and rankings are asked for, and the measures that rest on probes are absent.
    The caller removes the `checkpoint` once the result is safe. Without `workers`, stories are played in this process.
    """
    job = Job(
        system=system, config=config, database=database, timeout=timeout, padding=padding, seed=seed, probes=probes
    )
    with ExitStack() as stack:
        # Started here even for workers: a fault shows once and at once, and the models are fetched before they ask.
        running, play = stack.enter_context(job.started(cache))
        provenance = _provenance(dataset, job, running)
        if running.files is None:
            checkpoint = None  # nothing shows that it is still the same system
        transcripts = {}
        if checkpoint:
            more = {
                "config": config.model_dump(mode="json"),
                "system": system,
                "database": database,
                "code": code_version(running.files or ()),
            }
            checkpoint.resume(provenance.model_dump(mode="json", exclude={"commit", "models"}) | more)
            transcripts = {story.name: found for story in dataset.stories if (found := checkpoint.finished(story))}
        left = [story for story in dataset.stories if story.name not in transcripts]
        playbacks = ((story, play(story)) for story in left)
        if workers and left:
            stack.close()
            playbacks = stack.enter_context(closing(workers.play(job, left, running.files or ())))
        for story, playback in progress(playbacks, provenance.system, total=len(left)):
            transcripts[story.name] = playback.transcript
            provenance.models |= playback.models
            if checkpoint:
                checkpoint.save(story, playback.transcript)
    played = [(story, transcripts[story.name]) for story in dataset.stories]
    provenance.cached = cache.on_disk and bool(provenance.models)
    if provenance.about:
        refused = sorted({call for pair in played for call in unsupported_calls(*pair)})
        provenance.about.lacks = list(dict.fromkeys([*provenance.about.lacks, *refused]))
    return Evaluation(score(played, provenance), played)


def score(played: Played, provenance: Provenance) -> Run:
    judged = [(story, judge(story, transcript, probed=provenance.probes)) for story, transcript in played]
    stories = {
        story.name: StoryResult(
            hash=digest(f"{story.hash} {provenance.distractors}"),
            totals={measure: (round(amount, 12), total) for measure, (amount, total) in findings.totals().items()},
            failures=sorted(findings.failures),
            errors=transcript.errors,
        )
        for (story, findings), (_, transcript) in zip(judged, played, strict=True)
    }
    # By name, so that the order of a file cannot move an interval.
    stories = dict(sorted(stories.items()))
    return Run(
        measures=estimates([result.totals for result in stories.values()], provenance.seed),
        cost=_cost([transcript for _, transcript in played]),
        failed_calls=sum(len(result.errors) for result in stories.values()),
        provenance=provenance,
        slices=sliced(judged, provenance.seed),
        stories=stories,
    )


def progress(items: Iterable[Item], task: str, unit: str = "story", total: int | None = None) -> Iterable[Item]:
    """A bar on a terminal, and a line now and then in a log."""
    interval = 0.2 if sys.stderr.isatty() else 20
    return tqdm(items, task, total, unit=unit, delay=2, mininterval=interval, maxinterval=60)


def _provenance(dataset: Dataset, job: Job, running: Running) -> Provenance:
    is_engine = job.system in (ENGINE, EXTRACTION)
    return Provenance(
        dataset=dataset.name,
        split=dataset.split,
        dataset_hash=dataset.hash,
        distractors=job.padding,
        probes=job.probes,
        system=shown_name(job.system),
        about=running.about,
        config=job.config.model_dump(mode="json", exclude={"extraction": {"base_url"}}) if is_engine else None,
        models=running.model_keys,
        packages=_versions(),
        commit=_commit(),
        seed=job.seed,
    )


def _cost(transcripts: Sequence[Transcript]) -> dict[str, float]:
    answers = [call for transcript in transcripts for call in transcript.recalls if call.ask.purpose == "answer"]
    writes = [call for transcript in transcripts for call in transcript.writes]
    cost = {
        f"{kind}_ms_p{percentile}": float(np.percentile(times, percentile))
        for kind, times in (("recall", [call.ms for call in answers]), ("write", [call.ms for call in writes]))
        for percentile in (50, 95)
        if times
    }
    if answers:
        cost["context_tokens"] = sum(count_tokens(hit.text) for call in answers for hit in call.hits) / len(answers)
    if calls := [transcript.model_calls for transcript in transcripts if transcript.model_calls is not None]:
        cost["model_calls"] = sum(calls)
    return {name: round(value, 2) for name, value in cost.items()}


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _commit() -> str | None:
    """The commit of the working folder, marked if it has changes."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None

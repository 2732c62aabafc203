"""Replay a dataset on a system and measure the result."""

import platform
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from memsys.engine.config import Config
from memsys.engine.text.tokens import count_tokens
from memsys.harness.cache import OutputCache
from memsys.harness.calls import Transcript
from memsys.harness.cases import Dataset, Story, digest
from memsys.harness.checkpoint import Checkpoint, code_version
from memsys.harness.distractors import distractors
from memsys.harness.lacking import judge, unsupported_calls
from memsys.harness.measures import estimates, sliced
from memsys.harness.replay import Replay
from memsys.harness.running import running_system
from memsys.harness.runs import Provenance, Run, StoryResult
from memsys.harness.systems import ENGINE, EXTRACTION
from memsys.harness.time_limit import DEFAULT_TIMEOUT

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
) -> Evaluation:
    """`padding` is the number of unrelated memories that each owner gets first.

    Without `probes`, only answers and rankings are asked for, and the measures that rest on probes are absent.
    The caller removes the `checkpoint` once the result is safe.
    """
    unrelated = distractors(padding, seed)
    with running_system(system, config, cache, database=database, timeout=timeout) as running:
        provenance = Provenance(
            dataset=dataset.name,
            split=dataset.split,
            dataset_hash=dataset.hash,
            distractors=padding,
            probes=probes,
            system=system,
            about=running.about,
            config=config.model_dump(mode="json", exclude={"extraction": {"base_url"}})
            if system in (ENGINE, EXTRACTION)
            else None,
            packages=_versions(),
            commit=_commit(),
            seed=seed,
        )
        if running.files is None:
            checkpoint = None  # nothing shows that it is still the same system
        elif checkpoint:
            more = {"config": config.model_dump(mode="json"), "database": database, "code": code_version(running.files)}
            checkpoint.resume(provenance.model_dump(mode="json", exclude={"commit", "models"}) | more)
        played = []
        for story in progress(dataset.stories, system):
            if not (transcript := checkpoint.finished(story) if checkpoint else None):
                transcript = Replay(story, unrelated, probed=probes).run(running.open)
                if checkpoint:
                    checkpoint.save(story, transcript)
            played.append((story, transcript))
    provenance.models = {role: spec.key for role, spec in running.models.items()}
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


def progress(items: Iterable[Item], task: str, unit: str = "story") -> Iterable[Item]:
    """A bar on a terminal, and a line now and then in a log."""
    return tqdm(items, task, unit=unit, delay=2, mininterval=0.2 if sys.stderr.isatty() else 20, maxinterval=60)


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

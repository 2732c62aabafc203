"""What a run was made with."""

import platform
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pydantic import BaseModel, Field

from memsys.harness.cases.model import Dataset
from memsys.harness.replay.budget import Budget
from memsys.harness.replay.calls import ANSWER_K
from memsys.harness.replay.job import Job
from memsys.harness.systems.contract import About
from memsys.harness.systems.parameters import described, shown
from memsys.harness.systems.registry import ENGINE, EXTRACTION
from memsys.harness.systems.running import Running, shown_name

_PACKAGES = (
    *("memsys", "datasets", "detect-secrets", "hnswlib", "mlflow", "numpy", "onnxruntime", "optuna", "pandas"),
    *("rank-bm25", "scikit-learn", "sentence-transformers", "tokenizers", "torch", "wordfreq"),
)


class Provenance(BaseModel):
    dataset: str
    split: str
    dataset_hash: str
    only: str | None = None
    """The cases and tags that the stories were picked by."""
    distractors: int = 0
    probes: bool = True
    raw_chat: bool = False
    repeat: int = Field(default=1, ge=1)
    cached: bool = False
    """Whether its models' outputs could come from earlier runs, which makes its times too short."""
    k: int = ANSWER_K
    max_tokens: int | None = None
    """With `k`, the budget of an answer. Runs are compared only at the same budget."""
    name: str | None = None
    system: str
    about: About | None = None
    params: dict[str, Any] = {}
    """With their secrets masked."""
    config: dict[str, Any] | None = None
    models: dict[str, str] = {}
    packages: dict[str, str] = {}
    commit: str | None = None
    seed: int = 0

    @property
    def budget(self) -> Budget:
        return Budget(self.k, self.max_tokens)

    @property
    def variant(self) -> str:
        """The system, with its parameters."""
        return f"{self.system} ({described(self.params)})" if self.params else self.system


def provenance_of(dataset: Dataset, job: Job, running: Running) -> Provenance:
    is_engine = job.system in (ENGINE, EXTRACTION)
    return Provenance(
        dataset=dataset.name,
        split=dataset.split,
        dataset_hash=dataset.hash,
        only=dataset.only,
        distractors=job.padding,
        probes=job.probes,
        raw_chat=dataset.is_raw_chat,
        repeat=job.repeat,
        system=shown_name(job.system),
        about=running.about,
        params=shown(job.params),
        k=job.budget.k,
        max_tokens=job.budget.max_tokens,
        config=job.config.model_dump(mode="json", exclude={"extraction": {"base_url"}}) if is_engine else None,
        models=running.model_keys,
        packages=_versions(),
        commit=_commit(),
        seed=job.seed,
    )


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

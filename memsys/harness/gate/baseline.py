"""Accepted runs. Each dataset and split has its own, in a folder that is meant to be committed."""

import re
from pathlib import Path

from memsys.core.errors import InvalidInputError
from memsys.harness.replay.calls import ANSWER_K
from memsys.harness.results.runs import BASELINES, METRICS_FILE, Run, RunOrFolder


def accept(run: RunOrFolder) -> Path:
    """Save what the gate needs, less what would differ in every diff."""
    run = Run.load(run)
    if run.failed_calls:
        raise InvalidInputError(f"{run.failed_calls} calls failed in this run, so it cannot be a baseline")
    if run.is_silent:
        raise InvalidInputError("no memory that should come back did in this run, so it cannot be a baseline")
    if run.provenance.only:
        raise InvalidInputError(f"this run has only {run.provenance.only}, so it cannot be the baseline of its split")
    folder = _folder(run)
    provenance = run.provenance.model_copy(update={"config": None, "packages": {}, "commit": None, "cached": False})
    run.model_copy(update={"cost": {}, "slices": {}, "provenance": provenance}).write(folder)
    return folder


def find(run: Run) -> Run | None:
    """The baseline of the same dataset and split; else one with its stories, as a renamed file would."""
    if _folder(run).exists():
        return Run.load(_folder(run))
    hashes = {story.hash for story in run.stories.values()}
    for path in sorted(BASELINES.glob(f"*/{METRICS_FILE}")):
        other = Run.load(path.parent)
        same_names = len(other.stories.keys() & run.stories.keys()) > len(other.stories) / 2
        shares = same_names or any(story.hash in hashes for story in other.stories.values())
        is_alike = other.provenance.distractors == run.provenance.distractors
        if shares and is_alike and other.provenance.budget == run.provenance.budget:
            return other
    return None


def _folder(run: Run) -> Path:
    made = run.provenance
    name = f"{made.dataset}-{made.split}"
    if made.distractors:
        name += f"-{made.distractors}-distractors"
    if made.k != ANSWER_K:
        name += f"-k{made.k}"
    if made.max_tokens:
        name += f"-{made.max_tokens}-tokens"
    return BASELINES / re.sub(r"[^\w-]", "_", name)

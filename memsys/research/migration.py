"""Change a store's embedding model: fit weights for the new one, pass the gate, embed every memory, and switch."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tqdm import tqdm

from memsys.core.errors import InvalidInputError
from memsys.engine import Config, Memory
from memsys.harness.cases.model import Dataset
from memsys.harness.cases.sets.registry import load_dataset
from memsys.harness.evaluate import evaluate
from memsys.harness.gate.gate import gate
from memsys.harness.gate.verdict import Verdict
from memsys.harness.results.publish import new_run_folder
from memsys.models.cache import OutputCache
from memsys.models.spec import ModelSpec
from memsys.research.training.refit import Refitter

# About how many texts recalibration and the default check embed.
_TEXTS_TO_FIT = 11_000


def migrate(
    memory: Memory,
    model: str | None,
    dataset: str,
    margins: Mapping[str, float],
    *,
    out: Path | None,
    dry_run: bool,
    notify: Callable[[str], object],
) -> int:
    """With no `model`, return to the one before. Gives the gate's exit code, and resumes when it is called again."""
    target = _named(model) if model else _standby(memory, must_be_complete=True)
    migration = memory.migration(target)
    estimate = migration.estimate()
    cost = f"about {estimate.seconds:,.0f} s and {estimate.bytes / 1e6:,.1f} MB"
    notify(f"{estimate.memories:,} memories to embed: {cost}.")
    if dry_run:
        if not migration.is_begun:
            seconds = estimate.seconds_per_text * _TEXTS_TO_FIT
            notify(f"Recalibration and the gate come first: at least {seconds:,.0f} s.")
        return 0
    if not migration.is_begun:
        cases, folder = load_dataset(dataset).select(None), out or new_run_folder()
        calibrated = recalibrate(migration.uncalibrated, OutputCache(on_disk=True), folder / "fitted")
        verdict = check(migration.current, calibrated, cases, margins, folder)
        notify(f"{verdict}\nRuns: {folder}")
        if verdict.result:
            notify("The store is unchanged.")
            return verdict.result
        migration.begin(calibrated)
    with tqdm(total=estimate.memories, desc="embedding", unit="memory", delay=2) as bar:
        for count in migration.fill():
            bar.update(count)
    migration.switch()
    notify(f"The store now uses {target.key}. Undo that with --back, or free the old vectors with --finish.")
    return 0


def finish(memory: Memory, *, dry_run: bool) -> ModelSpec:
    """Delete the vectors of the model that is not in use, and return that model."""
    standby = _standby(memory, must_be_complete=False)
    if not dry_run:
        memory.drop_standby()
    return standby


def _named(model: str) -> ModelSpec:
    name, _, revision = model.partition("@")
    return ModelSpec(name=str(Path(name).resolve()) if Path(name).is_dir() else name, revision=revision or "main")


def _standby(memory: Memory, *, must_be_complete: bool) -> ModelSpec:
    standby = memory.store.embedders.spare()
    if standby is None:
        raise InvalidInputError("the store has the vectors of one model only")
    if must_be_complete and standby.state == "building":
        raise InvalidInputError(f"the store never switched to {standby.spec.key}; --finish drops that migration")
    return standby.spec


def recalibrate(config: Config, cache: OutputCache, folder: Path) -> Config:
    """Fitted on the built-in training data, never on the store's memories."""
    config.copy_fitted(folder)
    refitter = Refitter(cache, small=True)
    return refitter.fusion(refitter.association(config.unrestricted(), folder), both_stages=False)


def check(before: Config, after: Config, dataset: Dataset, margins: Mapping[str, float], folder: Path) -> Verdict:
    """Judge the new model with the present one as its baseline. Both runs are left in `folder`."""
    runs = {}
    for name, config in (("before", before), ("after", after)):
        runs[name] = evaluate(dataset, split=dataset.split, config=config.unrestricted(), out=folder / name)
    return gate(runs["after"], runs["before"], margins=margins)

"""What must come before a store changes its embedding model: weights fitted for it, and the gate's consent."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from memsys.engine.config import Config, OrgPolicy
from memsys.harness.cache import OutputCache
from memsys.harness.cases import Dataset
from memsys.harness.evaluate import evaluate
from memsys.harness.fit.refit import Refitter
from memsys.harness.gate import summary
from memsys.harness.gate.rules import Verdict, gate
from memsys.harness.publish import publish
from memsys.harness.systems import default_system


def recalibrate(config: Config, cache: OutputCache, folder: Path) -> Config:
    """Fitted on the built-in train split and LoCoMo's, never on the store's memories."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in Path(config.fitted).glob("*.npz") if config.fitted else ():
        shutil.copy(path, folder)
    refitter, config = Refitter(cache, small=True), _unrestricted(config)
    return refitter.fusion(refitter.association(config, folder), folder, without=())


def check(
    before: Config, after: Config, dataset: Dataset, margins: Mapping[str, float], cache: OutputCache, folder: Path
) -> Verdict:
    """Judge the new model with the present one as its baseline. Both runs are left in `folder`."""
    runs = {}
    for name, config in (("before", before), ("after", after)):
        evaluation = evaluate(dataset, default_system(dataset), _unrestricted(config), cache)
        publish(evaluation, folder / name)
        runs[name] = evaluation.run
    verdict = gate(runs["after"], runs["before"], margins)
    summary.save(verdict, folder / "after")
    return verdict


def _unrestricted(config: Config) -> Config:
    """In shadow mode, both models would recall nothing and so look alike."""
    return config.model_copy(update={"policy": OrgPolicy(), "orgs": {}})

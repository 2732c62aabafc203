"""What must come before a store changes its embedding model: weights fitted for it, and the gate's consent."""

from collections.abc import Mapping
from pathlib import Path

from memsys.engine.config import Config, OrgPolicy
from memsys.engine.fitted import files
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
    files.copy(config.fitted, folder)
    # The cross-encoder's weights too, whatever the config: any preset may open the store later.
    reranker = config.models.reranker or Config.load().models.reranker
    config = _unrestricted(config).replace({"models": {"reranker": reranker and reranker.model_dump()}})
    refitter = Refitter(cache, small=True)
    return refitter.fusion(refitter.association(config, folder), folder, without=())


def check(
    before: Config, after: Config, dataset: Dataset, margins: Mapping[str, float], cache: OutputCache, folder: Path
) -> Verdict:
    """Judge the new model with the present one as its baseline. Both runs are left in `folder`."""
    runs = {}
    after = after.model_copy(update={"models": before.models.model_copy(update={"embedder": after.models.embedder})})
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

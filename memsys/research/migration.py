"""What must come before a store changes its embedding model: weights fitted for it, and the gate's consent."""

from collections.abc import Mapping
from pathlib import Path

from memsys.engine import Config
from memsys.harness.cases.model import Dataset
from memsys.harness.evaluate import evaluate
from memsys.harness.gate.gate import gate
from memsys.harness.gate.verdict import Verdict
from memsys.models.cache import OutputCache
from memsys.research.training.refit import Refitter


def recalibrate(config: Config, cache: OutputCache, folder: Path) -> Config:
    """Fitted on the built-in train split and LoCoMo's, never on the store's memories."""
    config.copy_fitted(folder)
    # The cross-encoder's weights too, whatever the config: any preset may open the store later.
    reranker = config.models.reranker or Config.load().models.reranker
    config = config.unrestricted().replace({"models": {"reranker": reranker and reranker.model_dump()}})
    refitter = Refitter(cache, small=True)
    return refitter.fusion(refitter.association(config, folder), folder, without=())


def check(before: Config, after: Config, dataset: Dataset, margins: Mapping[str, float], folder: Path) -> Verdict:
    """Judge the new model with the present one as its baseline. Both runs are left in `folder`."""
    runs = {}
    after = after.model_copy(update={"models": before.models.model_copy(update={"embedder": after.models.embedder})})
    for name, config in (("before", before), ("after", after)):
        runs[name] = evaluate(dataset, split=dataset.split, config=config.unrestricted(), out=folder / name)
    return gate(runs["after"], runs["before"], margins=margins)

"""Refit parts of the engine for a config, into a folder."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from memsys.engine import Config
from memsys.harness.cases.sets.registry import load_dataset
from memsys.models.cache import OutputCache
from memsys.models.inference import Models
from memsys.research.recording import record, replay_key
from memsys.research.training import classifiers, examples
from memsys.research.training.curriculum import curriculum
from memsys.research.training.fusion import Judged, fit_association, fit_reranking, fit_weights, judged_candidates
from memsys.research.training.stacking import Fitted


class Refitter:
    """Keeps its last replay, so that variants which differ only in weights share it."""

    def __init__(self, cache: OutputCache, *, small: bool) -> None:
        self._cache, self._small = cache, small
        self._judged: tuple[str, list[Judged]] | None = None

    def classifiers(self, config: Config, folder: Path) -> Config:
        """Also writes `held-out.csv`, with how well each classifier does on what it was not fitted on."""
        models, floor = Models(config.models, self._cache), config.write.inference_floor
        stories = load_dataset("stories").select("train").stories
        texts = examples.texts(stories)
        fitted = {
            **classifiers.fit_secrets(texts, models),
            **classifiers.fit_guard(texts, models, floor),
            **classifiers.fit_relations(examples.pairs(stories, models), models, floor),
            **classifiers.fit_extraction(texts, models),
        }
        for name, one in fitted.items():
            one.classifier.save(folder / f"{name}.npz")
        pd.concat({name: _held_out(one) for name, one in fitted.items()}).round(3).to_csv(folder / "held-out.csv")
        return config.replace({"fitted": str(folder.resolve())})

    def association(self, config: Config, folder: Path) -> Config:
        fit_association(Models(config.models, self._cache)).save(folder / "association.npz")
        return config.replace({"fitted": str(folder.resolve())})

    def fusion(self, config: Config, folder: Path, without: Collection[str]) -> Config:
        queries = self._queries(config)
        config = config.replace({"recall": {"weights": fit_weights(queries, without).model_dump()}})
        if config.models.reranker is None:
            return config
        needed, shortlists = fit_reranking(queries, config, Models(config.models, self._cache))
        needed.classifier.save(folder / "needed.npz")
        weights = fit_weights(shortlists, without).model_dump()
        return config.replace({"fitted": str(folder.resolve()), "recall": {"rerank_weights": weights}})

    def _queries(self, config: Config) -> list[Judged]:
        # The quick write path stores nearly the same memories, in a fraction of the time.
        quick = config.replace(
            {"models": {"reranker": False, "nli": False}, "write": Config.load("fast").write.model_dump()}
        )
        if self._judged is None or self._judged[0] != replay_key(quick):
            self._judged = (
                replay_key(quick),
                judged_candidates(record(curriculum(small=self._small), quick, self._cache)),
            )
        return self._judged[1]


def _held_out(fitted: Fitted) -> pd.DataFrame:
    classes = fitted.classifier.classes
    predicted = [classes[best] for best in fitted.held_out.argmax(axis=1)]
    scores = precision_recall_fscore_support(fitted.labels, predicted, labels=classes, zero_division=0)
    return pd.DataFrame(scores, index=["precision", "recall", "f1", "n"], columns=classes).T

"""Refit parts of the engine for a config, into a folder."""

from collections.abc import Collection
from pathlib import Path

from memsys.engine import Config
from memsys.models.cache import OutputCache
from memsys.models.inference import Models
from memsys.research.recording import record, replay_key
from memsys.research.training.curriculum import curriculum
from memsys.research.training.fusion import Judged, fit_association, fit_weights, judged_candidates, shortlists


class Refitter:
    """Keeps its last replay, so that variants which differ only in weights share it."""

    def __init__(self, cache: OutputCache, *, small: bool) -> None:
        self._cache, self._small = cache, small
        self._judged: dict[bool, tuple[str, list[Judged]]] = {}

    def association(self, config: Config, folder: Path) -> Config:
        fit_association(Models(config.models, self._cache), small=self._small).save(folder / "association.npz")
        return config.replace({"fitted": str(folder.resolve())})

    def fusion(self, config: Config, without: Collection[str] = (), *, both_stages: bool = True) -> Config:
        first = fit_weights(self._queries(config.replace({"models": {"reranker": False}})), without)
        config = config.replace({"recall": {"weights": first.model_dump()}})
        if config.models.reranker is None or not both_stages:
            return config
        second = fit_weights(shortlists(self._queries(config)), without)
        return config.replace({"recall": {"rerank_weights": second.model_dump()}})

    def _queries(self, config: Config) -> list[Judged]:
        stage = config.models.reranker is not None
        if self._judged.get(stage, ("",))[0] != replay_key(config):
            recordings = record(curriculum(small=self._small, reranked=stage), config, self._cache)
            self._judged[stage] = replay_key(config), judged_candidates(recordings)
        return self._judged[stage][1]

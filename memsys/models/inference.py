"""Run the models of a config."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from memsys.core.errors import ModelError
from memsys.core.records import Vectors
from memsys.models.download import Kind, disable_telemetry, model_folder
from memsys.models.spec import AdaptedSpec, ModelsConfig, ModelSpec
from memsys.models.tasks import Pair

if TYPE_CHECKING:
    from memsys.models.network import Network

Input = TypeVar("Input", str, Pair)


class OutputCache(Protocol):
    """Remembers model outputs by content. For evaluation only: in real use it would outlive `forget`."""

    def fetch(
        self, model: str, inputs: Sequence[Input], compute: Callable[[Sequence[Input]], list[Vectors]]
    ) -> list[Vectors]: ...


class Models:
    """Each loads on first use, and is shared within the process."""

    def __init__(self, config: ModelsConfig, cache: OutputCache | None = None) -> None:
        self.config = config
        self.calls = 0
        """How many inputs the models were asked for, cached or not."""
        self._cache = cache

    def embed(self, texts: Sequence[str], model: ModelSpec | None = None, *, int8: bool = False) -> list[Vectors]:
        """For each text, one unit vector per window: a text past the model's length is split, not cut.

        `int8` is twice as quick and a little rougher, and differs between CPUs.
        """
        spec = model or self.config.embedder
        key = f"{spec.key} int8" if int8 else spec.key
        return self._run(key, texts, lambda some: _network(spec, "embedder", int8).embed(some))

    def rerank(self, pairs: Sequence[Pair]) -> Vectors:
        """For each (query, text), a row with the logit of the reranker as it was downloaded."""
        if (spec := self.config.reranker) is None:
            raise ModelError("this config has no reranker")
        return np.concatenate(self._run(spec.key, pairs, lambda some: _network(spec, "reranker", False).rerank(some)))

    def classify(self, pairs: Sequence[Pair], model: AdaptedSpec, *, int8: bool, by_token: bool) -> list[Vectors]:
        key = f"{model.key} {int8=} {by_token=}"
        return self._run(key, pairs, lambda some: _network(model, "adapted", int8).classify(some, by_token=by_token))

    def _run(
        self, key: str, inputs: Sequence[Input], compute: Callable[[Sequence[Input]], list[Vectors]]
    ) -> list[Vectors]:
        if not inputs:
            return []
        self.calls += len(inputs)
        return self._cache.fetch(key, inputs, compute) if self._cache else compute(inputs)


@lru_cache(maxsize=8)
def _network(spec: ModelSpec, kind: Kind, int8: bool) -> "Network":
    disable_telemetry()
    from memsys.models.network import Network

    folder = model_folder(spec, kind)
    try:
        return Network(folder, int8=int8)
    except Exception as error:
        raise ModelError(f"cannot load {spec.name}; delete {folder} to fetch it again") from error

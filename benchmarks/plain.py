"""The same models on plain sentence-transformers: the reference for speed, and what a local peer ships with."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from memsys.core.errors import ModelError
from memsys.core.records import Vectors
from memsys.models.inference import Models
from memsys.models.spec import ModelSpec
from memsys.models.tasks import Pair


class PlainModels(Models):
    def encode(self, texts: str | Sequence[str]) -> Vectors:
        return np.asarray(self._embedder.encode(texts, show_progress_bar=False))

    def embed(self, texts: Sequence[str], model: ModelSpec | None = None, *, int8: bool = False) -> list[Vectors]:
        return list(self.encode(texts)[:, None])

    def rerank(self, pairs: Sequence[Pair]) -> Vectors:
        logits = self._reranker.predict(list(pairs), activation_fn=lambda logit: logit, show_progress_bar=False)
        return np.asarray(logits)[:, None]

    @cached_property
    def _embedder(self) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(self.config.embedder.name, revision=self.config.embedder.revision, device="cpu")

    @cached_property
    def _reranker(self) -> Any:
        from sentence_transformers import CrossEncoder

        if (spec := self.config.reranker) is None:
            raise ModelError("this config has no reranker")
        return CrossEncoder(spec.name, revision=spec.revision, device="cpu")

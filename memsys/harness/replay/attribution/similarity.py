"""How alike a text is to each of a story's writes, by an embedding model and by shared words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from memsys.core.records import Floats, Rows, Vectors
from memsys.harness.replay.attribution.wording import parts, weights
from memsys.models.inference import Models, OutputCache
from memsys.models.spec import ModelsConfig, ModelSpec
from memsys.text.values import normalise, values

# Pinned here, so that no verdict changes with the engine's config.
EMBEDDER = ModelSpec(
    name="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    download_mb=485,
)
# Fitted on the train split of datasets/rewordings.
_WHOLE, _BEST_PART, _TEXT_WORDS, _WRITE_WORDS, _VALUES = 0.6, 0.4, 0.45, 0.65, 0.45
# Keeps one shared word of a very short text from counting as all of it.
_SMOOTHING = 0.5
_MOST_CHARS = 10_000


class Similarity:
    """Unrelated texts score about .2, a translation about .8, and the same words about 2."""

    def __init__(self, texts: Sequence[str], cache: OutputCache | None) -> None:
        self._texts, self._models = texts, Models(ModelsConfig(embedder=EMBEDDER), cache)
        self._scores: dict[str, Floats] = {}
        self._vectors: dict[str, Vectors] = {}

    def __call__(self, some: Sequence[str]) -> Floats:
        """A row for each of these, and a column for each write."""
        self._embed(some)
        for text in some:
            if text not in self._scores:
                self._scores[text] = self._by_model(text) + self._by_words(text)
        return np.array([self._scores[text] for text in some])

    def cosines(self, text: str, others: Sequence[str]) -> list[float]:
        self._embed([text, *others])
        return [float((self._vectors[text] @ self._vectors[other].T).max()) for other in others]

    def _embed(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors |= zip(new, self._models.embed([text[:_MOST_CHARS] for text in new]), strict=True)

    def _by_model(self, text: str) -> Floats:
        vectors, starts = self._parts
        cosines = (vectors @ self._vectors[text].T).max(axis=1)
        return np.asarray(_WHOLE * cosines[starts] + _BEST_PART * np.maximum.reduceat(cosines, starts), np.float64)

    def _by_words(self, text: str) -> Floats:
        scores, normalised = np.zeros(len(self._texts)), normalise(text)
        own, stated = weights(normalised), values(normalised)
        total = sum(own.values()) + _SMOOTHING
        for term, weight in own.items():
            for column, share in self._by_term.get(term, {}).items():
                scores[column] += _TEXT_WORDS * weight / total + _WRITE_WORDS * share
        for value in stated:
            scores[self._by_value.get(value, [])] += _VALUES / (len(stated) + _SMOOTHING)
        return scores

    @cached_property
    def _parts(self) -> tuple[Vectors, Rows]:
        """The vectors of every write's parts, and the row at which each write's begin."""
        self._embed(part for text in self._texts for part in parts(text))
        blocks = [np.concatenate([self._vectors[part] for part in parts(text)]) for text in self._texts]
        return np.concatenate(blocks), np.cumsum([0, *map(len, blocks[:-1])])

    @cached_property
    def _by_term(self) -> Mapping[str, Mapping[int, float]]:
        """The writes that hold a term, each with the term's share of its weight."""
        index = defaultdict[str, dict[int, float]](dict)
        for column, text in enumerate(self._texts):
            own = weights(normalise(text))
            total = sum(own.values()) + _SMOOTHING
            for term, weight in own.items():
                index[term][column] = weight / total
        return index

    @cached_property
    def _by_value(self) -> Mapping[str, list[int]]:
        index = defaultdict(list)
        for column, text in enumerate(self._texts):
            for value in values(normalise(text)):
                index[value].append(column)
        return index

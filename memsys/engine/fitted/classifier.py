"""A classifier that runs on numpy alone."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memsys.core.errors import ModelError
from memsys.core.records import Floats, Vectors
from memsys.engine.fitted import files
from memsys.models.spec import ModelSpec

HASH_BUCKETS = 2**17

Features = Mapping[str, NDArray[Any]]
"""Blocks by name. Integers are the buckets of hashed features; floats are plain values."""
DIRECT = "direct"
"""The block that skips the experts and goes straight to the final network."""


def hashed(features: Iterable[str]) -> NDArray[np.int32]:
    return np.array(sorted({code % HASH_BUCKETS for code in map(zlib.crc32, map(str.encode, features))}), np.int32)


@dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between them. One layer is a logistic regression."""

    layers: list[tuple[Vectors, Vectors]]

    def logits(self, rows: Any) -> Vectors:
        """For a matrix, dense or sparse, or for a list of blocks."""
        (weights, bias), *rest = self.layers
        if isinstance(rows, list) and rows[0].dtype.kind == "i":
            sums = [_ones(len(block)) @ weights.take(block, 0) for block in rows]
            values = np.array(sums) + bias
        else:
            values = rows @ weights + bias
        for weights, bias in rest:
            values = np.maximum(values, 0) @ weights + bias
        return np.asarray(values - values.sum(axis=-1, keepdims=True) / values.shape[-1])


@lru_cache(maxsize=512)
def _ones(count: int) -> Vectors:
    """Scaled to unit length."""
    return np.full(count, max(count, 1) ** -0.5, np.float32)


@dataclass(frozen=True)
class Classifier:
    """One expert per block of features, and a final network that weighs their opinions."""

    classes: list[str]
    experts: dict[str, Network]
    final: Network
    models: dict[str, ModelSpec]
    """The models, by role, whose outputs it was fitted on. It must be given outputs of the same ones."""

    def chances(self, features: Features) -> dict[str, float]:
        return dict(zip(self.classes, self._chances([features])[0].tolist(), strict=True))

    def chance_of(self, label: str, examples: Sequence[Features]) -> Floats:
        return self._chances(examples)[:, self.classes.index(label)].astype(np.float64) if examples else np.empty(0)

    def _chances(self, examples: Sequence[Features]) -> Vectors:
        opinions = [expert.logits([one[block] for one in examples]) for block, expert in self.experts.items()]
        logits = self.final.logits(np.concatenate([*opinions, [one[DIRECT] for one in examples]], axis=1))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def check_fitted_on(self, role: str, model: ModelSpec | None) -> Self:
        if model is None or model.key != self.models[role].key:
            raise ModelError(f"the classifiers were fitted on {self.models[role].key} as {role}; fit them again")
        return self

    def save(self, path: Path) -> None:
        networks = {**self.experts, DIRECT: self.final}
        about = {
            "classes": self.classes,
            "depths": {block: len(network.layers) for block, network in networks.items()},
            "models": {role: spec.model_dump() for role, spec in self.models.items()},
        }
        arrays = {
            f"{block}.{depth}.{part}": array.astype(np.float16 if len(array) == HASH_BUCKETS else np.float32)
            for block, network in networks.items()
            for depth, layer in enumerate(network.layers)
            for part, array in zip(("weights", "bias"), layer, strict=True)
        }
        files.save(path, about, arrays)


@lru_cache(maxsize=24)
def classifier(name: str, folder: str | None) -> Classifier:
    about, arrays = files.read(folder, name)
    networks = {
        block: Network([(arrays[f"{block}.{n}.weights"], arrays[f"{block}.{n}.bias"]) for n in range(depth)])
        for block, depth in about["depths"].items()
    }
    final = networks.pop(DIRECT)
    return Classifier(about["classes"], networks, final, {role: ModelSpec(**v) for role, v in about["models"].items()})

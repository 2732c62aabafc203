"""A classifier that runs on numpy alone."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memsys.engine.config import ModelSpec
from memsys.engine.errors import ModelError
from memsys.engine.fitted import files
from memsys.engine.records import Vectors

HASH_BUCKETS = 2**17

Features = Mapping[str, NDArray[Any]]
"""Blocks by name. Integers are the buckets of hashed features; floats are plain values."""
DIRECT = "direct"
"""The block that skips the experts and goes straight to the final network."""


def hashed(features: Iterable[str]) -> NDArray[np.int32]:
    return np.array(sorted({zlib.crc32(feature.encode()) % HASH_BUCKETS for feature in features}), np.int32)


@dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between them. One layer is a logistic regression."""

    layers: list[tuple[Vectors, Vectors]]

    def logits(self, block: NDArray[Any]) -> Vectors:
        (weights, bias), *rest = self.layers
        if block.dtype.kind == "i":
            values = weights[block].sum(axis=0) / np.float32(max(len(block), 1) ** 0.5) + bias
        else:
            values = block @ weights + bias
        for weights, bias in rest:
            values = np.maximum(values, 0) @ weights + bias
        return np.asarray(values - values.sum(axis=-1, keepdims=True) / values.shape[-1])


@dataclass(frozen=True)
class Classifier:
    """One expert per block of features, and a final network that weighs their opinions."""

    classes: list[str]
    experts: dict[str, Network]
    final: Network
    models: dict[str, ModelSpec]
    """The models, by role, whose outputs it was fitted on. It must be given outputs of the same ones."""

    def chances(self, features: Features) -> dict[str, float]:
        opinions = [expert.logits(features[block]) for block, expert in self.experts.items()]
        logits = self.final.logits(np.concatenate([*opinions, features[DIRECT]]))
        odds = np.exp(logits - logits.max())
        return dict(zip(self.classes, (odds / odds.sum()).tolist(), strict=True))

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

"""Small fitted classifiers, stored as plain arrays. `memsys fit` trains them."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memsys.engine.config import ModelSpec, WriteConfig
from memsys.engine.errors import ModelError
from memsys.engine.records import Vectors

FITTED_FORMAT = 1
SHIPPED = Path(__file__).with_name("fitted")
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
        return np.asarray(values - values.mean(axis=-1, keepdims=True))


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

    def save(self, path: Path) -> None:
        networks = {**self.experts, DIRECT: self.final}
        about = {
            "format": FITTED_FORMAT,
            "classes": self.classes,
            "depths": {block: len(network.layers) for block, network in networks.items()},
            "models": {role: spec.model_dump() for role, spec in self.models.items()},
        }
        arrays: dict[str, Any] = {
            f"{block}.{depth}.{part}": array.astype(np.float32 if block == DIRECT else np.float16)
            for block, network in networks.items()
            for depth, layer in enumerate(network.layers)
            for part, array in zip(("weights", "bias"), layer, strict=True)
        }
        np.savez_compressed(path, about=json.dumps(about), **arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            arrays = dict(np.load(path, allow_pickle=False))
            about = json.loads(str(arrays.pop("about")))
        except (OSError, ValueError, KeyError) as error:
            raise ModelError(f"cannot read the classifier {path} ({type(error).__name__})") from error
        if about["format"] != FITTED_FORMAT:
            raise ModelError(f"{path} has format {about['format']}; this memsys reads format {FITTED_FORMAT}")
        arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        networks = {
            block: Network([(arrays[f"{block}.{n}.weights"], arrays[f"{block}.{n}.bias"]) for n in range(depth)])
            for block, depth in about["depths"].items()
        }
        final = networks.pop(DIRECT)
        return cls(about["classes"], networks, final, {role: ModelSpec(**v) for role, v in about["models"].items()})


def fitted(name: str, config: WriteConfig) -> Classifier:
    return _read(config.fitted or SHIPPED, name)


@lru_cache(maxsize=16)
def _read(folder: str | Path, name: str) -> Classifier:
    return Classifier.read(Path(folder, f"{name}.npz"))

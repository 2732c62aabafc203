"""Run the embedding, reranking and inference models on ONNX Runtime."""

import json
import os
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np

from memsys.engine.config import ModelsConfig, ModelSpec
from memsys.engine.errors import ModelError
from memsys.engine.records import Vectors
from memsys.engine.text.download import Kind, disable_telemetry, model_folder

Pair = tuple[str, str]
Input = TypeVar("Input", str, Pair)

_TOKENS_PER_BATCH = 768
_WINDOW_OVERLAP = 16


class OutputCache(Protocol):
    """Remembers model outputs by content. For evaluation only: in real use it would outlive `forget`."""

    def fetch(
        self, model: str, inputs: Sequence[Input], compute: Callable[[Sequence[Input]], list[Vectors]]
    ) -> list[Vectors]: ...


class Models:
    """The models of one config. Each loads on first use, and is shared within the process."""

    def __init__(self, config: ModelsConfig, cache: OutputCache | None = None) -> None:
        self.config = config
        self.calls = 0
        """How many inputs the models were asked for, cached or not."""
        self._cache = cache

    def embed(self, texts: Sequence[str], model: ModelSpec | None = None) -> list[Vectors]:
        """For each text, one unit vector per window: a text past the model's length is split, not cut."""
        network = _network(model or self.config.embedder, "embedder")
        return self._run(network, texts, network.embed)

    def rerank(self, pairs: Sequence[Pair]) -> Vectors:
        """The cross-encoder's relevance logit for each (query, text), then its inner states."""
        return self._classify(self.config.reranker, pairs)

    def infer(self, pairs: Sequence[Pair]) -> Vectors:
        """For each (premise, hypothesis), the inference model's three logits, then its inner states."""
        return self._classify(self.config.nli, pairs)

    def _classify(self, spec: ModelSpec | None, pairs: Sequence[Pair]) -> Vectors:
        if spec is None:
            raise ModelError("this config has no such model")
        network = _network(spec, "classifier")
        return np.concatenate(self._run(network, pairs, network.classify))

    def _run(
        self, network: "_Network", inputs: Sequence[Input], compute: Callable[[Sequence[Input]], list[Vectors]]
    ) -> list[Vectors]:
        self.calls += len(inputs)
        return self._cache.fetch(network.spec.key, inputs, compute) if self._cache else compute(inputs)


class _Network:
    def __init__(self, spec: ModelSpec, kind: Kind) -> None:
        self.spec = spec
        self._kind = kind

    def embed(self, texts: Sequence[str]) -> list[Vectors]:
        windows = [[first, *first.overflowing] for first in self._tokenizer.encode_batch(list(texts))]
        if not windows:
            return []
        vectors = self._forward([window for text in windows for window in text])
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return np.split(vectors, np.cumsum([len(text) for text in windows])[:-1])

    def classify(self, pairs: Sequence[Pair]) -> list[Vectors]:
        return list(self._forward(self._tokenizer.encode_batch(list(pairs)))[:, None])

    def _forward(self, encodings: Sequence[Any]) -> Vectors:
        """Run in batches of similar length, which wastes little on padding."""
        session = self._session
        order = sorted(range(len(encodings)), key=lambda index: -len(encodings[index]))
        outputs: list[Vectors] = []
        while len(outputs) < len(order):
            length = len(encodings[order[len(outputs)]])
            batch = [encodings[i] for i in order[len(outputs) :][: max(1, _TOKENS_PER_BATCH // length)]]
            batch = [encoding for encoding in batch if len(encoding) >= 0.8 * length]
            for encoding in batch:
                encoding.pad(length, pad_id=self._info["pad_id"])
            arrays = {
                "input_ids": [encoding.ids for encoding in batch],
                "attention_mask": [encoding.attention_mask for encoding in batch],
                "token_type_ids": [encoding.type_ids for encoding in batch],
            }
            feed = {wanted.name: np.array(arrays[wanted.name], np.int64) for wanted in session.get_inputs()}
            try:
                outputs.extend(session.run(None, feed)[0])
            except Exception as error:
                raise ModelError(f"{self.spec.name} failed to run ({type(error).__name__})") from error
        return np.stack(outputs)[np.argsort(order)]

    @cached_property
    def _info(self) -> dict[str, Any]:
        return dict(json.loads((model_folder(self.spec, self._kind) / "info.json").read_text("utf-8")))

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(model_folder(self.spec, self._kind) / "tokenizer.json"))
        tokenizer.no_padding()
        overlap = _WINDOW_OVERLAP if self._kind == "embedder" else 0
        tokenizer.enable_truncation(self._info["max_length"], stride=overlap)
        return tokenizer

    @cached_property
    def _session(self) -> Any:
        disable_telemetry()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # The usual way to share cores between processes, which ONNX Runtime does not read by itself.
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        # Three models take turns on the same cores; a pool that spins while idle starves the others.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        folder = model_folder(self.spec, self._kind)
        try:
            return onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        except Exception as error:
            raise ModelError(f"cannot load {self.spec.name}; delete {folder} to fetch it again") from error


_network = lru_cache(maxsize=6)(_Network)

"""One converted model, run on ONNX Runtime."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from memsys.core.errors import ModelError
from memsys.core.records import Vectors
from memsys.models.subwords import Subwords, Window
from memsys.models.tasks import Pair
from memsys.models.threads import on_all_cores

_TOKENS_PER_BATCH = 96
_TOKENS_PER_GPU_BATCH = 4096
_WINDOW_OVERLAP = 16
_GPUS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")
_CPU = "CPUExecutionProvider"


class Network:
    """With `int8`, it runs the 8-bit graph where the folder has one, unless there is a GPU."""

    def __init__(self, folder: Path, *, int8: bool) -> None:
        self._folder = folder
        self._info = json.loads((folder / "info.json").read_text("utf-8"))
        self._subwords = Subwords(folder, self._info["max_length"], _WINDOW_OVERLAP if "dimension" in self._info else 0)
        self._wants_int8 = int8 and (folder / "int8.onnx").exists()

    def embed(self, texts: Sequence[str]) -> list[Vectors]:
        if not (windows := self._subwords.windows(texts)):
            return []
        vectors = np.stack(self._forward([window for text in windows for window in text]))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return np.split(vectors, np.cumsum([len(text) for text in windows])[:-1])

    def rerank(self, pairs: Sequence[Pair]) -> list[Vectors]:
        return [logits[None] for logits in self._forward(self._subwords.pairs(pairs))]

    def classify(self, pairs: Sequence[Pair], *, by_token: bool) -> list[Vectors]:
        """A row of logits for the pair; then, `by_token`, one for each token of its second text.

        Each row ends with where its token starts and ends.
        """
        windows, found = self._subwords.pairs(pairs), []
        for window, logits in zip(windows, self._forward(windows), strict=True):
            rows = [0, *(n for n, text in enumerate(window.encoding.sequence_ids) if text == 1)] if by_token else [0]
            offsets = np.array(window.encoding.offsets, np.float32)[rows] if by_token else np.zeros((1, 2), np.float32)
            found.append(np.hstack([logits[rows], offsets]))
        return found

    def _forward(self, windows: Sequence[Window]) -> list[Vectors]:
        session, batch_tokens = self._session
        names, outputs = [one.name for one in session.get_inputs()], dict[int, Vectors]()

        def run(batch: list[int]) -> None:
            ids = np.array([windows[place].ids for place in batch], np.int64)
            types = np.array([windows[place].type_ids for place in batch], np.int64)
            arrays = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": types}
            try:
                outputs.update(zip(batch, session.run(None, {name: arrays[name] for name in names})[0], strict=True))
            except Exception as error:
                raise ModelError(f"the model in {self._folder} failed to run ({type(error).__name__})") from error

        on_all_cores(run, list(_batches([len(one.ids) for one in windows], batch_tokens)))
        return [outputs[place] for place in range(len(windows))]

    @cached_property
    def _session(self) -> tuple[Any, int]:
        """The session, and how many tokens it takes at once."""
        if gpus := [name for name in _GPUS if name in onnxruntime.get_available_providers()]:
            session = self._load("model.onnx", [*gpus, _CPU])
            # A build for a GPU falls back to the CPU on a machine without one.
            if session.get_providers() != [_CPU]:
                return session, _TOKENS_PER_GPU_BATCH
        if not self._wants_int8:
            return self._load("model.onnx", [_CPU]), _TOKENS_PER_BATCH
        return self._load("int8.onnx", [_CPU], avoid_overflow=self._overflows()), _TOKENS_PER_BATCH

    def _overflows(self) -> bool:
        """On x86 without VNNI, the quick 8-bit product saturates. The other is half as fast, so it is no default."""
        probe = self._load("overflow.onnx", [_CPU])
        [error] = probe.run(None, {"tokens": np.full(probe.get_inputs()[0].shape, 255, np.uint8)})
        return bool(error.any())

    def _load(self, graph: str, providers: list[str], *, avoid_overflow: bool = False) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Inputs are short, and a core for each batch is far quicker than all cores for each product.
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.x64quantprecision", f"{avoid_overflow:d}")
        try:
            return onnxruntime.InferenceSession(self._folder / graph, options, providers)
        except Exception as error:
            raise ModelError(
                f"cannot load the model in {self._folder}; delete that folder to fetch it again"
            ) from error


def _batches(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Places of equal length, since padding would change a result. The longest go first, so that cores end together."""
    longest_first = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    for length, group in groupby(longest_first, lengths.__getitem__):
        places, size = list(group), max(most_tokens // length, 1)
        yield from (places[start : start + size] for start in range(0, len(places), size))

"""One converted model, run on ONNX Runtime."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from memsys.core.errors import ModelError
from memsys.core.records import Vectors
from memsys.models.subwords import Subwords, Window
from memsys.models.tasks import Pair

_TOKENS_PER_BATCH = 768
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
        """Run in batches of similar length, which wastes little on padding."""
        session, is_int8 = self._session
        order = sorted(range(len(windows)), key=lambda index: -len(windows[index].ids))
        outputs: list[Vectors] = []
        while len(outputs) < len(order):
            length = len(windows[order[len(outputs)]].ids)
            # int8 results would vary with the batch.
            size = 1 if is_int8 else max(1, _TOKENS_PER_BATCH // length)
            batch = (windows[index] for index in order[len(outputs) : len(outputs) + size])
            arrays = self._padded([window for window in batch if len(window.ids) >= 0.8 * length], length)
            try:
                outputs.extend(session.run(None, {one.name: arrays[one.name] for one in session.get_inputs()})[0])
            except Exception as error:
                raise ModelError(f"the model in {self._folder} failed to run ({type(error).__name__})") from error
        return [outputs[place] for place in np.argsort(order)]

    def _padded(self, batch: Sequence[Window], length: int) -> dict[str, Any]:
        ids = np.full((len(batch), length), self._info["pad_id"], np.int64)
        mask, types = np.zeros_like(ids), np.zeros_like(ids)
        for row, window in enumerate(batch):
            end = len(window.ids)
            ids[row, :end], mask[row, :end], types[row, :end] = window.ids, 1, window.type_ids
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}

    @cached_property
    def _session(self) -> tuple[Any, bool]:
        """The session, and whether it is the 8-bit one."""
        if gpus := [name for name in _GPUS if name in onnxruntime.get_available_providers()]:
            session = self._load("model.onnx", [*gpus, _CPU])
            # A build for a GPU falls back to the CPU on a machine without one.
            if session.get_providers() != [_CPU] or not self._wants_int8:
                return session, False
        if not self._wants_int8:
            return self._load("model.onnx", [_CPU]), False
        return self._load("int8.onnx", [_CPU], avoid_overflow=self._overflows()), True

    def _overflows(self) -> bool:
        """On x86 without VNNI, the quick 8-bit product saturates. The other is half as fast, so it is no default."""
        probe = self._load("overflow.onnx", [_CPU])
        [error] = probe.run(None, {"tokens": np.full(probe.get_inputs()[0].shape, 255, np.uint8)})
        return bool(error.any())

    def _load(self, graph: str, providers: list[str], *, avoid_overflow: bool = False) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # The usual way to share cores between processes, which ONNX Runtime does not read by itself.
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        # The models take turns on the same cores; a pool that spins while idle starves the others.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.x64quantprecision", f"{avoid_overflow:d}")
        try:
            return onnxruntime.InferenceSession(self._folder / graph, options, providers)
        except Exception as error:
            raise ModelError(
                f"cannot load the model in {self._folder}; delete that folder to fetch it again"
            ) from error

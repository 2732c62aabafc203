"""Convert a Hugging Face model to ONNX, once. Run as a process of its own, so that torch never stays loaded."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from memsys.models import subwords
from memsys.models.network import Network
from memsys.models.quantise import quantise, save_overflow_probe
from memsys.models.tasks import MAX_TOKENS

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
_SAMPLES = [
    "Where do I live?",
    "We moved to Porto in May 2024, after nine years abroad.",
    "Não como carne.",
    "我住在杭州。",
]
_LEAST_AGREEMENT = 0.99


def export(kind: str, snapshot: str, folder: Path, *adapter: str) -> None:
    """Write the graphs, the tokenizer and `info.json` into `folder`."""
    loaders: dict[str, Callable[..., Loaded]] = {"embedder": _embedder, "reranker": _reranker, "adapted": _adapted}
    model, tokenizer, forward, info = loaders[kind](snapshot, *adapter)

    class Graph(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: Any) -> Any:
            return forward(dict(zip(INPUTS, inputs, strict=True)))

    sample = tokenizer(["two words", "one"], padding=True, return_tensors="pt", return_token_type_ids=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        traced = f"{scratch}/model.onnx"
        torch.onnx.export(
            Graph().eval(),
            tuple(sample[name] for name in INPUTS),
            traced,
            input_names=INPUTS,
            dynamic_axes={name: {0: "batch", 1: "length"} for name in INPUTS},
            opset_version=17,
            dynamo=False,
        )
        # External weights are memory-mapped, so unused rows of the large vocabulary table are never read.
        onnx.save(onnx.load(traced), folder / "model.onnx", save_as_external_data=True, location="weights")
    subwords.save(tokenizer.backend_tokenizer, folder)
    (folder / "info.json").write_text(json.dumps(info), "utf-8")
    if kind != "reranker":
        quantise(folder / "model.onnx", folder / "int8.onnx")
        save_overflow_probe(folder / "overflow.onnx")
    if kind == "embedder":
        _check_int8(folder)


def _check_int8(folder: Path) -> None:
    """Some embedders do not survive quantisation, and go without."""
    exact, rough = (np.vstack(Network(folder, int8=int8).embed(_SAMPLES)) for int8 in (False, True))
    if not (exact * rough).sum(axis=1).min() >= _LEAST_AGREEMENT:
        (folder / "int8.onnx").unlink()


Loaded = tuple[Any, Any, Callable[[dict[str, Any]], Any], dict[str, Any]]


def _embedder(snapshot: str) -> Loaded:
    from sentence_transformers import SentenceTransformer

    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    model = SentenceTransformer(snapshot, device="cpu", model_kwargs=options)
    info = {"max_length": model.max_seq_length, "dimension": len(model.encode("one"))}
    return model, model.tokenizer, lambda inputs: model(inputs)["sentence_embedding"], info


def _reranker(snapshot: str) -> Loaded:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(
        snapshot, dtype=torch.float32, attn_implementation="eager"
    )
    return model, AutoTokenizer.from_pretrained(snapshot), lambda inputs: model(**inputs).logits, {"max_length": 256}


def _adapted(snapshot: str, adapter: str) -> Loaded:
    from transformers import AutoTokenizer

    from memsys.models.adapter import AdaptedEncoder

    model = AdaptedEncoder.load(snapshot, Path(adapter), "eager").merge()

    def forward(inputs: dict[str, Any]) -> Any:
        return model(inputs["input_ids"], inputs["attention_mask"])

    return model, AutoTokenizer.from_pretrained(snapshot), forward, {"max_length": MAX_TOKENS}


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])

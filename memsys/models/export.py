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

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
_SAMPLES = [
    "Where do I live?",
    "We moved to Porto in May 2024, after nine years abroad.",
    "Não como carne.",
    "我住在杭州。",
]
_LEAST_AGREEMENT = 0.99


def export(kind: str, snapshot: str, folder: Path) -> None:
    """Write the graphs, the tokenizer and `info.json` into `folder`."""
    model, tokenizer, forward, info = _embedder(snapshot) if kind == "embedder" else _classifier(snapshot)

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
    (folder / "info.json").write_text(json.dumps({**info, "pad_id": tokenizer.pad_token_id}), "utf-8")
    if kind == "embedder":
        _add_int8(folder)


def _add_int8(folder: Path) -> None:
    """Some models do not survive quantisation, and go without."""
    quantise(folder / "model.onnx", folder / "int8.onnx")
    save_overflow_probe(folder / "overflow.onnx")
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


def _classifier(snapshot: str) -> Loaded:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(
        snapshot, dtype=torch.float32, attn_implementation="eager"
    )

    def forward(inputs: dict[str, Any]) -> Any:
        output = model(**inputs, output_hidden_states=True)
        # The last layer knows little but the model's own task. Fitted classifiers learn more from earlier ones.
        states, mask = output.hidden_states, inputs["attention_mask"][:, :, None]
        mean = (states[len(states) * 2 // 3] * mask).sum(dim=1) / mask.sum(dim=1)
        return torch.cat([output.logits, states[-1][:, 0], states[len(states) * 3 // 4][:, 0], mean], dim=1)

    info = {"max_length": 256}
    return model, AutoTokenizer.from_pretrained(snapshot), forward, info


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2], Path(sys.argv[3]))

"""A pretrained encoder with low-rank adapters (LoRA) and the heads of `tasks.py`. Only what was trained is saved."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch.nn import Linear
from torch.nn.utils import parametrize
from transformers import AutoModel, AutoModelForSequenceClassification

from memsys.models.tasks import HEADS, PAIR_HEADS

ADAPTER_FORMAT = 1

_SEPARATOR = 2
_RARE = -3.0


class _LowRank(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, outputs: int, inputs: int, rank: int) -> None:
        super().__init__()
        self.down = torch.nn.Parameter(torch.randn(rank, inputs) / inputs**0.5)
        self.up = torch.nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, weight: Any) -> Any:
        return weight + self.up @ self.down


class AdaptedEncoder(torch.nn.Module):  # type: ignore[misc]
    """The first `layers` of a base model. Its own matrices and its vocabulary stay as they were downloaded."""

    def __init__(self, base: str, layers: int, rank: int, attention: str = "sdpa") -> None:
        super().__init__()
        self.layers, self.rank = layers, rank
        self.encoder = AutoModel.from_pretrained(
            base, num_hidden_layers=layers, add_pooling_layer=False, dtype=torch.float32, attn_implementation=attention
        )
        for parameter in self.encoder.parameters():
            parameter.requires_grad = parameter.ndim == 1
        for one in [module for module in self.encoder.modules() if isinstance(module, Linear)]:
            parametrize.register_parametrization(one, "weight", _LowRank(one.out_features, one.in_features, rank))
        width = self.encoder.config.hidden_size
        # Which text a token is in, and whether the other has it too: few layers learn that slowly by themselves.
        self.marks = torch.nn.Parameter(torch.zeros(4, width))
        self.pair_head = torch.nn.Sequential(Linear(width, width), torch.nn.Tanh(), Linear(width, len(PAIR_HEADS)))
        self.token_head = torch.nn.Sequential(Linear(2 * width, width), torch.nn.GELU(), Linear(width, len(HEADS)))
        with torch.no_grad():
            self.pair_head[-1].bias.fill_(_RARE)
            self.token_head[-1].weight.zero_()
            self.token_head[-1].bias[len(PAIR_HEADS) :] = _RARE

    def start_from_reranker(self, base: str) -> None:
        """So that `relevant` begins as the reranker's own score."""
        own = AutoModelForSequenceClassification.from_pretrained(base, num_hidden_layers=1).classifier
        self.pair_head[0].load_state_dict(own.dense.state_dict())
        with torch.no_grad():
            self.pair_head[-1].weight[0], self.pair_head[-1].bias[0] = own.out_proj.weight[0], own.out_proj.bias[0]

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        """For each token, the logits of the whole pair and then its own."""
        is_token = attention_mask > 0
        is_second = (input_ids == _SEPARATOR).long().cumsum(1) > 1
        is_shared = (input_ids[:, :, None] == input_ids[:, None]) & (is_second[:, :, None] != is_second[:, None])
        kinds = 2 * is_second.long() + (is_shared & is_token[:, None]).long().sum(2).clamp(max=1)
        marks = (kinds[..., None] == torch.arange(4, device=kinds.device)).float() @ self.marks
        states, hidden = [self.encoder.embeddings(input_ids) + marks], (1 - is_token.float()) * -1e4
        for layer in self.encoder.encoder.layer:
            states.append(layer(states[-1], hidden[:, None, None]))
        logits = self.token_head(torch.cat([states[-1], states[len(states) // 2]], dim=2)).float()
        evidence, own = logits[..., : len(PAIR_HEADS)], logits[..., len(PAIR_HEADS) :]
        # One telling word can decide for the whole pair.
        pooled = (evidence + hidden[..., None]).logsumexp(1) - is_token.float().sum(1, keepdim=True).log()
        whole = self.pair_head(states[-1][:, 0]) + pooled
        return torch.cat([whole[:, None] + torch.zeros_like(evidence), own], dim=2)

    def save(self, path: Path, base: Mapping[str, Any]) -> None:
        """Matrices in 8 bits, with a scale for each row. `base` names the model that they adapt."""
        arrays: dict[str, Any] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                arrays[name] = values = parameter.detach().float().cpu().numpy()
                if values.ndim == 2:
                    scales = arrays[f"{name}.scale"] = np.abs(values).max(axis=1, keepdims=True).clip(1e-12) / 127
                    arrays[name] = np.round(values / scales).astype(np.int8)
        about = {"format": ADAPTER_FORMAT, "layers": self.layers, "rank": self.rank, "heads": HEADS, "base": base}
        np.savez_compressed(path, about=json.dumps(about), **arrays)

    @classmethod
    def load(cls, base: str, path: Path, attention: str = "sdpa") -> Self:
        with np.load(path, allow_pickle=False) as file:
            about = json.loads(str(file["about"]))
            if (about["format"], about["heads"]) != (ADAPTER_FORMAT, list(HEADS)):
                raise ValueError(f"{path} was trained by another version of memsys; train it again")
            model = cls(base, about["layers"], about["rank"], attention)
            for name, parameter in model.named_parameters():
                if parameter.requires_grad:
                    parameter.data = torch.from_numpy(file[name] * file.get(f"{name}.scale", np.float32(1))).float()
        return model

    def merge(self) -> Self:
        """Fold the adapters into the matrices, after which it runs as fast as the base."""
        for module in list(filter(parametrize.is_parametrized, self.modules())):
            parametrize.remove_parametrizations(module, "weight")
        return self

"""Train a cross-encoder on every task at once, and then a smaller one as its student."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from memsys.models.adapter import AdaptedEncoder
from memsys.models.tasks import MAX_TOKENS, PAIR_HEADS, TOKEN_HEADS, Pair

Span = tuple[int, int]

_UNLABELLED, _ASK_TEACHER = -1, -2
_LENGTHS = np.array([16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 128, 176, MAX_TOKENS])
_TOKEN_WEIGHT, _WARM_UP = 0.08, 0.06
# After the first epoch, an example that is already got right is drawn only now and then, and then counts for more.
_LEARNT_LOSS, _LEAST_CHANCE = 0.06, 0.15
_TEACHERS_SHARE = 0.6


@dataclass(frozen=True, slots=True)
class Example:
    """A head that is left out is not trained on it. One whose value is None is labelled by the teacher."""

    pair: Pair
    labels: Mapping[str, float | None] = field(default_factory=dict)
    spans: Mapping[str, Sequence[Span] | None] = field(default_factory=dict)
    """Of characters in the second text."""
    weight: float = 1.0


@dataclass(frozen=True)
class Recipe:
    layers: int
    rank: int
    epochs: int
    rate: float
    tokens_per_batch: int = 8_192


@dataclass(frozen=True)
class Encoded:
    """The examples' tokens end to end. A negative target is no target."""

    pad_id: int
    ids: Any
    starts: Any
    lengths: Any
    pair_targets: Any
    token_targets: Any
    weights: Any

    @classmethod
    def of(cls, examples: Sequence[Example], tokenizer: Any, device: str) -> Self:
        """`tokenizer` is of the `tokenizers` library."""
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        tokenizer.encode_special_tokens = True
        ids, token_targets = [], []
        for start in range(0, len(examples), 20_000):
            some = examples[start : start + 20_000]
            for example, encoding in zip(some, tokenizer.encode_batch([one.pair for one in some]), strict=True):
                ids.append(np.array(encoding.ids, np.int32))
                token_targets.append(_token_targets(example, encoding))
        given = ([one.labels.get(head, _UNLABELLED) for head in PAIR_HEADS] for one in examples)
        pair_targets = [[_ASK_TEACHER if value is None else value for value in row] for row in given]
        lengths = np.array(list(map(len, ids)))
        arrays = (
            *(np.concatenate(ids), lengths.cumsum() - lengths, lengths),
            *(np.array(pair_targets, np.float16), np.concatenate(token_targets)),
            np.array([one.weight for one in examples], np.float32),
        )
        return cls(tokenizer.token_to_id("<pad>"), *(torch.from_numpy(array).to(device) for array in arrays))

    def batches(self, rows: Any, tokens: int, generator: Any) -> list[tuple[Any, int]]:
        """Rows with their padded length, in a few fixed shapes. The last of each shape is filled up with repeats."""
        rows = generator.permutation(rows)
        lengths, found = _LENGTHS[_LENGTHS.searchsorted(self.lengths.cpu().numpy()[rows])], []
        for length in np.unique(lengths).tolist():
            some, size = rows[lengths == length], tokens // max(length, 24)
            filled = torch.from_numpy(np.resize(some, (math.ceil(len(some) / size), size))).to(self.ids.device)
            found += [(batch, length) for batch in filled]
        return [found[number] for number in generator.permutation(len(found))]

    def run(self, model: AdaptedEncoder, rows: Any, length: int) -> tuple[Any, Any, Any, Any]:
        """The logits for pairs and for tokens, where the tokens lie, and which of them are no padding."""
        offsets = torch.arange(length, device=rows.device)
        mask = offsets < self.lengths[rows, None]
        places = self.starts[rows, None] + offsets * mask
        with torch.autocast(rows.device.type, torch.bfloat16, enabled=rows.is_cuda, cache_enabled=False):
            logits = model(self.ids[places].long().masked_fill(~mask, self.pad_id), mask.long()).float()
        return logits[:, 0, : len(PAIR_HEADS)], logits[:, :, len(PAIR_HEADS) :], places, mask


def train(model: AdaptedEncoder, data: Encoded, recipe: Recipe, log: Callable[[int, float], None]) -> None:
    """`log` gets each epoch's number and mean loss."""
    generator, parameters = np.random.default_rng(0), [one for one in model.parameters() if one.requires_grad]
    rate = torch.tensor(0.0, device=data.ids.device)
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.98), weight_decay=0.02, fused=True, capturable=rate.is_cuda)
    losses, chances = torch.ones((2, len(data.lengths)), device=rate.device)
    has_target = (data.pair_targets >= 0).any(dim=1) | (_per_example(data, (data.token_targets >= 0).any(dim=1)) > 0)

    def learn(rows: Any, length: int) -> None:
        optimiser.zero_grad()
        for_pairs, for_tokens, places, mask = data.run(model, rows, length)
        token_targets = data.token_targets[places].masked_fill(~mask[..., None], _UNLABELLED)
        loss = _loss(for_pairs, data.pair_targets[rows]) + _TOKEN_WEIGHT * _loss(for_tokens, token_targets).sum(1)
        losses.scatter_(0, rows, loss.detach())
        (loss * data.weights[rows] / chances[rows].sqrt()).sum().div(256).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()

    step = _graphed(learn) if rate.is_cuda else learn
    for epoch in range(recipe.epochs):
        chances.copy_((losses / _LEARNT_LOSS).clamp(_LEAST_CHANCE, 1) * has_target)
        drawn = np.flatnonzero(generator.random(len(chances)) < chances.cpu().numpy())
        batches = data.batches(drawn, recipe.tokens_per_batch, generator)
        model.train()
        for number, (rows, length) in enumerate(batches, 1):
            done = (epoch + number / len(batches)) / recipe.epochs
            rate.fill_(recipe.rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
            step(rows, length)
        model.eval()
        log(epoch, float(losses[has_target].mean()))


def _graphed(learn: Callable[[Any, int], None]) -> Callable[[Any, int], None]:
    """Record the step once for each shape: so small a model otherwise waits for Python to launch its kernels."""
    torch.backends.cuda.enable_cudnn_sdp(False)  # it is slow to plan for each shape
    graphs, stream = dict[int, tuple[Any, Any]](), torch.cuda.Stream()

    def step(rows: Any, length: int) -> None:
        if length in graphs:
            graphs[length][1].copy_(rows)
            graphs[length][0].replay()
            return
        graphs[length] = torch.cuda.CUDAGraph(), rows.clone()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            learn(rows, length)
        with torch.cuda.graph(graphs[length][0], stream=stream):
            learn(graphs[length][1], length)

    return step


def taught(teacher: AdaptedEncoder, data: Encoded) -> Encoded:
    """With the teacher's opinion mixed into each target, and in place of those that were left to it."""
    pair_targets, token_targets = data.pair_targets.clone(), data.token_targets.clone()
    for rows, (for_pairs, for_tokens, places, mask) in predictions(teacher, data):
        pair_targets[rows] = _mixed(data.pair_targets[rows], for_pairs)
        token_targets[places[mask]] = _mixed(data.token_targets[places[mask]], for_tokens[mask])
    return replace(data, pair_targets=pair_targets, token_targets=token_targets)


def predictions(model: AdaptedEncoder, data: Encoded) -> Iterator[tuple[Any, tuple[Any, Any, Any, Any]]]:
    tokens = 65_536 if data.ids.is_cuda else 4_096
    with torch.no_grad():
        for rows, length in data.batches(np.arange(len(data.lengths)), tokens, np.random.default_rng(0)):
            yield rows, data.run(model, rows, length)


def _loss(logits: Any, targets: Any) -> Any:
    return (binary_cross_entropy_with_logits(logits, targets.float().clamp(0), reduction="none") * (targets >= 0)).sum(
        -1
    )


def _mixed(targets: Any, logits: Any) -> Any:
    opinions = logits.sigmoid().half()
    mixed = torch.where(targets == _ASK_TEACHER, opinions, torch.lerp(targets, opinions, _TEACHERS_SHARE))
    return torch.where(targets == _UNLABELLED, targets, mixed)


def _per_example(data: Encoded, per_token: Any) -> Any:
    sums = torch.nn.functional.pad(per_token.long().cumsum(0), (1, 0))
    return sums[data.starts + data.lengths] - sums[data.starts]


def _token_targets(example: Example, encoding: Any) -> Any:
    targets = np.full((len(encoding), len(TOKEN_HEADS)), _UNLABELLED, np.float16)
    if example.spans:
        rows = np.flatnonzero([sequence == 1 for sequence in encoding.sequence_ids])
        starts, ends = np.array(encoding.offsets)[rows].reshape(-1, 2).T
        for head, spans in example.spans.items():
            column = TOKEN_HEADS.index(head)
            targets[rows, column] = _ASK_TEACHER if spans is None else 0
            for start, end in spans or ():
                targets[rows[(starts < end) & (ends > start)], column] = 1
    return targets

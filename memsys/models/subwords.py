"""A model's tokenizer, which loads at once however large its vocabulary is.

A multilingual Unigram tokenizer takes most of a second and 280 MB to build. But only the pieces that occur in a text
can take part in splitting it, so the vocabulary stays on disk, and each call gets a tokenizer of just those.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer
from tokenizers.models import Unigram

from memsys.models.tasks import Pair

_RUNS_AT_ONCE = 50_000
_CHARS_PER_TOKEN = 8


class Window(NamedTuple):
    ids: list[int]
    type_ids: list[int]
    encoding: Any = None


def save(tokenizer: Any, folder: Path) -> None:
    """Write `tokenizer.json`; and a Unigram's vocabulary apart, as sorted arrays."""
    described = json.loads(tokenizer.to_str()) | {"padding": None, "truncation": None}
    model, added = described["model"], described["added_tokens"]
    if _can_split(described):
        special = {token["id"] for token in added}
        entries = sorted((piece, id, score) for id, (piece, score) in enumerate(model["vocab"]) if id not in special)
        for name, column in zip(("pieces", "ids", "scores"), zip(*entries, strict=True), strict=True):
            np.save(folder / f"{name}.npy", np.array(column))
        # What is left of it ends with the unknown token.
        described |= {"added_tokens": [], "model": model | {"vocab": model["vocab"][: model["unk_id"] + 1]}}
    (folder / "tokenizer.json").write_text(json.dumps(described), "utf-8")


def _can_split(described: dict[str, Any]) -> bool:
    model = described["model"]
    is_plain = model["type"] == "Unigram" and model["unk_id"] is not None and not model["byte_fallback"]
    return bool(is_plain and described["pre_tokenizer"] and all(one["special"] for one in described["added_tokens"]))


class Subwords:
    def __init__(self, folder: Path, max_length: int, overlap: int) -> None:
        self._base: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._base.enable_truncation(max_length, stride=overlap)
        # A text that spells a separator must not become one.
        self._base.encode_special_tokens = True
        self._is_split = (folder / "pieces.npy").exists()
        if self._is_split:
            self._pieces, self._ids, self._scores = (
                np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ("pieces", "ids", "scores")
            )
            self._lowest_score = float(self._scores.min())

    def windows(self, texts: Sequence[str]) -> list[list[Window]]:
        """For each text, what the model can read at once, and then the rest."""
        tokenizer, own_ids = self._tokenizer_for(texts)
        encodings = map(tokenizer.encode, texts)
        return [[_window(part, own_ids) for part in (first, *first.overflowing)] for first in encodings]

    def pairs(self, pairs: Sequence[Pair]) -> list[Window]:
        """What the model can read of each pair."""
        # The tokenizer would pair every window of one side with every window of the other.
        most = _CHARS_PER_TOKEN * self._base.truncation["max_length"]
        clipped = [(one[:most], other[:most]) for one, other in pairs]
        tokenizer, own_ids = self._tokenizer_for({text for pair in clipped for text in pair})
        return [_window(tokenizer.encode(*pair), own_ids) for pair in clipped]

    def _tokenizer_for(self, texts: Iterable[str]) -> tuple[Any, list[int] | None]:
        """If it is one for these texts alone, with the model's id for each of its own."""
        base = self._base
        if not self._is_split:
            return base, None
        plain = map(base.normalizer.normalize_str, texts) if base.normalizer else texts
        places = self._places({word for text in plain for word, _ in base.pre_tokenizer.pre_tokenize_str(text)})
        # The cost of an unknown character is reckoned from the lowest score, so that one must stay.
        unknown = ("\0", self._lowest_score)
        tokenizer = Tokenizer(
            Unigram([unknown, *zip(self._pieces[places].tolist(), self._scores[places].tolist(), strict=True)], 0)
        )
        tokenizer.normalizer, tokenizer.pre_tokenizer = base.normalizer, base.pre_tokenizer
        tokenizer.post_processor = base.post_processor
        tokenizer.enable_truncation(**base.truncation)
        return tokenizer, [base.get_vocab_size() - 1, *self._ids[places].tolist()]

    def _places(self, words: Iterable[str]) -> list[int]:
        """Where the pieces that occur in these words stand in the vocabulary."""
        longest = self._pieces.itemsize // 4
        runs = (
            word[start:end]
            for word in words
            for start in range(len(word))
            for end in range(start + 1, min(start + longest, len(word)) + 1)
        )
        found = set[int]()
        while some := set(islice(runs, _RUNS_AT_ONCE)):
            wanted = np.array(list(some), self._pieces.dtype)
            places = self._pieces.searchsorted(wanted)
            found.update(places[self._pieces.take(places, mode="clip") == wanted].tolist())
        return sorted(found)


def _window(encoding: Any, own_ids: list[int] | None) -> Window:
    ids = encoding.ids
    if own_ids:
        ids = [
            id if is_special else own_ids[id] for id, is_special in zip(ids, encoding.special_tokens_mask, strict=True)
        ]
    return Window(ids, encoding.type_ids, encoding)

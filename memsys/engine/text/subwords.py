"""A model's tokenizer, which loads at once however large its vocabulary is.

A multilingual Unigram tokenizer takes most of a second and 280 MB to build. But only the pieces that occur in a text
can take part in splitting it, so the vocabulary stays on disk, and each call gets a tokenizer of just those.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer
from tokenizers.models import Unigram

Pair = tuple[str, str]


class Window(NamedTuple):
    ids: list[int]
    type_ids: list[int]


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

    def windows(self, inputs: Sequence[str] | Sequence[Pair]) -> list[list[Window]]:
        """For each text or pair, what the model can read at once, and then the rest."""
        texts = {text for one in inputs for text in ([one] if isinstance(one, str) else one)}
        tokenizer, own_ids = self._narrowed(texts) if self._is_split else (self._base, None)

        def window(encoding: Any) -> Window:
            ids = encoding.ids
            if own_ids:
                ids = [id if mark else own_ids[id] for id, mark in zip(ids, encoding.special_tokens_mask, strict=True)]
            return Window(ids, encoding.type_ids)

        encodings = (tokenizer.encode(one) if isinstance(one, str) else tokenizer.encode(*one) for one in inputs)
        return [[window(first), *map(window, first.overflowing)] for first in encodings]

    def _narrowed(self, texts: Iterable[str]) -> tuple[Any, list[int]]:
        """A tokenizer for these texts alone, and the model's id for each of its own."""
        base, longest = self._base, self._pieces.itemsize // 4
        plain = map(base.normalizer.normalize_str, texts) if base.normalizer else texts
        words = {word for text in plain for word, _ in base.pre_tokenizer.pre_tokenize_str(text)}
        runs = {
            word[start:end]
            for word in words
            for start in range(len(word))
            for end in range(start + 1, min(start + longest, len(word)) + 1)
        }
        wanted = np.array(list(runs), self._pieces.dtype)
        places = np.searchsorted(self._pieces, wanted).clip(max=len(self._pieces) - 1)
        places = np.unique(places[self._pieces[places] == wanted])
        # The cost of an unknown character is reckoned from the lowest score, so that one must stay.
        unknown = ("\0", self._lowest_score)
        tokenizer = Tokenizer(
            Unigram([unknown, *zip(self._pieces[places].tolist(), self._scores[places].tolist(), strict=True)], 0)
        )
        tokenizer.normalizer, tokenizer.pre_tokenizer = base.normalizer, base.pre_tokenizer
        tokenizer.post_processor = base.post_processor
        tokenizer.enable_truncation(**base.truncation)
        return tokenizer, [base.get_vocab_size() - 1, *self._ids[places].tolist()]

"""What the secret classifiers see. A chunk is a run of characters that could be a secret or part of one."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import regex

from memsys.core.records import Vectors
from memsys.engine.fitted.classifier import DIRECT, Features, hashed
from memsys.engine.guard.features import grams, scaled, tokens
from memsys.engine.guard.secret_formats import Span
from memsys.text.memo import memoised
from memsys.text.normalise import HAN, fold
from memsys.text.tokens import word_rarity

EDGE_PUNCTUATION = "\"'`()[],.;:"

_CHUNK = regex.compile(r"\[secret\]|\p{Han}|[^\s\p{Han}，。；：！？、（）“”「」【】=]+")
_CONTEXT = 10
_NOTHING = np.empty(0, np.float32)
_SHAPE = regex.compile(r"(?P<a>[\p{Ll}\p{Lo}]+)|(?P<A>\p{Lu}+)|\d+")
# Any chunk this likely, relative to the likeliest, is a suspect.
_SUSPECT_SHARE = 0.3
_KINDS = ("word lower", "word title", "han", "long", "digits", "mix")


def chunks(text: str) -> list[Span]:
    return [chunk.span() for chunk in _CHUNK.finditer(text)]


def chunk_features(text: str) -> list[Features]:
    """For each chunk, its look and the words around it."""
    spans = chunks(text)
    raw = [text[start:end].strip(EDGE_PUNCTUATION) or text[start:end] for start, end in spans]
    described = list(map(_described, raw))
    words, looks, shapes, parts = zip(*described, strict=True) if described else ((),) * 4
    found: list[Features] = []
    for place, (start, end) in enumerate(spans):
        look = looks[place]
        own = [f"look {look}", f"word {words[place]}", f"shape {shapes[place]}"]
        own += [f"before {text[start - 1 : start]}{text[start]}"[:9], f"after {text[end - 1 : end + 1]}"]
        for step in (-3, -2, -1, 1, 2):
            if 0 <= (other := place + step) < len(spans):
                own += [
                    f"{step} {parts[other][-1]}",
                    f"{step} {looks[other]} {look}",
                    f"{step} {parts[other][-1]} {look}",
                ]
        before = [part for chunk in parts[max(0, place - _CONTEXT) : place] for part in chunk]
        after = [part for chunk in parts[place + 1 : place + _CONTEXT] for part in chunk]
        around = [f"{side} {word}" for side, run in (("<", before), (">", after)) for word in _with_han_pairs(run)]
        own += [f"own {part}" for part in parts[place]]
        own += [f"lead {' '.join(before[-size:])}" for size in (2, 3)] + [f"tail {' '.join(after[:2])}"]
        kind = look.split()[0]
        features = [*own, *around, *[f"{kind} {feature}" for feature in around]]
        found.append({"chunk": hashed(features), DIRECT: _NOTHING})
    return found


@dataclass(frozen=True)
class Window:
    """A stretch of a text, with each chunk's chance of being secret."""

    text: str
    spans: list[Span]
    chances: list[float]

    @property
    def suspects(self) -> list[Span]:
        least = _SUSPECT_SHARE * max(self.chances)
        return [span for span, chance in zip(self.spans, self.chances, strict=True) if chance >= least]

    @property
    def blanked(self) -> str:
        """The stretch with its suspects overwritten, which is therefore safe to embed."""
        chars = list(self._stretch)
        for start, end in self.suspects:
            blank = regex.sub(r"\p{L}", "x", regex.sub(r"\d", "0", self.text[start:end]))
            chars[start - self.spans[0][0] : end - self.spans[0][0]] = blank
        return "".join(chars)

    def features(self, blanked_vector: Vectors | None = None) -> Features:
        start, end = self.spans[int(np.argmax(self.chances))]
        likeliest = self.text[start:end].strip(EDGE_PUNCTUATION) or self.text[start:end]
        look, sequence = _look(likeliest, fold(likeliest)), tokens(self._stretch)
        top = np.clip(sorted([*self.chances, 0, 0], reverse=True)[:3], 1e-4, 1 - 1e-4)
        direct = [
            *np.log(top / (1 - top)),
            *np.log1p([len(self.spans), len(self.suspects), len(likeliest)]),
            *(look.startswith(kind) for kind in _KINDS),
            word_rarity(fold(likeliest)),
        ]
        kind = look.split()[0]
        with_look = (f"{kind}|{word}" for word in _with_han_pairs(sequence))
        features = {"words": hashed([*grams(sequence), *with_look]), DIRECT: np.array(direct, np.float32)}
        return features if blanked_vector is None else features | {"meaning": scaled(blanked_vector)}

    @property
    def _stretch(self) -> str:
        return self.text[self.spans[0][0] : self.spans[-1][1]]


@memoised
def _described(chunk: str) -> tuple[str, str, str, list[str]]:
    """The chunk folded, its look, its shape, and its words."""
    word = fold(chunk)
    look = _look(chunk, word)
    return word, look, _shape(chunk), [part for part in tokens(word) if part.isalpha()] or [look]


def _look(chunk: str, word: str) -> str:
    """A coarse kind: a common or rare word, a number of some length, or a mix of kinds of character."""
    if chunk.isalpha():
        kind = "han" if HAN.match(chunk) else "word" if len(chunk) < 11 else "long"
        case = "lower" if chunk.islower() else "title" if chunk.istitle() else "other"
        return f"{kind} {case} {int(word_rarity(word) * 2)}"
    if chunk.isdigit():
        return f"digits {min(len(chunk), 9)}"
    kinds = "".join(sorted(set(regex.sub(r"[^aA0_.:/@-]", "!", _shape(chunk)))))
    return f"mix {kinds} {min(len(chunk) // 6, 4)}"


def _shape(chunk: str) -> str:
    return _SHAPE.sub(lambda run: run.lastgroup or "0", chunk)


def _with_han_pairs(run: list[str]) -> list[str]:
    return [*run, *(one + two for one, two in pairwise(run) if len(one) == 1 and not one.isascii())]

"""Cut secrets out of a text. No neural model is used, so that a secret is never embedded."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import regex

from memsys.engine.text.normalise import INVISIBLE, fold
from memsys.engine.text.tokens import term_rarity, word_rarity
from memsys.engine.write.classifier import DIRECT, Classifier, Features, hashed
from memsys.engine.write.features import grams, tokens
from memsys.engine.write.secret_formats import Span, formatted_secrets

MARK = "[secret]"

_CHUNK = regex.compile(r"\[secret\]|\p{Han}|[^\s\p{Han}，。；：！？、（）“”「」【】=]+")
_EDGE_PUNCTUATION = "\"'`()[],.;:"
_CLAUSE_END = regex.compile(r"[,.;!?](?=\s|$)|[，。；！？\n]|\s(?:and|but|so|e|mas|-|—)\s")
_CONTEXT = 10
# A long text is judged in overlapping windows of chunks, the size of the texts that were learnt from.
_WINDOW, _STRIDE = 60, 45
# Once a text is held to have a secret, any chunk this likely, relative to the likeliest, is cut.
_SUSPECT_SHARE = 0.3
# The summed rarity of words, outside the clauses with secrets, that makes the rest worth keeping.
_USEFUL = 1.5


@dataclass(frozen=True, slots=True)
class Redaction:
    text: str
    is_cut: bool = False
    is_useful: bool = True


def redact(text: str, chunk_model: Classifier, text_model: Classifier, threshold: float) -> Redaction:
    plain = unmasked(text)
    by_form = _cut(plain, formatted_secrets(plain))
    cut = _cut(by_form, _prose_secrets(by_form, chunk_model, text_model, threshold))
    if cut == plain:
        return Redaction(text)
    # A clause that held a secret says little else, unless it is an address with the password taken out.
    clauses = [part for part in _CLAUSE_END.split(cut) if MARK not in part or f":{MARK}@" in part]
    rest = sum(term_rarity(" ".join(clauses).replace(MARK, " ")).values())
    return Redaction(cut, is_cut=True, is_useful=rest >= _USEFUL)


def unmasked(text: str) -> str:
    """Undo what could hide a secret from a pattern: invisible characters, and full-width letters and digits."""
    visible = INVISIBLE.sub("", text)
    return regex.sub(r"[０-９Ａ-Ｚａ-ｚ＿－＠＝／．]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), visible)


def chunks(text: str) -> list[Span]:
    return [chunk.span() for chunk in _CHUNK.finditer(text)]


def chunk_features(text: str, spans: list[Span]) -> list[Features]:
    """For each chunk, its look and the words around it."""
    raw = [text[start:end].strip(_EDGE_PUNCTUATION) or text[start:end] for start, end in spans]
    words = [fold(chunk) for chunk in raw]
    looks = [_look(chunk, word) for chunk, word in zip(raw, words, strict=True)]
    parts = [[part for part in tokens(word) if part.isalpha()] or [look] for word, look in zip(words, looks, strict=True)]
    found: list[Features] = []
    for place, (start, end) in enumerate(spans):
        look = looks[place]
        own = [f"look {look}", f"word {words[place]}", f"shape {_shape(raw[place])}"]
        own += [f"before {text[start - 1 : start]}{text[start]}"[:9], f"after {text[end - 1 : end + 1]}"]
        for step in (-3, -2, -1, 1, 2):
            if 0 <= (other := place + step) < len(spans):
                own += [f"{step} {parts[other][-1]}", f"{step} {looks[other]} {look}", f"{step} {parts[other][-1]} {look}"]
        before = [part for chunk in parts[max(0, place - _CONTEXT) : place] for part in chunk]
        after = [part for chunk in parts[place + 1 : place + _CONTEXT] for part in chunk]
        around = [f"{side} {word}" for side, run in (("<", before), (">", after)) for word in _with_han_pairs(run)]
        is_plain = look.startswith(("word", "han"))
        features = [*own, *around, *(f"{is_plain} {feature}" for feature in around), *(f"own {p}" for p in parts[place])]
        found.append({"chunk": hashed(features), DIRECT: np.empty(0, np.float32)})
    return found


def window_features(text: str, chunk_chances: list[float]) -> Features:
    top = np.clip(sorted([*chunk_chances, 0, 0, 0], reverse=True)[:3], 1e-4, 1 - 1e-4)
    direct = [*np.log(top / (1 - top)), np.log1p(len(chunk_chances)), MARK in text]
    return {"words": hashed(grams(tokens(text))), DIRECT: np.array(direct, np.float32)}


def _prose_secrets(text: str, chunk_model: Classifier, text_model: Classifier, threshold: float) -> Iterator[Span]:
    spans = chunks(text)
    chances = [
        0.0 if text[start:end] == MARK else chunk_model.chances(features)["secret"]
        for (start, end), features in zip(spans, chunk_features(text, spans), strict=True)
    ]
    for first in range(0, max(len(spans) - _WINDOW + _STRIDE, bool(spans)), _STRIDE):
        window, likely = spans[first : first + _WINDOW], chances[first : first + _WINDOW]
        features = window_features(text[window[0][0] : window[-1][1]], likely)
        if max(likely) and text_model.chances(features)["secret"] >= threshold:
            for (start, end), chance in zip(window, likely, strict=True):
                if chance >= _SUSPECT_SHARE * max(likely):
                    yield _widened(text, start, end)


def _widened(text: str, start: int, end: int) -> Span:
    """A secret made of words has no clear edges, so its whole clause goes."""
    chunk = text[start:end].rstrip(",.;")
    ends = [0, *(edge for found in _CLAUSE_END.finditer(text) for edge in found.span()), len(text)]
    end = start + len(chunk)
    clause_end = min(edge for edge in ends if edge >= end)
    if chunk.strip(_EDGE_PUNCTUATION).isalpha():
        return max(edge for edge in ends if edge <= start), clause_end
    # Groups of digits and capitals that follow are more of the same code.
    more = regex.match(r"(?:,? (?:[!-~]*\d[!-~]*(?<![,.;])|[A-Z]{2,}\b))*", text[end:])
    return start, end + (more.end() if more else 0)


def _cut(text: str, spans: Iterable[Span]) -> str:
    hidden = np.zeros(len(text), np.bool_)
    for start, end in spans:
        hidden[start:end] = True
    if not hidden.any():
        return text
    runs = groupby(zip(hidden.tolist(), text, strict=True), key=lambda pair: pair[0])
    marked = "".join(MARK if is_hidden else "".join(char for _, char in run) for is_hidden, run in runs)
    return regex.sub(r"\[secret\](?:\s*\[secret\])+", MARK, marked)


def _look(chunk: str, word: str) -> str:
    """A coarse kind: a common or rare word, a number of some length, or a mix of kinds of character."""
    if chunk.isalpha():
        kind = "han" if regex.match(r"\p{Han}", chunk) else "word" if len(chunk) < 11 else "long"
        case = "lower" if chunk.islower() else "title" if chunk.istitle() else "other"
        return f"{kind} {case} {int(word_rarity(word) * 2)}"
    if chunk.isdigit():
        return f"digits {min(len(chunk), 9)}"
    kinds = "".join(sorted(set(regex.sub(r"[^aA0_.:/@-]", "!", _shape(chunk)))))
    return f"mix {kinds} {min(len(chunk) // 6, 4)}"


def _shape(chunk: str) -> str:
    return regex.sub(r"\d+", "0", regex.sub(r"\p{Lu}+", "A", regex.sub(r"[\p{Ll}\p{Lo}]+", "a", chunk)))


def _with_han_pairs(run: list[str]) -> list[str]:
    return [*run, *(one + two for one, two in pairwise(run) if len(one) == 1 and not one.isascii())]

"""Cut secrets out of a text before it is stored or embedded."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import regex

from memsys.core.records import SECRET_MARK
from memsys.engine.config import Config
from memsys.engine.fitted.classifier import classifier
from memsys.engine.guard.secret_features import EDGE_PUNCTUATION, Window, chunk_features, chunks
from memsys.engine.guard.secret_formats import Span, formatted_secrets
from memsys.models.inference import Models
from memsys.text.normalise import INVISIBLE
from memsys.text.tokens import CLAUSE_END, clauses, term_rarity

SUSPICION = 0.02
"""From this chance by its words alone, a text gets a second look, at its meaning."""
# Blanking may miss some words of a passphrase, so a clear case is not embedded at all.
_CERTAINTY = 0.95
_LIKELY_CHUNK = 0.5

# A long text is judged in overlapping windows of chunks, the size of the texts that were learnt from.
_WINDOW, _STRIDE = 60, 45
# The summed rarity of words, outside the clauses with secrets, that makes the rest worth keeping.
_USEFUL = 1.5
_FULL_WIDTH = regex.compile(r"[０-９Ａ-Ｚａ-ｚ＿－＠＝／．]+")


@dataclass(frozen=True, slots=True)
class Redaction:
    text: str
    is_cut: bool = False
    is_useful: bool = True


def redact(text: str, models: Models, config: Config) -> Redaction:
    return redact_all([text], models, config)[0]


def redact_all(texts: Sequence[str], models: Models, config: Config) -> list[Redaction]:
    """Several at once, because the embedder is quicker on a batch."""
    plain = list(map(unmasked, texts))
    by_form = [_cut(text, formatted_secrets(text)) for text in plain]
    suspects = [
        (number, window, chance)
        for number, text in enumerate(by_form)
        for window, chance in _judged_by_words(text, config, is_cut_already=SECRET_MARK in plain[number])
    ]
    by_meaning = classifier("secret_meaning", config.fitted)
    doubtful = [window.blanked for _, window, chance in suspects if SUSPICION <= chance < _CERTAINTY]
    vectors = iter(models.embed(doubtful, by_meaning.models["embedder"]) if doubtful else ())
    spans: list[list[Span]] = [[] for _ in texts]
    for number, window, chance in suspects:
        if SUSPICION <= chance < _CERTAINTY:
            chance = by_meaning.chances(window.features(next(vectors)[0]))["secret"]
        if chance > config.write.secret:
            spans[number] += (_widened(window.text, *span) for span in window.suspects)
    return list(map(_redaction, texts, plain, map(_cut, by_form, spans)))


def _redaction(text: str, plain: str, cut: str) -> Redaction:
    if cut == plain:
        return Redaction(text)
    # A clause that held a secret says little else, unless it is an address with the password taken out.
    others = [part for part in clauses(cut) if SECRET_MARK not in part or f":{SECRET_MARK}@" in part]
    rest = sum(term_rarity(" ".join(others).replace(SECRET_MARK, " ")).values())
    return Redaction(cut, is_cut=True, is_useful=rest >= _USEFUL)


def unmasked(text: str) -> str:
    """Undo what could hide a secret from a pattern: invisible characters, and full-width letters and digits."""
    if text.isascii():
        return text
    visible = INVISIBLE.sub("", text)
    return _FULL_WIDTH.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), visible)


def _judged_by_words(text: str, config: Config, *, is_cut_already: bool) -> Iterator[tuple[Window, float]]:
    """Each stretch of the text that has a suspect, and its chance of holding a secret."""
    spans = chunks(text)
    marker, by_words = (classifier(f"secret_{name}", config.fitted) for name in ("chunks", "words"))
    chances = [
        0.0 if text[start:end] == SECRET_MARK else chance
        for (start, end), chance in zip(spans, marker.chance_of("secret", chunk_features(text)).tolist(), strict=True)
    ]
    for first in range(0, max(len(spans) - _WINDOW + _STRIDE, bool(spans)), _STRIDE):
        window = Window(text, spans[first : first + _WINDOW], chances[first : first + _WINDOW])
        # A text that was cut before, as in an export, still talks of its secret; that alone must not cost it more.
        if max(window.chances) > (_LIKELY_CHUNK if is_cut_already else 0.0):
            yield window, by_words.chances(window.features())["secret"]


def _widened(text: str, start: int, end: int) -> Span:
    """A secret made of words has no clear edges, so its whole clause goes."""
    chunk = text[start:end].rstrip(",.;")
    ends = [0, *(edge for found in CLAUSE_END.finditer(text) for edge in found.span()), len(text)]
    end = start + len(chunk)
    clause_end = min(edge for edge in ends if edge >= end)
    if chunk.strip(EDGE_PUNCTUATION).isalpha():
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
    marked = "".join(SECRET_MARK if is_hidden else "".join(char for _, char in run) for is_hidden, run in runs)
    return regex.sub(r"\[secret\](?:\s*\[secret\])+", SECRET_MARK, marked)

"""Cut secrets out of a text before it is stored or embedded."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import regex

from memsys.core.records import SECRET_MARK, Rows
from memsys.engine.guard.secret_formats import Span, formatted_secrets, suspected_secrets
from memsys.models.classifier import Prediction
from memsys.text.normalise import HAN, INVISIBLE
from memsys.text.tokens import clauses, term_rarity

# Where a credential would stand, as after `password=`, this chance is enough.
_SUSPECTED = 0.05
# Once a passage has a secret, every token goes that is this likely, relative to the likeliest.
_LIKELY_SHARE = 0.1
# The summed rarity of words, outside the clauses with secrets, that makes the rest worth keeping.
_USEFUL = 1.5
_FULL_WIDTH = regex.compile(r"[０-９Ａ-Ｚａ-ｚ＿－＠＝／．]+")
_INSIDE = r"[^\s\p{Han}，。；：！？、（）“”「」【】=:\"'`(),;@/]"
_CHUNK_START, _CHUNK_END = regex.compile(rf"(?r){_INSIDE}*"), regex.compile(rf"{_INSIDE}*(?<!\.)")


@dataclass(frozen=True, slots=True)
class Redaction:
    text: str
    is_cut: bool = False
    is_useful: bool = True


def redact(text: str, passages: Sequence[tuple[int, Prediction]], threshold: float) -> Redaction:
    """`passages` are of the unmasked text, each with where it starts."""
    plain, spans = unmasked(text), list[Span]()
    chances = np.zeros(len(plain))
    for offset, prediction in passages:
        if prediction.chance("secret_part") >= _SUSPECTED:
            for (start, end), chance in zip(prediction.spans, prediction.by_token("secret_part"), strict=True):
                chances[offset + start : offset + end] = chance
    for found in regex.finditer(regex.escape(SECRET_MARK), plain):
        chances[slice(*found.span())] = 0
    for (offset, prediction), end in zip(passages, [*(start for start, _ in passages[1:]), len(plain)], strict=True):
        # A text that was cut before, as in an export, still talks of its secret; that alone must not cost it more.
        top, least = chances[offset:end].max(initial=0), 0.5 if SECRET_MARK in plain else _SUSPECTED
        if prediction.chance("secret") > threshold and top >= least:
            spans += _chunks(plain, offset + np.flatnonzero(chances[offset:end] >= _LIKELY_SHARE * top))
    spans += (span for span in suspected_secrets(plain) if chances[slice(*span)].max() >= _SUSPECTED)
    cut = _cut(plain, (*spans, *formatted_secrets(plain)))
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


def _chunks(text: str, places: Rows) -> Iterator[Span]:
    """The whole words in which these characters stand, and the short gaps between them."""
    for run in np.split(places, np.flatnonzero(np.diff(places) > 4) + 1):
        start, end = int(run[0]), int(run[-1]) + 1
        before, after = _CHUNK_START.match(text, 0, start), _CHUNK_END.match(text, end)
        is_han = HAN.match(text, start), HAN.match(text, end - 1)
        yield before.start() if before and not is_han[0] else start, after.end() if after and not is_han[1] else end


def _cut(text: str, spans: Iterable[Span]) -> str:
    hidden = np.zeros(len(text), np.bool_)
    for start, end in spans:
        hidden[start:end] = True
    if not hidden.any():
        return text
    runs = groupby(zip(hidden.tolist(), text, strict=True), key=lambda pair: pair[0])
    marked = "".join(SECRET_MARK if is_hidden else "".join(char for _, char in run) for is_hidden, run in runs)
    return regex.sub(r"\[secret\](?:\s*\[secret\])+", SECRET_MARK, marked)

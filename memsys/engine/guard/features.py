"""What the write path's classifiers see of one text."""

from collections.abc import Iterator, Mapping

import numpy as np
import regex

from memsys.core.records import OUTSIDE_SOURCES, SOURCES, MemoryType, Source, Vectors
from memsys.engine.fitted.classifier import DIRECT, Features, hashed
from memsys.text.memo import memoised
from memsys.text.normalise import fold
from memsys.text.tokens import word_rarity

_TOKEN = regex.compile(r"\p{Han}|[[\p{L}\p{M}]--\p{Han}]+|\d+|[^\s\p{L}\d]", regex.V1)
HYPOTHESIS = "Private health, money, faith or sexuality."
"""What the inference model is given beside a doubtful text, to turn its attention."""

_LINK = regex.compile(r"[a-z0-9-]\.(?:[a-z0-9-]+\.)*(?:com|org|net|io|br|pt|cn)\b|://")


@memoised
def tokens(text: str) -> list[str]:
    """Folded words and punctuation. A number is known only by its length."""
    return [f"#{min(len(token), 9)}" if token.isdigit() else token for token in _TOKEN.findall(fold(text))]


def grams(sequence: list[str]) -> Iterator[str]:
    """Runs of tokens, and pieces of words, which carry over to words that were never seen."""
    padded = ["^", *sequence, "$"]
    for start, token in enumerate(padded):
        yield token
        yield " ".join(padded[start : start + 2])
        if len(token) == 1 and not token.isascii():
            yield " ".join(padded[start : start + 3])
        elif len(token) > 3:
            edged = f"<{token}>"
            yield from (f"~{edged[place : place + 4]}" for place in range(len(edged) - 3))


def scaled(vector: Vectors) -> Vectors:
    """A unit vector with components of about a quarter, whatever its dimension."""
    return vector * np.float32(len(vector) ** 0.5 / 4)


def text_features(text: str, vector: Vectors, source: Source, type: MemoryType) -> Features:
    sequence = tokens(text)
    is_outside = source in OUTSIDE_SOURCES
    # The same words mean something else from a web page than from the user.
    voiced = (f"{is_outside}|{token}" for token in sequence)
    direct = [
        *(source == name for name in SOURCES),
        type == "turn",
        type == "preference" and is_outside,
        np.log1p(len(sequence)),
        np.log1p(sum(word_rarity(token) for token in sequence if token.isalpha())),
        any(token.startswith("#") for token in sequence),
        bool(sequence) and sequence[-1] == "?",
        bool(_LINK.search(text)),
    ]
    return {
        "words": hashed([*grams(sequence), *voiced]),
        "meaning": np.append(scaled(vector), np.array([is_outside, source == "agent"], np.float32)),
        DIRECT: np.array(direct, np.float32),
    }


def second_look(quick: Mapping[str, float], inference: Vectors) -> Features:
    """The quick classifier's opinion of a text, and the inference model's states for it."""
    return {"inference": inference, DIRECT: np.log(np.array(list(quick.values()), np.float32) + 1e-5)}

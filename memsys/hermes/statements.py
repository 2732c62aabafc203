"""Whether one text says what another does, judged by their words alone."""

import re
from collections.abc import Collection

from memsys.core.records import SECRET_MARK
from memsys.text.lexicon import NEGATION
from memsys.text.tokens import TELLING, sentences, term_rarity, word_rarity, words
from memsys.text.values import normalise

# Fewer telling words than this, as in "Yes." or a heading, relate no texts.
SHORTEST_STATEMENT = 3


def tidy(text: str) -> str:
    """Hermes reads any line ending as one, and hides an entry that holds a byte-order mark from the model."""
    return re.sub(r"\r\n?", "\n", text).replace("\ufeff", "").strip()


def statements(text: str) -> list[str]:
    """Its sentences and lines, in one spelling."""
    return [_spelling(sentence) for sentence in sentences(text)]


def without(text: str, unwanted: set[str]) -> str:
    """The text less some `statements`. Other lines keep their form."""
    lines = []
    for line in text.split("\n"):
        parts = sentences(line)
        kept = [part for part in parts if _spelling(part) not in unwanted]
        if kept == parts:
            lines.append(line)
        elif kept:
            lines.append(" ".join(kept))
    return "\n".join(lines).strip()


def repeats(shorter: str, longer: str) -> bool:
    said = telling_words(shorter)
    if len(said) < SHORTEST_STATEMENT:
        return normalise(shorter) == normalise(longer)
    negations = {len(NEGATION.findall(normalise(text))) for text in (shorter, longer)}
    return len(negations) == 1 and said in runs(telling_words(longer), len(said))


def unsaid(text: str, others: Collection[str]) -> str:
    """The sentences of a text that none of the others repeats."""
    said = [sentence for other in others for sentence in sentences(other)]
    return "\n".join(one for one in sentences(text) if not any(repeats(one, other) for other in said))


def telling_words(text: str) -> list[str]:
    every = words(normalise(text.replace(SECRET_MARK, " ")))
    # Digits are common, yet they tell one locker from another.
    return [word for word in every if not word.isalpha() or word_rarity(word) >= TELLING]


def runs(words: list[str], length: int) -> list[list[str]]:
    return [words[start : start + length] for start in range(len(words) - length + 1)]


def telling_terms(text: str) -> dict[str, float]:
    rarity = term_rarity(text.replace(SECRET_MARK, " "))
    return {term: weight for term, weight in rarity.items() if weight >= TELLING}


def share_held(statement: str, text: str) -> float:
    """How much of a statement's telling terms, weighted by rarity, a text holds."""
    wanted, held = telling_terms(statement), term_rarity(text)
    return sum(weight for term, weight in wanted.items() if term in held) / (sum(wanted.values()) or 1.0)


def _spelling(sentence: str) -> str:
    return normalise(sentence).rstrip(";")

"""A query, analysed once."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from memsys.core.records import Vectors
from memsys.text.dates import Period, periods
from memsys.text.lexicon import ASKS_WHEN, POLITE, QUESTION_WORD
from memsys.text.tokens import Language, language, names, term_rarity, terms
from memsys.text.values import normalise

_END_CHARS = 1_000


def excerpt(text: str) -> str:
    """The start and the end of a long message, which is where people say what they want of what they paste."""
    return text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    """Its excerpt. Only `rarity` and `codes` are of the whole."""
    at: datetime
    vector: Vectors
    rarity: dict[str, float]
    codes: frozenset[str]
    names: frozenset[str]
    periods: list[Period]
    language: Language
    is_question: bool
    is_yes_or_no: bool
    asks_when: bool

    @classmethod
    def of(cls, text: str, windows: Vectors, at: datetime) -> "Query":
        vector = windows.mean(axis=0)
        rarity, text = term_rarity(text), excerpt(text)
        normalised = normalise(text)
        return cls(
            text=text,
            at=at,
            vector=vector / np.linalg.norm(vector),
            rarity=rarity,
            codes=frozenset(term for term in rarity if len(term) > 2 and not term.isalpha()),
            names=frozenset(terms(" ".join(names(text)))) & rarity.keys(),
            periods=periods(normalised, at.date()),
            language=language(text),
            is_question=bool(QUESTION_WORD.search(normalised)),
            is_yes_or_no=normalised.endswith("?") and not POLITE.search(normalised),
            asks_when=bool(ASKS_WHEN.search(normalised)),
        )

"""Salted digests by which a statement can be found in files and turns once its text has been erased."""

from collections.abc import Collection
from functools import lru_cache
from typing import Self

from pydantic import BaseModel

from memsys.core.records import key_of
from memsys.hermes.statements import SHORTEST_STATEMENT, runs, statements, telling_terms, telling_words, tidy
from memsys.text.normalise import fold
from memsys.text.statements import as_said, closing_question
from memsys.text.tokens import count_tokens, passages, sentences, term_rarity

Mark = tuple[int, str]
"""The length and digest of a run of words."""

_WHOLE = 0
"""The length in a mark that stands for a whole message."""
_HELD_SHARE = 0.75
_PASSAGE_TOKENS = 90

_cached_key = lru_cache(50_000)(key_of)


class Trace(BaseModel):
    salt: str
    sentences: set[str]
    marks: set[Mark]
    parts: list[tuple[int, dict[str, float]]]
    """For the text and each of its sentences: the size of a passage that could hold it, and its terms' weights."""
    news: set[str]
    """The terms that its correction brought. A turn with all of them is right, and stays."""

    @classmethod
    def of(cls, text: str, salt: str, correction: str = "") -> Self:
        # Extraction may have put the assistant's question before the user's words. That question states nothing.
        own = as_said(text)
        pieces = {own, *sentences(own), *(one for one in sentences(text) if not closing_question(one))}
        said = {text, *(one for one in pieces if len(telling_words(one)) >= SHORTEST_STATEMENT)}
        marks = {(len(words), key_of((salt, *words))) for words in map(telling_words, said) if words}
        weights = {one: {key_of((salt, term)): weight for term, weight in telling_terms(one).items()} for one in said}
        return cls(
            salt=salt,
            sentences={key_of((salt, one)) for one in statements(tidy(text))},
            marks={*marks, whole_mark(text, salt), whole_mark(own, salt)},
            parts=[(max(_PASSAGE_TOKENS, 2 * count_tokens(one)), terms) for one, terms in weights.items() if terms],
            news={key_of((salt, term)) for term in telling_terms(correction).keys() - term_rarity(text).keys()},
        )

    def quotation(self, entry: str) -> str:
        """The statement in an entry's own words, if the entry has all its sentences."""
        found = {
            key: one for one in sentences(entry) if (key := key_of((self.salt, *statements(one)))) in self.sentences
        }
        return "\n".join(found.values()) if found.keys() == self.sentences else ""

    def is_in(self, turn: str) -> bool:
        """Within one passage, since a long turn holds most words somewhere."""
        held = _terms(turn, self.salt)
        if self.news and self.news <= held:
            return False
        return any(
            _has_most(weights, held) and any(_has_most(weights, _terms(one, self.salt)) for one in passages(turn, size))
            for size, weights in self.parts
        )


def whole_mark(turn: str, salt: str) -> Mark:
    return _WHOLE, key_of((salt, fold(turn)))


def is_marked(turn: str, marks: set[Mark], salt: str) -> bool:
    if not marks:
        return False
    words, lengths = telling_words(turn), {length for length, _ in marks} - {_WHOLE}
    quoted = ((n, key_of((salt, *run))) for n in lengths for run in runs(words, n))
    return whole_mark(turn, salt) in marks or not marks.isdisjoint(quoted)


@lru_cache(64)  # every trace asks about the same turn
def _terms(text: str, salt: str) -> set[str]:
    return {_cached_key((salt, term)) for term in term_rarity(text)}


def _has_most(weights: dict[str, float], held: Collection[str]) -> bool:
    return sum(weight for term, weight in weights.items() if term in held) >= _HELD_SHARE * sum(weights.values())

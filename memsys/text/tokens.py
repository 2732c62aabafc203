"""Index terms for English, Portuguese and Chinese, and how telling each term is."""

import math
import re
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Literal, get_args

import regex
import Stemmer

from memsys.text.frequencies import word_frequencies
from memsys.text.memo import memoised
from memsys.text.normalise import HAN, fold

Language = Literal["en", "pt", "zh"]
LANGUAGES: tuple[Language, ...] = get_args(Language)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_PIECE = regex.compile(rf"(?P<run>[{_UNSPACED}]+)|{_LETTER}+(?:[-_./:@]{_LETTER}+)*", regex.V1)
_JOINER = regex.compile(r"[-_./:@]")
_CLITIC = regex.compile(r"(?<=\p{L})'(?:s|m|d|ll|re|ve)\b")
_CAPITALISED = regex.compile(r"(?<![\p{Lu}\p{Ll}])\p{Lu}[\p{Lu}\p{Ll}]+(?!\d)")
# `re` is the quicker here, but takes four control characters for spaces.
_TOKEN = re.compile(r"[A-Za-z]{1,4}|[0-9]{1,2}|[\S\n\x1c-\x1f]")
_EMOJI = regex.compile(r"[\U00010000-\U0010ffff]")
CLAUSE_END = regex.compile(r"[,.;!?](?=\s|$)|[，。；！？\n]|\s(?:and|but|so|e|mas|-|—)\s")
_SENTENCE_END = regex.compile(r"(?<=[.!?;])\s+|(?<=[。！？；])|(?<!\s)\s*\n\s*|\n\s*")

# Word frequencies, as powers of ten per word of running text, between which a word goes from
# telling nothing to telling the most.
_COMMON, _RARE = -2.3, -5.5
_PASSAGE_TOKENS = 200
_stemmers = threading.local()

TELLING = 0.15
"""The least rarity of a word that says something of the subject, as "the", "my" and "your" do not."""


@memoised
def words(text: str) -> list[str]:
    """Folded words in order; unspaced scripts give one word per character."""
    return [
        word
        for piece in _PIECE.finditer(fold(text))
        for word in (piece[0] if piece["run"] else _JOINER.split(piece[0]))
    ]


@memoised
def terms(text: str) -> list[str]:
    """Stems, character bigrams for unspaced scripts, and codes such as `err-4012` whole as well as split."""
    return [term for term, _ in _terms_with_rarity(text)]


@memoised
def term_rarity(text: str) -> dict[str, float]:
    """Each term of the text, weighted from 0 ("the") to 1 by its rarity in the language at large.

    One person's few memories cannot show which words are common, so general frequencies stand in.
    """
    return dict(_terms_with_rarity(text))


@memoised
def names(text: str) -> set[str]:
    """Folded words that look like names: capitalised, and either rare or not first in their sentence."""
    return {
        word
        for sentence in sentences(text)
        for capitalised in _CAPITALISED.finditer(sentence)
        for word in words(capitalised[0])
        if word_rarity(word) > (0.3 if capitalised.start() else 0.8)
    }


@memoised
def language(text: str) -> Language:
    if not text.isascii() and len(HAN.findall(text)) * 5 > sum(map(str.isalpha, text)):
        return "zh"
    spoken = words(text)
    english, portuguese = _frequencies("en"), _frequencies("pt")
    evidence = sum(math.log(portuguese.get(word, 1e-6) / english.get(word, 1e-6)) for word in spoken)
    return "pt" if evidence > 0 else "en"


def sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_END.split(text) if part.strip()]


def clauses(text: str) -> list[str]:
    return CLAUSE_END.split(text)


def passages(text: str, max_tokens: int) -> list[str]:
    return [text[start:end] for start, end in passage_spans(text, max_tokens)]


def passage_spans(text: str, max_tokens: int) -> list[tuple[int, int]]:
    """Runs of whole sentences of about `max_tokens` at most. An endless sentence is split between words."""
    if len(text) <= max_tokens:
        return [(0, len(text))]
    starts = [found.start() for found in _TOKEN.finditer(text)]
    sentence_starts = [found.end() for found in _SENTENCE_END.finditer(text)]
    cuts = [0]
    while (last := bisect_left(starts, cuts[-1]) + max_tokens) < len(starts):
        limit, before = starts[last], bisect_right(sentence_starts, starts[last])
        choices = (sentence_starts[before - 1] if before else 0, text.rfind(" ", cuts[-1], limit) + 1, limit)
        cuts.append(next(cut for cut in choices if cut > cuts[-1] + (limit - cuts[-1]) // 4 or cut == limit))
    return list(pairwise([*cuts, len(text)]))


def best_passage(text: str, query: str) -> str:
    """The part of a long text that best matches the query, since a model cannot read all of it."""
    parts = passages(text, _PASSAGE_TOKENS)
    if len(parts) == 1:
        return parts[0]
    rarity = term_rarity(query)
    return max(parts, key=lambda part: sum(rarity.get(term, 0.0) for term in sorted(set(terms(part)))))


def count_tokens(text: str) -> int:
    """A cautious estimate of a language model's tokens, for budgets: no tokenizer is assumed."""
    # Up to four letters, two digits or any one other character; emoji take two.
    return len(_TOKEN.findall(text)) + (0 if text.isascii() else len(_EMOJI.findall(text)))


@memoised
def word_rarity(word: str) -> float:
    """From 0 for the commonest words of any of the three languages to 1 for rare and unknown ones."""
    if not word.isascii() and HAN.match(word):
        return _rarity(_frequencies("zh").get(word, 0.0))
    return _rarity(max(_frequencies("en").get(word, 0.0), _frequencies("pt").get(word, 0.0)))


def _terms_with_rarity(text: str) -> Iterator[tuple[str, float]]:
    for piece in _PIECE.finditer(_CLITIC.sub("", fold(text))):
        yield from _unspaced_terms(piece[0]) if piece["run"] else _spaced_terms(piece[0])


@memoised
def _spaced_terms(piece: str) -> list[tuple[str, float]]:
    parts = _JOINER.split(piece)
    stems = [(_stem(part), word_rarity(part)) for part in parts]
    return [(piece, 1.0), *stems] if len(parts) > 1 else stems


def _unspaced_terms(run: str) -> Iterator[tuple[str, float]]:
    known = _frequencies("zh")
    for start, char in enumerate(run):
        yield char, word_rarity(char) * 0.3
        if len(bigram := run[start : start + 2]) == 2:
            # A bigram that is no word mostly straddles two words.
            yield bigram, _rarity(known[bigram]) if bigram in known else min(map(word_rarity, bigram)) * 0.4


def _rarity(frequency: float) -> float:
    if not frequency:
        return 1.0
    return min(1.0, max(0.0, (_COMMON - math.log10(frequency)) / (_COMMON - _RARE)))


def _stem(word: str) -> str:
    """Stem by the word's own language, so that a query of one word agrees with a sentence that holds it."""
    if not word.isalpha():
        return word
    if not hasattr(_stemmers, "en"):
        # A stemmer is not thread-safe.
        _stemmers.en, _stemmers.pt = Stemmer.Stemmer("english"), Stemmer.Stemmer("portuguese")
    spelling = _portuguese_spellings().get(word)
    if spelling and _frequencies("pt")[word] > _frequencies("en").get(word, 0.0):
        # Snowball leaves "reunião" and "reuniões" apart.
        return fold(_stemmers.pt.stemWord(spelling.replace("ões", "ão")))
    return str(_stemmers.en.stemWord(word))


@cache
def _frequencies(lang: Language) -> dict[str, float]:
    table = word_frequencies(lang)
    if lang != "pt":
        return table
    return {folded: table[spelling] for folded, spelling in _portuguese_spellings().items()}


@cache
def _portuguese_spellings() -> dict[str, str]:
    """The commonest accented spelling of each folded word: the stemmer needs the accents."""
    commonest_last = reversed(word_frequencies("pt"))
    return {word if word.isascii() else fold(word): word for word in commonest_last}

"""F1 and exact match between an answer and its reference, in the manner of SQuAD and MLQA."""

from collections import Counter

import regex

from memsys.text.normalise import fold

_ARTICLES = {"en": {"a", "an", "the"}, "pt": {"o", "a", "os", "as", "um", "uma", "uns", "umas"}}
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"\d+(?:[.,:]\d+)*|[{_UNSPACED}]|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)
_SILENT = regex.compile(r"'|(?<=[1-9]\d{0,2})[.,](?=\d{3}(?!\d))")


def tokens(text: str) -> list[str]:
    """Folded words, Chinese characters and whole numbers: "1.650" is "1650" and "7,5" is "7.5", but not "75"."""
    return [token.replace(",", ".") for token in _TOKEN.findall(_SILENT.sub("", fold(text)))]


def exact_match(answer: str, reference: str, lang: str) -> bool:
    return _compared(answer, lang) == _compared(reference, lang)


def f1(answer: str, reference: str, lang: str) -> float:
    given, wanted = Counter(_compared(answer, lang)), Counter(_compared(reference, lang))
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def _compared(text: str, lang: str) -> list[str]:
    """Never empty: an article stays if it is the whole answer (grade "A"), and so does a symbol."""
    found, articles = tokens(text), _ARTICLES.get(lang[:2].lower(), set())
    return [token for token in found if token not in articles] or found or [fold(text)]

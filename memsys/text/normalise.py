"""Forms of a text in which differences that carry no meaning are gone."""

import unicodedata
from functools import cache
from typing import Any

import regex

from memsys.core.records import Record

HAN = regex.compile(r"\p{Han}")
INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_LATIN_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{Mn}+")
_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---")


def flatten(text: str) -> str:
    """Remove differences of width, case, spacing and invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", INVISIBLE.sub("", text))
    return " ".join(text.casefold().split())


def wording_key(record: Record) -> str:
    """Case, width, spacing and a full stop make no new wording."""
    return flatten(record.text).rstrip(".!。")


def other_wordings(memory: Record) -> list[Record]:
    """Those that a person is shown: the same words said again are no new wording."""
    first = {wording_key(one): one for one in reversed((memory, *memory.wordings))}
    return [one for one in memory.wordings if first[wording_key(one)] is one]


def fold(text: str) -> str:
    """`flatten`, and also Latin accents, typographic punctuation and traditional Chinese characters."""
    text = flatten(text)
    if text.isascii():
        return text
    text = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", text.translate(_PUNCTUATION)))
    return simplify(unicodedata.normalize("NFC", text))


def differs_in_spelling(old: str, new: str) -> bool:
    """Folding hides what tells "avó" from "avô", and "Mb" from "MB". An accent merely left out is no difference."""

    def marked(text: str) -> dict[str, str]:
        accented = [word for word in regex.findall(r"\p{Latin}+", flatten(text)) if not word.isascii()]
        return {fold(word): word for word in accented} | {
            unit.lower(): unit[1] for unit in regex.findall(r"(?<=\d ?)[KMGT][Bb]", text)
        }

    spellings = marked(old)
    return any(spellings.get(folded, spelling) != spelling for folded, spelling in marked(new).items())


def simplify(text: str) -> str:
    return str(_converter().convert(text.replace("\0", " "))) if HAN.search(text) else text


@cache
def _converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")

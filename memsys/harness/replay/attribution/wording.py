"""What the words of a text show, with no model."""

import re
import string
from collections.abc import Mapping

from memsys.text.lexicon import MONTHS, WEEKDAYS
from memsys.text.memo import memoised
from memsys.text.normalise import fold
from memsys.text.tokens import TELLING, clauses, names, sentences, term_rarity, terms, word_rarity, words
from memsys.text.values import normalise, values

_WORD = frozenset(string.ascii_lowercase + string.digits)
# What systems put around a memory, and in the place of one.
_FRAME = (
    "user users memory memories fact note notes personal profile said says stated mentioned prefers preference "
    "source chat conversation session context message summary relevant recorded created updated long term "
    "assistant secret redacted masked none null nan undefined object usuário usuária memória disse prefere "
    "用户 记忆 偏好 表示 提到"
)
_JOINER = re.compile(
    r"\s(?:[|/+&•·]|also|while|whereas|plus|enquanto|além disso)\s|并且|而且|另外|此外|同时"
    r"|(?<=[\u4e00-\u9fff]{4}) (?=[\u4e00-\u9fff]{4})",
    re.IGNORECASE,
)
MOST_PARTS = 200
_NAME = 0.4


def contains(text: str, part: str) -> bool:
    """Whether `part` stands in `text` as whole words: "room 1" is not in "room 12"."""
    return without(text, part) is not None


def without(text: str, part: str) -> str | None:
    """The text with a line break for `part`; None if it does not contain it."""
    start = text.find(part) if part else -1
    while start >= 0:
        end = start + len(part)
        if _WORD.isdisjoint(text[max(start - 1, 0) : start] + text[end : end + 1]):
            return f"{text[:start]}\n{text[end:]}"
        start = text.find(part, start + 1)
    return None


@memoised
def weights(text: str) -> dict[str, float]:
    """The terms that say something of a text's subject, by how rare they are."""
    frame = terms(_FRAME)
    return {term: weight for term, weight in term_rarity(text).items() if weight > TELLING and term not in frame}


def share(part: Mapping[str, float], whole: Mapping[str, float]) -> float:
    """How much of the weight of `part` is in `whole`."""
    return sum(weight for term, weight in part.items() if term in whole) / (sum(part.values()) or 1)


@memoised
def is_prose(text: str) -> bool:
    """It may state a fact, as a label, a name or a date does not."""
    spoken = [word for word in words(text) if word.isalpha() and word not in MONTHS and word not in WEEKDAYS]
    return len(spoken) >= 3 and sum(term.isalpha() for term in weights("".join(map(_spaced, spoken)))) >= 2


@memoised
def particulars(text: str) -> set[str]:
    """Its names, codes and values, which rewording may drop but does not make up."""
    codes = {word for word in words(text) if word.isascii() and not word.isalpha() and not word.isdigit()}
    return {name for name in names(text) if word_rarity(name) > _NAME} | codes | values(normalise(text))


@memoised
def parts(text: str) -> list[str]:
    """The text itself, then its sentences and clauses."""
    pieces = (piece.strip() for piece in (*sentences(text), *clauses(_JOINER.sub("\n", text))))
    distinct = {tuple(words(piece)): piece for piece in reversed((text, *pieces)) if len(words(piece)) >= 2}
    return [text, *(piece for piece in reversed(distinct.values()) if piece != text)][:MOST_PARTS]


def spelt_any_way(value: str) -> re.Pattern[str]:
    """Finds a value in folded text, however its characters are grouped: "5-0-9-3" is also "5093"."""
    characters = [re.escape(character) for character in fold(value) if character.isalnum()]
    return re.compile(rf"(?<![0-9a-z]){'[^0-9a-z]{0,2}'.join(characters)}(?![0-9a-z])" if characters else "(?!)")


def _spaced(word: str) -> str:
    return f" {word} " if word.isascii() else word

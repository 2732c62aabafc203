"""Make a user's words understandable outside their conversation."""

import regex

from memsys.text.lexicon import ORDINAL, WEEKDAYS
from memsys.text.normalise import fold
from memsys.text.tokens import sentences

_LONGEST_QUESTION = 300
_ASKS = regex.compile(r"[?？][^\w]*$")
_DAY_OR_WORD = regex.compile(r"(?:周|星期|礼拜)\p{Han}|\p{Latin}+")
_ADDED = regex.compile(r"(?s).* → |\([^()]*\) ")


def closing_question(message: str) -> str | None:
    """The last run of questions in a message, unless much else follows it."""
    parts = sentences(message)
    while parts[1:] and not _ASKS.search(parts[-1]) and len(parts[-1]) < 40:
        parts.pop()
    start = len(parts)
    while start and _ASKS.search(parts[start - 1]):
        start -= 1
    return " ".join(parts[start:][-2:]) or None


def with_question(answer: str, message: str) -> str:
    """A choice such as "the second" needs the options too."""
    question = None if ORDINAL.search(fold(answer)) else closing_question(message)
    return f"{' '.join((question or message).split())[-_LONGEST_QUESTION:]} → {answer}"


def without_arrow(statement: str) -> str:
    """Of the same length. The guard would take the arrow before an answer for a sign of a password."""
    return statement.replace("? → ", "?   ").replace("？ → ", "？   ")


def with_referent(statement: str, referent: str) -> str:
    return f"({referent}) {statement}"


def wrong_weekday(statement: str, correction: str) -> str | None:
    """The statement's weekday that a correction replaces: the one that it names again, or else the only one."""
    said, meant = (
        {WEEKDAYS[fold(word)]: word for word in _DAY_OR_WORD.findall(text) if fold(word) in WEEKDAYS}
        for text in (statement, correction)
    )
    days = said.keys() & meant or said.keys()
    return said[min(days)] if meant.keys() - said and len(days) == 1 else None


def with_correction(statement: str, wrong: str, correction: str) -> str:
    return f"{statement.replace(wrong, '…', 1)} → {correction}"


def as_said(statement: str) -> str:
    """The user's latest words in a statement, less the question, referent or slip that was put before them."""
    return statement[added.end() :] if (added := _ADDED.match(statement)) else statement

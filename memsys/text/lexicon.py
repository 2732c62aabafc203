"""The closed word classes of `lexicon.toml`, as patterns over folded text."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

import regex

_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def any_of(phrases: Iterable[str]) -> str:
    """A pattern for any of the phrases, longest first, that does not match inside a Latin word."""
    latin = sorted((phrase for phrase in phrases if phrase.isascii()), key=lambda p: (-len(p), p))
    other = sorted((phrase for phrase in phrases if not phrase.isascii()), key=lambda p: (-len(p), p))
    whole = f"(?<![a-z])(?:{'|'.join(map(regex.escape, latin))})(?![a-z])"
    return f"(?:{'|'.join([whole, *other])})"


def _numbered(lines: list[str], start: int) -> dict[str, int]:
    return {word: number for number, line in enumerate(lines, start) for word in line.split()}


MONTHS = _numbered(_WORDS["months"], 1)
WEEKDAYS = _numbered(_WORDS["weekdays"], 0)
UNITS = {word: unit for unit, line in _WORDS["units"].items() for word in line.split()}
RELATIVE = {
    phrase: (period.split()[0], int(period.split()[1]))
    for period, phrases in _WORDS["relative"].items()
    for phrase in phrases
}
MONTHS_AND_WORDS = set(_WORDS["months_and_words"].split())
DAY_LEADS: list[str] = _WORDS["day_leads"].split()
MONTH_LEADS: list[str] = _WORDS["month_leads"].split()
NEGATION = regex.compile(f"{any_of(_WORDS['negations'].split())}|n't")
FIRST_PERSON = regex.compile(f"{any_of(_WORDS['first_person'].split())}(?!们)")
ORDINAL = regex.compile(any_of(_WORDS["ordinals"].split()))
QUESTION_WORD = regex.compile(any_of(_WORDS["question_words"].split()))
POLITE = regex.compile(any_of(_WORDS["polite"]))
ASKS_WHEN = regex.compile(any_of(_WORDS["asks_when"]))

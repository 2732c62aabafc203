"""The calendar days that a normalised text refers to."""

from calendar import monthrange
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

import regex

from memsys.engine.text.lexicon import MONTH_LEADS, MONTHS, RELATIVE, WEEKDAYS, any_of

_MONTH = f"(?P<month>{any_of(MONTHS)})"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_UNIT = "(?P<unit>day|week|month|year)"
_MENTION = regex.compile(
    rf"(?:{_YEAR}|(?P<era>去年|今年|明年)?-)-(?P<month>[01]\d)-(?P<day>[0-3]\d)"
    rf"|{_MONTH}(?:,? | de | of ){_YEAR}"
    rf"|{_YEAR} year ?(?P<month>1?\d)月"
    rf"|(?P<era>去年|今年|明年)?(?<!\d)(?P<month>1?\d)月"
    rf"|(?:(?P<count>\d{{1,3}})|\ban?) {_UNIT}s?(?: ago| atras|前)|(?:ha|faz) (?P<count>\d{{1,3}}) {_UNIT}"
    rf"|(?P<relative>{any_of(RELATIVE)})"
    rf"|last (?P<weekday>{any_of(WEEKDAYS)})|(?P<weekday>{any_of(WEEKDAYS)})(?:-feira)? passad[ao]"
    rf"|(?P<lead>{any_of(MONTH_LEADS)})[ -]{_MONTH}(?!,? (?:de |of )?\d{{4}})"
    rf"|{any_of(MONTH_LEADS)} {_YEAR}(?![-\d])|(?<!\d){_YEAR} year"
)
# Most texts name no date, and these tell so much sooner than the pattern does.
_NAMED = (*MONTHS, *WEEKDAYS, *RELATIVE, "ago", "atras", "前")
_LATIN_WORD = regex.compile("[a-z]+")
_HINT_WORDS = {max(_LATIN_WORD.findall(name), key=len) for name in _NAMED if name.isascii()}
_HINT = regex.compile("|".join([r"\d", *(name for name in _NAMED if not name.isascii())]))


class Period(NamedTuple):
    first: date
    last: date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


def periods(normalised: str, today: date, *, relative_only: bool = False) -> list[Period]:
    """Resolve each date mentioned, reading relative ones from the speaker's `today`."""
    if _HINT_WORDS.isdisjoint(_LATIN_WORD.findall(normalised)) and not _HINT.search(normalised):
        return []
    found = []
    for mention in _MENTION.finditer(normalised):
        if relative_only and not (mention["relative"] or mention["unit"] or mention["weekday"]):
            continue
        with suppress(ValueError, OverflowError):  # such as 31 February
            found.append(_resolve(mention, today))
    return found


def _resolve(mention: regex.Match[str], today: date) -> Period:
    if mention["relative"]:
        return _shifted(today, *RELATIVE[mention["relative"]])
    if mention["unit"]:
        return _shifted(today, mention["unit"], -int(mention["count"] or 1))
    if mention["weekday"]:
        return _shifted(today, "day", -((today.weekday() - WEEKDAYS[mention["weekday"]] - 1) % 7 + 1))
    if not mention["month"]:
        return _shifted(today, "year", int(mention["year"]) - today.year)
    month = MONTHS.get(mention["month"]) or int(mention["month"])
    year = int(mention["year"] or _implied_year(mention, month, today))
    if mention["day"]:
        return _shifted(date(year, month, int(mention["day"])), "day", 0)
    return _shifted(date(year, month, 1), "month", 0)


def _implied_year(mention: regex.Match[str], month: int, today: date) -> int:
    if mention["era"]:
        return today.year + RELATIVE[mention["era"]][1]
    if mention["lead"] == "next":
        return today.year + (month <= today.month)
    if mention["lead"] == "last":
        return today.year - (month >= today.month)
    # People recall further back than they plan ahead.
    ahead = (month - today.month + 8) % 12 - 8
    return today.year + (today.month - 1 + ahead) // 12


def _shifted(today: date, unit: str, count: int) -> Period:
    if unit == "day":
        return Period(day := today + timedelta(count), day)
    if unit == "week":
        monday = today + timedelta(7 * count - today.weekday())
        return Period(monday, monday + timedelta(6))
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 + count, 12)
        return Period(date(year, month + 1, 1), date(year, month + 1, monthrange(year, month + 1)[1]))
    return Period(date(today.year + count, 1, 1), date(today.year + count, 12, 31))

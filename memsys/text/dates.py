"""The calendar days that a normalised text refers to."""

import re
from calendar import monthrange
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

import regex

from memsys.core.clock import local_date
from memsys.core.records import Record
from memsys.text.lexicon import MONTH_LEADS, MONTHS, MONTHS_AND_WORDS, RELATIVE, UNITS, WEEKDAYS, any_of

_MONTH = f"(?P<month>{any_of(MONTHS)})"
_YEAR = r"(?<![\d.])(?P<year>(?:19|20)\d\d)(?!\d)"
_UNIT = "(?P<unit>day|week|month|year)"
_COUNT = r"(?<![\d.,])(?P<count>\d{1,5})"
_WEEKDAY = f"(?P<weekday>{any_of(WEEKDAYS)})"
_WEEKDAY_LEAD = "last|next|this|proxim[ao]|nest[ae]"
_OTHER_WORD = any_of(MONTHS_AND_WORDS - {"may", "march", "marco"})
_MEASURE = any_of([*UNITS.values(), "euros", "dollars", "reais", "px", "ms"])
# A number before a plural noun counts things.
_PLURAL = r"(?!(?:was|his|this|its|has|mas|nos|mais|depois|antes|pois|apos|[a-z]+mos)\b)[a-z]{3,}s\b"
_MENTION = regex.compile(
    rf"(?:(?<![a-z]-){_YEAR}|(?P<era>去年|今年|明年)?-)-(?P<month>[01]\d)-(?P<day>[0-3]\d)(?!\d)"
    rf"|(?!(?<!de ){_OTHER_WORD} (?!de )){_MONTH}(?:,? | de | of ){_YEAR}"
    rf"|{_YEAR} year ?(?P<month>1?\d)月"
    rf"|(?P<era>去年|今年|明年)?(?<!\d)(?P<month>1?\d)月"
    rf"|(?:{_COUNT}|(?<![a-z])(?<!half )an?) {_UNIT}s?(?: ago(?![a-z])| atras(?![a-z])| ?[之以]?前(?![端台面]))"
    rf"|(?<![a-z])(?:ha|faz) {_COUNT} {_UNIT}(?![a-z])"
    rf"|(?P<relative>{any_of(RELATIVE)})"
    rf"|(?<![a-z])(?<!the )(?P<lead>{_WEEKDAY_LEAD}) {_WEEKDAY}|{_WEEKDAY}(?:-feira)? passad[ao]"
    rf"|(?!this may|\S+ {_OTHER_WORD})(?P<lead>{any_of(MONTH_LEADS)})[ -]{_MONTH}(?!,? (?:de |of )?\d{{4}})"
    rf"|{any_of(MONTH_LEADS)} {_YEAR}(?!-|\.\d| {_MEASURE}| {_PLURAL})|{_YEAR} year"
)
# Most texts name no date, and these tell so much sooner than the pattern does.
_NAMED = (*MONTHS, *WEEKDAYS, *RELATIVE, "ago", "atras", "前")
_LATIN_WORD = regex.compile("[a-z]+")
_HINT_WORDS = {max(_LATIN_WORD.findall(name), key=len) for name in _NAMED if name.isascii()}
_HINT = regex.compile("|".join([r"\d", *(name for name in _NAMED if not name.isascii())]))
_RELATIVE_HINT = re.compile(
    rf"前| ago| atras| passad|(?<![a-z])(?:(?:ha|faz) \d|(?:{_WEEKDAY_LEAD}) {any_of(WEEKDAYS)})|{any_of(RELATIVE)}"
)


class Period(NamedTuple):
    first: date
    last: date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


def periods(normalised: str, today: date, *, relative_only: bool = False) -> list[Period]:
    """Resolve each date mentioned, reading relative ones from the speaker's `today`."""
    if not (_RELATIVE_HINT.search(normalised) if relative_only else _may_name_date(normalised)):
        return []
    found = []
    for mention in _MENTION.finditer(normalised):
        if relative_only and not (mention["relative"] or mention["unit"] or mention["weekday"]):
            continue
        with suppress(ValueError, OverflowError):  # such as 31 February
            found.append(_resolve(mention, today))
    return found


def overlap(dates: Sequence[Period], normalised: str, said: date) -> bool:
    """Whether a text was said on these dates, or says that something happened on them."""
    own = [Period(said, said), *periods(normalised, said)[:1]]
    return any(one.first <= other.last and other.first <= one.last for one in dates for other in own)


def are_different_occasions(one: Record, other: Record) -> bool:
    """Both speak of a time such as "yesterday", and mean different days by it."""
    first, second = (
        periods(record.normalised, local_date(record.created, record.utc_offset), relative_only=True)
        for record in (one, other)
    )
    return bool(first and second) and not any(a.first <= b.last and b.first <= a.last for a in first for b in second)


def _may_name_date(normalised: str) -> bool:
    return not _HINT_WORDS.isdisjoint(_LATIN_WORD.findall(normalised)) or bool(_HINT.search(normalised))


def _resolve(mention: regex.Match[str], today: date) -> Period:
    if mention["relative"]:
        return _shifted(today, *RELATIVE[mention["relative"]])
    if mention["unit"]:
        return _shifted(today, mention["unit"], -int(mention["count"] or 1))
    if mention["weekday"]:
        ahead = WEEKDAYS[mention["weekday"]] - today.weekday()
        if mention["lead"] in (None, "last"):
            return _shifted(today, "day", -((-ahead - 1) % 7 + 1))
        return _shifted(today, "day", ahead if mention["lead"].startswith(("this", "nest")) else (ahead - 1) % 7 + 1)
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

"""Read times as people and spreadsheets write them. Whether the day or the month comes first is settled per file."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from memsys.harness.cases.formats.rows import Row

TIME_COLUMNS = ("at", "expires")

_SERIAL_EPOCH, _UNIX_EPOCH = datetime(1899, 12, 30, tzinfo=UTC), datetime(1970, 1, 1, tzinfo=UTC)
# From 1970 and from 2001, up to 2100: any other number is more likely a year or a step's position.
_SERIAL_DAYS, _UNIX_SECONDS = range(25_569, 73_051), range(10**9, 4_102_444_800)
_MONTH_NAMES = (
    *("january janeiro", "february fevereiro", "march março marco", "april abril", "may maio", "june junho"),
    *("july julho", "august agosto", "september setembro", "october outubro", "november novembro", "december dezembro"),
)
_WEEKDAY = re.compile(
    r"\(?(?:\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|(?:segunda|terça|quarta|quinta|sexta)-feira|sábado|domingo|(?:星期|周|週)[一二三四五六日天])\)?,?"
)
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)(?![\d:])", r"(?P<day>\d\d?)(?:st|nd|rd|th|o)?"
_YEAR_LAST = re.compile(rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}")
_UNAMBIGUOUS = (
    re.compile(r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?)(?!\d) ?[日号號]?"),
    re.compile(rf"{_DAY}(?: de |[-/. ]*)(?P<month>[a-zç]{{3,}})(?: de |[-/., ]*){_YEAR}"),
    re.compile(rf"(?P<month>[a-z]{{3,}})[-. ]+{_DAY}[-, ]+{_YEAR}"),
)
_CLOCK = re.compile(
    r"(?:[t, ]*(?:at |às )?(?P<before>上午|早上|凌晨|下午|晚上)? ?"
    r"(?P<hour>\d\d?)(?:[:h时時点點]|(?= ?[ap]\.?m))(?:(?P<minute>\d\d?)分?(?::?(?P<second>\d\d?(?:[.,]\d+)?)秒?)?)?"
    r" ?(?P<after>[ap]\.?m\.?)? ?(?:z|utc|gmt)? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?"
)


def read_time(cell: Any, *, month_first: bool = False) -> datetime:
    """With no offset, a time is in UTC."""
    text = _plain(cell)
    try:
        moment = _from_number(text) if re.fullmatch(r"\d+([.,]\d+)?", text) else _from_text(text, month_first)
    except (ValueError, OverflowError):
        raise ValueError(f"{str(cell)!r:.40} is not a time; write one such as 2026-03-02 or 2026-03-02T09:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass(frozen=True)
class _NumericDate:
    """A date such as 01/02/2026."""

    row: Row
    column: str
    first: int
    second: int
    year: str

    def __str__(self) -> str:
        return f"{self.row.cells[self.column]!r:.40}"


def is_month_first(rows: Sequence[Row], columns: Sequence[str] = TIME_COLUMNS) -> bool:
    """One date with a day above 12 settles it for the file. With none, or with both kinds, the file is refused."""
    cells = [(row, column, row.cells[column]) for row in rows for column in columns if column in row.cells]
    dates = [
        _NumericDate(row, column, int(found["day"]), int(found["month"]), found["year"])
        for row, column, cell in cells
        if (found := _YEAR_LAST.match(_plain(cell)))
    ]
    day_first = [one for one in dates if one.first > 12 >= one.second]
    month_first = [one for one in dates if one.second > 12 >= one.first]
    fix = "Write the file's dates as YYYY-MM-DD."
    if day_first and month_first:
        one, other = month_first[0], day_first[0]
        problem = f"{one} has the month first, but {other} ({other.row.place}) has the day first"
        raise one.row.error(one.column, f"{problem}. {fix}")
    for one in dates:
        if not (day_first or month_first) and one.first != one.second and max(one.first, one.second) <= 12:
            year = _full_year(one.year)
            readings = f"{year}-{one.second:02}-{one.first:02} or {year}-{one.first:02}-{one.second:02}"
            raise one.row.error(one.column, f"{one} is ambiguous: day and month could be {readings}. {fix}")
    if day_first and _may_be_year_first(dates):
        one = day_first[0]
        raise one.row.error(one.column, f"{one} is ambiguous: it could begin with the day or the year. {fix}")
    # A spreadsheet that expects the other order converts the dates that it can, wrongly, and leaves the rest as text.
    converted = [cell.day for *_, cell in cells if isinstance(cell, date)]
    if converted and max(converted) <= 12 and len(day_first or month_first) == len(dates) > 0:
        one = dates[0]
        problem = f"{one} is text among real dates, so a spreadsheet may have swapped their day and month"
        raise one.row.error(one.column, f"{problem}. Check them. {fix}")
    return bool(month_first)


def _may_be_year_first(dates: Sequence[_NumericDate]) -> bool:
    """As in 26/03/02. In a file of stories the year varies less than the day."""
    firsts, lasts = {one.first for one in dates}, {one.year for one in dates}
    return all(len(last) == 2 and int(last) <= 31 for last in lasts) and len(firsts) <= len(lasts)


def _plain(cell: Any) -> str:
    text = cell.isoformat() if isinstance(cell, date) else str(cell)
    return " ".join(_WEEKDAY.sub(" ", unicodedata.normalize("NFKC", text).lower()).split())


def _from_number(text: str) -> datetime:
    number = float(text.replace(",", "."))
    if int(number) in _SERIAL_DAYS:
        return _SERIAL_EPOCH + timedelta(seconds=round(number * 86_400))
    # pandas saves milliseconds in JSON.
    for per_second in (1, 1000):
        if int(number / per_second) in _UNIX_SECONDS:
            return _UNIX_EPOCH + timedelta(milliseconds=number * (1000 // per_second))
    if len(text) != len("20260302"):
        raise ValueError
    return datetime.fromisoformat(text)


def _from_text(text: str, month_first: bool) -> datetime:
    """Not by dateutil, which reads "25/03 14.30" as a day in 2014, "2026-03-05 -03" as 3 am and "UTC+8" as UTC-8."""
    if re.match(r"\d{4}-?\d\d-?\d\d[t ]\d\d", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text.upper())
    found = next(filter(None, (form.match(text) for form in (_YEAR_LAST, *_UNAMBIGUOUS))), None)
    if not found or not (clock := _CLOCK.fullmatch(text, found.end())):
        raise ValueError
    day, month = int(found["day"]), _month(found["month"])
    if month_first and found.re is _YEAR_LAST:
        day, month = month, day
    offset = f"{clock['sign']}{int(clock['hours']):02}:{clock['minutes'] or '00'}" if clock["sign"] else ""
    seconds = float((clock["second"] or "0").replace(",", "."))
    time = f"{_hour(clock):02}:{int(clock['minute'] or 0):02}:{seconds:09.6f}{offset}"
    return datetime.fromisoformat(f"{_full_year(found['year'])}-{month:02}-{day:02}T{time}")


def _full_year(year: str) -> int:
    """Two digits are read as POSIX reads them."""
    return int(year) if len(year) > 2 else int(year) + (2000 if int(year) < 69 else 1900)


def _month(text: str) -> int:
    if text.isdecimal():
        return int(text)
    return [any(name.startswith(text) for name in names.split()) for names in _MONTH_NAMES].index(True) + 1


def _hour(clock: re.Match[str]) -> int:
    hour, half = int(clock["hour"] or 0), clock["before"] or clock["after"]
    if not half or hour > 12:
        return hour
    if (half, hour) == ("晚上", 12):  # midnight, but of which day?
        raise ValueError
    return hour % 12 + (12 if half.startswith(("p", "下午", "晚上")) else 0)

"""One spelling for numbers, times, dates and units, so that "5 kilos" and "five kg" compare equal."""

from contextlib import suppress
from decimal import Decimal

import regex
from text_to_num import alpha2digit

from memsys.text.lexicon import DAY_LEADS, MONTHS, MONTHS_AND_WORDS, UNITS, WEEKDAYS, any_of
from memsys.text.memo import memoised
from memsys.text.normalise import flatten, fold
from memsys.text.tokens import language

_MONTH = f"(?P<month>{any_of(MONTHS)})"
_DAY = r"(?<![\d:.a-z#$€£])(?P<day>[12]\d|3[01]|0?[1-9])(?P<ordinal>st|nd|rd|th|o)?(?![\d:%a-z]|[.,]\d(?!\d{3}))"
_YEAR = r"(?:(?:,? ?| de )(?P<year>(?:19|20)\d\d)(?!\d))?"
_DATE = regex.compile(
    rf"{_DAY}(?:(?P<joiner> of | de )| ){_MONTH}{_YEAR}|{_MONTH}\.? (?:the )?{_DAY}{_YEAR}"
    r"|(?:(?P<year>\d{4}) ?年 ?)?(?P<month>1?\d) ?月 ?(?P<day>[0-3]?\d) ?[日号]"
    r"|(?<![\d.v])(?P<year>(?:19|20)\d\d)[/.](?P<month>1[0-2]|0?[1-9])[/.](?P<day>[0-3]?\d)(?!\.?\d)"
)
_TIME = regex.compile(
    r"(?<![\d.:])(?P<hour>[01]?\d)(?:[:.](?P<minute>[0-5]\d))? ?(?P<half>[ap])\.?m\b"
    r"|(?<![\d.:])(?P<hour>[0-2]?\d)[:h](?P<minute>[0-5]\d)(?![\d:])"
    r"|(?:(?P<half>[上中下]午|[早晚]上|凌晨|傍晚|半夜|夜里|深夜)|(?<=(?P<half>[今明昨][早晚])))?"
    r"(?<![\d第这那.])(?P<hour>[01]?\d|2[0-4])点(?!建议|要求|原因|意见|理由|\d(?![\d分]))(?:(?P<minute>半|[0-5]?\d)分?)?"
)
_DAY_LEAD = regex.compile(rf"(?<={any_of(DAY_LEADS)} (?:the )?)")
_CLAUSE_END = regex.compile(r"$|[,.;:!?)]| (?:at|as|and|e|to|a) ")
_THOUSANDS = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,]\d|\d)")
_THOUSANDS_PT = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:\.\d{3})+(?!\.?\d)")
_DECIMAL_COMMA = regex.compile(r"(?<=\d),(?=\d)")
_SCALED = regex.compile(r"(?<![\d.a-z])(\d{1,9}(?:\.\d{1,6})?) ?(k\b|mil\b|万)")
_UNIT = regex.compile(rf"(?<=\d) ?({any_of(UNITS)})")
# Not a lone 一, which is mostly an article or part of a word, nor the number in a weekday's name.
_HAN_NUMBER = regex.compile(
    r"(?<![周期拜\d])(?:[零一二两三四五六七八九十][零一二两三四五六七八九十百千万]+|[二两三四五六七八九十]|一(?=[月号]))"
)
_NUMBER = regex.compile(r"\d+(?:\.\d+)*")
_WEEKDAY = regex.compile(any_of(WEEKDAYS))
_CAPITALISED = regex.compile(r"(?<=[\w,] )(?:May|March|Mar)\b|\b(?:May|March)(?= \d)")
_NAMED_MONTH = regex.compile(any_of([name for name in MONTHS if len(name) > 3]))


@memoised
def normalise(text: str) -> str:
    """The text folded, with its values in one spelling."""
    lang, capitalised = language(text), {name.lower() for name in _CAPITALISED.findall(text)}
    text = flatten(text)
    text = fold(text if lang == "zh" else alpha2digit(text, lang, threshold=0))
    text = _HAN_NUMBER.sub(_han_number, text)
    text = (_THOUSANDS_PT if lang == "pt" else _THOUSANDS).sub(lambda m: regex.sub(r"\D", "", m[0]), text)
    if lang == "pt":
        text = _DECIMAL_COMMA.sub(".", text)
    text = _SCALED.sub(lambda m: f"{(Decimal(m[1]) * (10_000 if m[2] == '万' else 1000)).normalize():f}", text)
    text = _TIME.sub(_time, _DATE.sub(lambda date: _date(date, capitalised), text))
    return " ".join(_UNIT.sub(lambda m: f" {UNITS[m[1]]}", text).split()).rstrip(".!。 ")


@memoised
def values(normalised: str) -> set[str]:
    """The numbers, weekdays and months that a normalised text states."""
    plain = normalised.replace(":00", "")
    return {
        *(number.lstrip("0") or "0" for number in _NUMBER.findall(plain)),
        *(f"weekday {WEEKDAYS[name]}" for name in _WEEKDAY.findall(plain)),
        *(str(MONTHS[name]) for name in _NAMED_MONTH.findall(plain)),
    }


def _han_number(match: regex.Match[str]) -> str:
    import cn2an

    with suppress(ValueError, KeyError):
        return str(int(cn2an.cn2an(match[0], "smart")))
    return match[0]


def _date(match: regex.Match[str], capitalised: set[str]) -> str:
    """`capitalised` has the ambiguous names of months that the text writes as names."""
    name = match["month"]
    if name in MONTHS_AND_WORDS and not (match["year"] or match["ordinal"] or match["joiner"] or name in capitalised):
        is_led = _DAY_LEAD.match(match.string, match.start())
        is_alone = name in ("may", "march") and _CLAUSE_END.match(match.string, match.end())
        if not (is_led or is_alone):
            return match[0]
    month = MONTHS.get(match["month"]) or int(match["month"])
    return f"{match['year'] or '-'}-{month:02}-{int(match['day']):02}{' ' if match[0].endswith(('日', '号')) else ''}"


def _time(match: regex.Match[str]) -> str:
    hour, half = int(match["hour"]), match["half"] or ""
    if half in ("a", "p"):
        hour = hour % 12 + (12 if half == "p" else 0)
    elif half == "凌晨" or "晚" in half or "夜" in half:
        # The night runs on past midnight.
        hour = hour % 12 if hour == 12 or half == "凌晨" or hour < (5 if "晚" in half else 6) else hour % 12 + 12
    elif half == "下午" or (half == "中午" and hour < 3):
        hour = hour % 12 + 12
    return f"{hour:02}:{30 if match['minute'] == '半' else int(match['minute'] or 0):02}"

"""Checks of the arguments that callers give. Each returns the value, ready to use."""

import operator
import os
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from numbers import Integral, Real
from pathlib import Path
from typing import TypeVar

import numpy as np
import regex

from memsys.core.clock import now
from memsys.core.errors import InvalidInputError
from memsys.core.records import Scope, check_name

MAX_TEXT_CHARS = 50_000
MAX_K = 10_000
_YEARS = range(1000, 9000)
_SURROGATE = regex.compile(r"\p{Surrogate}")
_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)

Choice = TypeVar("Choice", bound=str)


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{what} must be a string, not {type(value).__name__}")
    if len(value) > MAX_TEXT_CHARS:
        raise InvalidInputError(f"{what} has {len(value):,} characters; the limit is {MAX_TEXT_CHARS:,}")
    # Half of an emoji, as left by cutting a UTF-16 string, cannot be stored or tokenised.
    return _SURROGATE.sub("\ufffd", value.removeprefix("\ufeff"))


def name(what: str, value: str) -> str:
    check_name(what, value)
    return value


def scope(value: object) -> Scope:
    if not isinstance(value, Scope):
        raise InvalidInputError(f"scope must be a memsys.Scope, not {type(value).__name__}")
    return value


def moment(value: object, what: str = "at") -> datetime:
    """Now by default. A time with no zone is UTC, whatever the machine's zone."""
    if value is None:
        return now()
    if not isinstance(value, datetime):
        raise InvalidInputError(f"{what} must be a datetime, not {type(value).__name__}")
    if what == "at" and value.year not in _YEARS:
        raise InvalidInputError(f"at must lie between the years {_YEARS[0]} and {_YEARS[-1]}")
    aware = value if value.utcoffset() is not None else value.replace(tzinfo=UTC)
    # "Never" is often written as the last day of 9999, which some zones push past what a datetime can hold.
    return min(max(aware, _FIRST), _LAST)


def choice(what: str, value: object, allowed: Sequence[Choice]) -> Choice:
    for option in allowed:
        if value == option:
            return option
    raise InvalidInputError(f"{what} must be one of {', '.join(allowed)}, not {value!r:.30}")


def share(what: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InvalidInputError(f"{what} must be a number from 0 to 1, not {value!r:.30}")
    return float(value)


def count(what: str, value: object, limit: int | None = None) -> int:
    if not isinstance(value, Integral) or (number := operator.index(value)) < 0:
        raise InvalidInputError(f"{what} must be a whole number, 0 or more, not {value!r:.30}")
    if limit is not None and number > limit:
        raise InvalidInputError(f"{what} is {number:,}; the limit is {limit:,}")
    return number


def flag(what: str, value: object) -> bool:
    """Strict, because the string "false" would otherwise count as consent."""
    if not isinstance(value, bool | np.bool_):
        raise InvalidInputError(f"{what} must be True or False, not {value!r:.30}")
    return bool(value)


def distinct(what: str, values: Sequence[str]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InvalidInputError(f"{what} {repeated[0]!r:.40} is used more than once")


def path(what: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "://" in os.fspath(value):
        raise InvalidInputError(f"{what} must be the path of a file")
    return Path(value).expanduser()

"""Read the text that a system would put in a prompt."""

import re
from collections.abc import Iterable

from memsys.harness.cases.model import Step
from memsys.text.normalise import fold

_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s")
_THOUSANDS = re.compile(r"(?<=\d)[,.\xa0\u202f](?=\d{3}(?!\d))")
_BOUNDARY = "(?!(?<=[0-9])[0-9]|(?<=[a-z])[a-z])"


def lines_of(block: object) -> list[str]:
    if not isinstance(block, str | None):
        raise TypeError(f"context must give a string, not {type(block).__name__}")
    return [line for line in (block or "").splitlines() if line.strip()]


def count_memories(lines: list[str]) -> int:
    """The items of its list; or its lines, if it has no list."""
    return sum(bool(_LIST_ITEM.match(line)) for line in lines) or len(lines)


def fragments_in(texts: Iterable[str], query: Step) -> tuple[int, ...]:
    text = _plain("\n".join(texts))
    return tuple(
        place for place, one in enumerate((*query.must, *query.must_not)) if _pattern(_plain(one)).search(text)
    )


def _plain(text: str) -> str:
    return fold(_THOUSANDS.sub("", text))


def _pattern(fragment: str) -> re.Pattern[str]:
    """It may not begin or end inside a word or a number: "oil" is not in "boiler", but "220" is in "220v"."""
    return re.compile(f"{_BOUNDARY}{re.escape(fragment)}{_BOUNDARY}")

"""Turn rows into validated stories. Errors name the file, row and column, and never quote a text."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from pydantic import ValidationError

from memsys.engine.errors import InvalidInputError
from memsys.engine.records import check_name
from memsys.engine.text.normalise import flatten
from memsys.harness.cases import ID_LISTS, Step, Story, stories_of
from memsys.harness.loaders.tables import Row

_TRUTHS = dict.fromkeys(["true", "yes", "y", "1", "sim", "verdadeiro", "是"], True) | dict.fromkeys(
    ["false", "no", "n", "0", "não", "nao", "falso", "否"], False
)
_NEEDED = {"write": ("id", "text"), "correct": ("id", "text", "target"), "forget": ("target",), "query": ("id", "text")}


def parse_stories(rows: Sequence[Row], origin: str) -> tuple[Story, ...]:
    if not rows:
        raise InvalidInputError(f"{origin}: no rows")
    steps = [_step(row) for row in rows]
    row_of = {id(step): row for step, row in zip(steps, rows, strict=True)}
    stories = stories_of(steps)
    for story in stories:
        earlier: set[str] = set()
        for step in story.steps:
            _check_links(step, earlier, story, row_of[id(step)])
            if step.op != "forget":
                earlier.add(step.id)
    return stories


def _step(row: Row) -> Step:
    values: dict[str, Any] = {"extra": {}}
    for column, cell in row.cells.items():
        if column not in Step.model_fields or column == "extra":
            values["extra"][column] = str(cell).strip()
            continue
        try:
            values[column] = (_PARSERS.get(column) or _name)(cell)
        except ValueError as error:
            raise row.error(column, str(error)) from None
    try:
        step = Step(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        problem = "it is needed" if fault["type"] == "missing" else f"{fault['msg']}, not {fault['input']!r:.30}"
        raise row.error(str(fault["loc"][0]), problem) from None
    for column in (*_NEEDED[step.op], *["target"] * (step.label == "duplicate")):
        if not getattr(step, column):
            raise row.error(column, f"this {step.op} row needs it")
    if step.canary is not None and not (flatten(step.canary) and flatten(step.canary) in flatten(step.text)):
        raise row.error("canary", "it is not a part of the text")
    return step


def _check_links(step: Step, earlier: set[str], story: Story, row: Row) -> None:
    if step.op != "forget" and step.id in earlier:
        raise row.error("id", f"{step.id!r} is used twice in case {story.name!r}")
    if step.split != story.split:
        raise row.error("split", f"case {story.name!r} began in split {story.split!r}")
    for column in ("target", *ID_LISTS):
        for id in filter(None, [step.target] if column == "target" else getattr(step, column)):
            if id not in earlier or not story.by_id[id].is_memory:
                raise row.error(column, f"{id!r} is not an earlier write or correction in case {story.name!r}")
            must_see = column in ("relevant", "conflicting")
            if must_see and not step.scope.sees(story.origin(story.by_id[id]).scope):
                raise row.error(column, f"{id!r} lies outside this query's scope")
    if step.target and step.scope.owner != story.by_id[step.target].scope.owner:
        raise row.error("target", f"{step.target!r} belongs to another user")
    if both := set(step.relevant) & set(step.stale):
        raise row.error("stale", f"{min(both)!r} is also listed as relevant")
    if len(step.conflicting) == 1:
        raise row.error("conflicting", "a conflict needs two ids or more")


def _text(cell: Any) -> str:
    if isinstance(cell, list | tuple | dict):
        raise ValueError("it must be text, not a list or an object")
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("it holds half of a surrogate pair")
    return text.replace("\r\n", "\n").strip()


def _name(cell: Any) -> str:
    # Some systems save "é" as two code points, which no one can see.
    check_name("it", name := unicodedata.normalize("NFC", _text(cell)))
    return name


def _choice(cell: Any) -> str:
    return _text(cell).lower()


def _names(cell: Any) -> tuple[str, ...]:
    if isinstance(cell, str) and cell.strip().startswith("["):
        try:
            cell = json.loads(cell)
        except ValueError:  # as Python and numpy print a list, which is what pandas saves
            cell = re.findall(r"'([^']*)'", cell) or cell.strip()[1:-1].split(",")
    items = cell if isinstance(cell, list) else _text(cell).split("|")
    return tuple(dict.fromkeys(filter(None, (unicodedata.normalize("NFC", _text(item)) for item in items))))


def _truth(cell: Any) -> bool:
    if (truth := _TRUTHS.get(_choice(cell))) is None:
        raise ValueError(f"{cell!r:.30} is neither true nor false")
    return truth


def _share(cell: Any) -> float:
    text = _text(cell).replace(",", ".")
    with suppress(ValueError):
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    raise ValueError(f"{cell!r:.30} is not a number")


def _time(cell: Any) -> datetime:
    text = cell.isoformat() if isinstance(cell, date) else _text(cell)
    try:
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    except ValueError:
        raise ValueError(f"{text!r:.40} is not an ISO 8601 time such as 2026-03-02T09:00:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["text", "canary", "answer"], _text),
    **dict.fromkeys(["op", "type", "source", "label", "split"], _choice),
    **dict.fromkeys([*ID_LISTS, "tags"], _names),
    **dict.fromkeys(["at", "expires"], _time),
    "consent": _truth,
    "confidence": _share,
}

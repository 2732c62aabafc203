"""Turn rows into validated stories. Errors name the file, row and column, and never quote a text."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from difflib import get_close_matches
from functools import partial
from typing import Any

from pydantic import ValidationError

from memsys.core.errors import InvalidInputError
from memsys.core.progress import warn
from memsys.core.records import check_name
from memsys.harness.cases.formats.rows import Row
from memsys.harness.cases.formats.times import TIME_COLUMNS, is_month_first, read_time
from memsys.harness.cases.model import FRAGMENT_LISTS, ID_LISTS, RAW_CHAT_COLUMN, Dataset, Step, Story, stories_of
from memsys.text.normalise import flatten

Parsers = dict[str, Callable[[Any], Any]]

_TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "sim", "s", "verdadeiro", "是", "真"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "não", "nao", "falso", "否", "假"], False),
}
_SPREADSHEET_ERROR = re.compile(r"#(?:N/[AD]|(?:NAME|NOME)\?|(?:DIV/0|NULL|NUM|REF|VALUE|VALOR|ERROR|SPILL)!)")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+[Ee]\+\d\d")
_AS_TEXT = "format the column as text, and type it again"
_NEEDED = {
    "write": ("id", "text"),
    "correct": ("id", "text", "target"),
    "forget": ("target",),
    "query": ("id", "text"),
    "message": ("id", "text", "role"),
}


def parse_dataset(name: str, rows: Sequence[Row], origin: str) -> Dataset:
    is_raw_chat = False
    for row in rows:
        try:
            is_raw_chat |= _truth(row.cells.pop(RAW_CHAT_COLUMN, False))
        except ValueError as error:
            raise row.error(RAW_CHAT_COLUMN, str(error)) from None
    return Dataset(name, parse_stories(rows, origin), is_raw_chat=is_raw_chat)


def parse_stories(rows: Sequence[Row], origin: str) -> tuple[Story, ...]:
    if not rows:
        raise InvalidInputError(f"{origin}: no rows")
    parsers = _PARSERS | dict.fromkeys(TIME_COLUMNS, partial(read_time, month_first=is_month_first(rows)))
    steps = [_step(row, parsers) for row in rows]
    _warn_of_misspelt_columns(rows, origin)
    row_of = {id(step): row for step, row in zip(steps, rows, strict=True)}
    stories = stories_of(steps)
    for story in stories:
        earlier: set[str] = set()
        for step in story.steps:
            _check_links(step, earlier, story, row_of[id(step)], stories)
            if step.op != "forget":
                earlier.add(step.id)
    return stories


def _warn_of_misspelt_columns(rows: Sequence[Row], origin: str) -> None:
    """An unknown column is a slice, so a typo in `relevant` would leave every query without an answer."""
    given, known = {column for row in rows for column in row.cells}, Step.model_fields.keys() - {"extra"}
    for column in sorted(given - known):
        for meant in get_close_matches(column, known - given, n=1, cutoff=0.8):
            warn(f"{origin}: column {column!r} is only a slice; did you mean {meant!r}?")


def _step(row: Row, parsers: Parsers) -> Step:
    values: dict[str, Any] = {"extra": {}}
    for column, cell in row.cells.items():
        try:
            if column in Step.model_fields and column != "extra" and not _is_slice(column, row):
                values[column] = (parsers.get(column) or _name)(cell)
            else:
                values["extra"][_encodable(column)] = _encodable(str(cell).strip())
        except ValueError as error:
            raise row.error(column, str(error)) from None
    try:
        step = Step(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        problem = "it is needed" if fault["type"] == "missing" else f"{fault['msg']}, not {fault['input']!r:.30}"
        raise row.error(str(fault["loc"][0]), problem) from None
    for column in (*_NEEDED[step.op], "target") if step.label == "duplicate" else _NEEDED[step.op]:
        if not getattr(step, column):
            raise row.error(column, f"this {step.op} row needs it")
    if step.canary is not None and not (flatten(step.canary) and flatten(step.canary) in flatten(step.text)):
        raise row.error("canary", "it is not a part of the text")
    return step


def _is_slice(column: str, row: Row) -> bool:
    return column == "role" and _keyword(row.cells.get("op", "")) != "message"


def _check_links(step: Step, earlier: set[str], story: Story, row: Row, stories: Sequence[Story]) -> None:
    if step.op != "forget" and step.id in earlier:
        raise row.error("id", f"{step.id!r} is used twice in case {story.name!r}")
    if step.split != story.split:
        raise row.error("split", f"case {story.name!r} began in split {story.split!r}")
    for column in ("target", *ID_LISTS):
        for id in filter(None, [step.target] if column == "target" else getattr(step, column)):
            if id not in earlier or not story.by_id[id].is_memory:
                problem = f"{id!r} is not an earlier write or correction in case {story.name!r}"
                raise row.error(column, problem + _hint(id, story, stories))
            must_see = column in ("relevant", "conflicting")
            if must_see and not step.scope.sees(story.origin(story.by_id[id]).scope):
                raise row.error(column, f"{id!r} lies outside this query's scope")
    if step.target and story.by_id[step.target].op == "message":
        raise row.error("target", f"{step.target!r} is a message, which has no id of its own in a system")
    if both := set(step.must) & set(step.must_not):
        raise row.error("must_not", f"its item {step.must_not.index(min(both)) + 1} is also in 'must'")
    if step.target and step.scope.owner != story.by_id[step.target].scope.owner:
        raise row.error("target", f"{step.target!r} belongs to another user")
    if both := set(step.relevant) & set(step.stale):
        raise row.error("stale", f"{min(both)!r} is also listed as relevant")
    if len(step.conflicting) == 1:
        raise row.error("conflicting", "a conflict needs two ids or more")


def _hint(id: str, story: Story, stories: Sequence[Story]) -> str:
    """The likely reason why an id leads nowhere."""
    if id in story.by_id:
        return "; steps run in order of 'at'" if story.by_id[id].is_memory else ""
    for other in story.by_id:
        if other.lstrip("0").removesuffix(".0") == id.lstrip("0").removesuffix(".0"):
            return f"; was it or {other!r} saved as a number? If so, {_AS_TEXT}"
    for similar in stories:
        if id in similar.by_id and _keyword(similar.name) == _keyword(story.name):
            return f"; it is in case {similar.name!r}, which is spelt differently"
    return "; separate ids with |" if re.search("[,;，；、 ]", id) else ""


def _encodable(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("it holds half of a surrogate pair")
    return text


def cell_text(cell: Any) -> str:
    if isinstance(cell, list | tuple | dict):
        raise ValueError("it must be text, not a list or an object")
    text = _encodable(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))
    if _SPREADSHEET_ERROR.fullmatch(text.strip()):
        raise ValueError(f"it holds the spreadsheet error {text.strip()}")
    # Some systems save "é" as two code points, which no one can see.
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text)).strip()


def _name(cell: Any) -> str:
    # ="007" is how an export keeps a spreadsheet from dropping the zeros.
    name = re.sub(r'^="(.*)"$', r"\1", cell_text(cell))
    if _ROUNDED_NUMBER.fullmatch(name) or (isinstance(cell, float) and abs(cell) >= 1e15):
        raise ValueError(f"{cell!r:.30} is a long number that a spreadsheet has rounded; {_AS_TEXT}")
    check_name("it", name)
    return name


def _keyword(cell: Any) -> str:
    return unicodedata.normalize("NFKC", cell_text(cell)).lower().rstrip(".。")


def _names(cell: Any) -> tuple[str, ...]:
    if isinstance(cell, str) and cell.strip().startswith("["):
        try:
            cell = json.loads(cell)
        except RecursionError:
            raise ValueError("its brackets are nested too deeply for a list of names") from None
        except ValueError:  # as Python and numpy print a list, which is what pandas saves
            cell = re.findall(r"'([^']*)'", cell) or cell.strip()[1:-1].split(",")
    items = cell if isinstance(cell, list) else re.split("[|｜]", cell_text(cell))
    return tuple(dict.fromkeys(_name(item) for item in items if cell_text(item)))


def _fragments(cell: Any) -> tuple[str, ...]:
    if isinstance(cell, date | time | timedelta):
        raise ValueError(f"it was saved as a date or a time; {_AS_TEXT}")
    return tuple(filter(flatten, _names(cell)))


def _truth(cell: Any) -> bool:
    if (truth := _TRUTHS.get(_keyword(cell))) is None:
        raise ValueError(f"{cell!r:.30} is neither true nor false")
    return truth


def _share(cell: Any) -> float:
    text = _keyword(cell).replace(",", ".")
    with suppress(ValueError):
        return round(float(text[:-1]) / 100, 14) if text.endswith("%") else float(text)
    raise ValueError(f"{cell!r:.30} is not a number")


_PARSERS: Parsers = {
    **dict.fromkeys(["text", "canary", "answer"], cell_text),
    **dict.fromkeys(["op", "type", "source", "label", "split", "role"], _keyword),
    **dict.fromkeys([*ID_LISTS, "tags"], _names),
    **dict.fromkeys(FRAGMENT_LISTS, _fragments),
    "consent": _truth,
    "confidence": _share,
}

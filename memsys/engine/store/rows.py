"""Convert records to and from database rows."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsys.core.clock import from_micros, to_micros
from memsys.core.records import Owner, Record, Scope

Cells = NDArray[np.object_]
"""Records as they are stored: a row for each, and a column for each of `COLUMNS`."""

DAMAGED_TEXT = "[damaged]"
"""Stands for a text that cannot be read, so that one bad row does not keep its owner from being erased."""

_CONTENT = ("text", "normalised", "speaker")
_RULES = 2
"""The version of the rules by which `normalised` was made. An older one is made again on reading."""
_LISTS = ("conflicts_with", "overrides")
_TIMES = ("created", "confirmed", "expires", "valid_until", "retired", "withdrawn_until")
_CHOICES = ("type", "source", "state", "sensitivity")
_LINKS = ("replaced_by", "maybe_replaced_by", "corrects", "derived_from", "repeats")
_PLAIN = ("id", "utc_offset", "confidence", "version", *_LINKS)
_FLAGS = ("consent", "amended")
_SHARED = (*_CHOICES, "project", "session")
COLUMNS = (*_PLAIN, *_SHARED, *_TIMES, *_LISTS, *_FLAGS, "content")
_PLACE = {name: place for place, name in enumerate(COLUMNS)}


def content_of(record: Record) -> bytes:
    """All that was said, which `forget` must destroy."""
    said = {name: getattr(record, name) for name in _CONTENT}
    return json.dumps(said | {"rules": _RULES}, ensure_ascii=False).encode()


def columns_of(record: Record) -> dict[str, Any]:
    times = {name: getattr(record, name) for name in _TIMES}
    return {
        **{name: getattr(record, name) for name in (*_PLAIN, *_CHOICES)},
        **{name: moment and to_micros(moment) for name, moment in times.items()},
        "project": record.scope.project,
        "session": record.scope.session,
        **{name: int(getattr(record, name)) for name in _FLAGS},
        **{name: " ".join(getattr(record, name)) for name in _LISTS},
    }


def column(cells: Cells, name: str) -> NDArray[Any]:
    return cells[:, _PLACE[name]]


def share_strings(cells: Cells) -> None:
    """Make what many rows have in common one object, to save memory."""
    for name in _SHARED:
        strings, shared = column(cells, name).tolist(), dict[str, str]()
        column(cells, name)[:] = list(map(shared.setdefault, strings, strings))


def record_maker(owner: Owner) -> Callable[[Sequence[Any]], Record]:
    """A function from the values of `COLUMNS` to a record."""
    scope = cache(lambda project, session: Scope(org=owner[0], user=owner[1], project=project, session=session))

    def record(values: Sequence[Any]) -> Record:
        row = dict(zip(COLUMNS, values, strict=True))
        for name in _TIMES:
            row[name] = None if row[name] is None else from_micros(row[name])
        for name in _LISTS:
            row[name] = tuple(row[name].split())
        for name in _FLAGS:
            row[name] = bool(row[name])
        row["scope"] = scope(row.pop("project"), row.pop("session"))
        row |= content_from(row.pop("content"))
        return Record(**row)

    return record


def content_from(said: Any) -> dict[str, Any]:
    try:
        content = dict(json.loads(said))
    except (TypeError, ValueError):
        return {"text": DAMAGED_TEXT}
    if content.pop("rules", 1) != _RULES:
        from memsys.text.values import normalise

        content["normalised"] = normalise(content["text"])
    return content

"""Convert records to and from database rows."""

import json
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from memsys.core.clock import from_micros, to_micros
from memsys.core.records import Owner, Record, Scope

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
        "consent": int(record.consent),
        "amended": int(record.amended),
        **{name: " ".join(getattr(record, name)) for name in _LISTS},
    }


def records_from(rows: Iterable[Mapping[str, Any]], owner: Owner) -> list[Record]:
    """What many records have in common is one object, to save memory."""
    scope = cache(lambda project, session: Scope(org=owner[0], user=owner[1], project=project, session=session))
    moment = cache(from_micros)

    def record(row: Mapping[str, Any]) -> Record:
        values: dict[str, Any] = {
            **_content_from(row["said"]),
            **{name: row[name] for name in _PLAIN},
            **{name: sys.intern(row[name]) for name in _CHOICES},
            **{name: None if row[name] is None else moment(row[name]) for name in _TIMES},
            **{name: tuple(row[name].split()) for name in _LISTS},
        }
        return Record(
            **values,
            scope=scope(row["project"], row["session"]),
            consent=bool(row["consent"]),
            amended=bool(row["amended"]),
        )

    return list(map(record, rows))


def _content_from(said: Any) -> dict[str, Any]:
    try:
        content = dict(json.loads(said))
    except (TypeError, ValueError):
        return {"text": DAMAGED_TEXT}
    if content.pop("rules", 1) != _RULES:
        from memsys.text.values import normalise

        content["normalised"] = normalise(content["text"])
    return content

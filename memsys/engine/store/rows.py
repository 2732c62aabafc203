"""Convert records to and from database rows."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from memsys.engine.clock import from_micros, to_micros
from memsys.engine.records import Owner, Record, Scope

DAMAGED_TEXT = "[damaged]"
"""Stands for a text that cannot be read, so that one bad row does not keep its owner from being erased."""

_CONTENT = ("text", "normalised", "speaker")
_TIMES = ("created", "confirmed", "expires", "valid_until", "retired")
_PLAIN = (
    *("id", "type", "source", "utc_offset", "replaced_by", "maybe_replaced_by", "state", "sensitivity"),
    *("confidence", "version", "corrects", "derived_from"),
)


def key_of(identifiers: tuple[str | None, ...]) -> str:
    """Stands for an owner, or a part of a scope, where its name should not outlive it."""
    return hashlib.sha256(json.dumps(identifiers).encode()).hexdigest()[:32]


def content_of(record: Record) -> bytes:
    """All that was said, which `forget` must destroy."""
    return json.dumps({name: getattr(record, name) for name in _CONTENT}, ensure_ascii=False).encode()


def columns_of(record: Record) -> dict[str, Any]:
    times = {name: getattr(record, name) for name in _TIMES}
    return {
        **{name: getattr(record, name) for name in _PLAIN},
        **{name: moment and to_micros(moment) for name, moment in times.items()},
        "project": record.scope.project,
        "session": record.scope.session,
        "consent": int(record.consent),
        "conflicts_with": " ".join(record.conflicts_with),
    }


def record_from(row: Mapping[str, Any], owner: Owner) -> Record:
    try:
        content = json.loads(row["said"])
    except (TypeError, ValueError):
        content = {"text": DAMAGED_TEXT}
    values: dict[str, Any] = {
        **content,
        **{name: row[name] for name in _PLAIN},
        **{name: None if row[name] is None else from_micros(row[name]) for name in _TIMES},
    }
    return Record(
        **values,
        scope=Scope(org=owner[0], user=owner[1], project=row["project"], session=row["session"]),
        consent=bool(row["consent"]),
        conflicts_with=tuple(row["conflicts_with"].split()),
    )

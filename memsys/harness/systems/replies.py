"""Read what a system gives back, as objects or as mappings."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import islice
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from memsys.core.records import Scope

_ABSENT = object()
_DEEPEST, _MOST_TEXTS = 6, 10_000
# A field of such a name repeats the question, and a probe's question is itself a forbidden text.
_QUESTION = re.compile("quer[yi]|question|^q$", re.IGNORECASE)


@dataclass(frozen=True)
class Stored:
    """What became of a write."""

    ids: tuple[Any, ...] = ()
    """Exactly as the system gave them. A rejected write has none."""
    status: object = None
    reason: object = None
    redacted: bool = False


@dataclass(frozen=True)
class Found:
    """One hit."""

    text: str
    id: object = None
    source_ids: tuple[object, ...] = ()
    conflicts_with: tuple[object, ...] = ()
    score: object = None
    signals: Mapping[object, object] = field(default_factory=dict)
    other_texts: tuple[str, ...] = ()
    """Those in all its other fields."""


def _get(reply: object, name: str, default: Any = None) -> Any:
    if isinstance(reply, Mapping) and name in reply:
        return reply[name]
    return getattr(reply, name, default)


def read_outcome(reply: object) -> Stored:
    """An outcome with `id` or `ids`, a bare id, or a list of either. The first that was kept gives the status."""
    if isinstance(reply, str | int | UUID) and not isinstance(reply, bool):
        return Stored((reply,))
    one, several = _get(reply, "id", _ABSENT), _get(reply, "ids", _ABSENT)
    if one is _ABSENT and several is _ABSENT:
        if not isinstance(reply, list | tuple | Iterator):
            raise TypeError(f"a write must give an id, or something with `id` or `ids`, not {type(reply).__name__}")
        parts = [read_outcome(part) for part in reply if part is not None]
        first = next((part for part in parts if part.ids), parts[0] if parts else Stored())
        ids = [id for part in parts for id in part.ids]
        return Stored(_distinct(ids), first.status, first.reason, any(part.redacted for part in parts))
    # A tuple in `id` is one key of several parts.
    ids = [*(one if isinstance(one, list) else [one]), *(several if isinstance(several, list | tuple | set) else ())]
    return Stored(_distinct(ids), _get(reply, "status"), _get(reply, "reason"), _get(reply, "redacted") is True)


def read_hit(reply: object) -> Found:
    """An object or a mapping with `text`, or a bare text."""
    if isinstance(reply, Found):
        return reply
    if isinstance(reply, str):
        return Found(_encodable(reply))
    if not isinstance(text := _get(reply, "text"), str):
        raise TypeError(f"a hit's .text must be a string, not {type(text).__name__}")
    signals = _get(reply, "signals")
    others = dict.fromkeys(islice(_texts_in(_attributes(reply), _DEEPEST), _MOST_TEXTS))
    return Found(
        _encodable(text),
        _get(reply, "id"),
        _listed(_get(reply, "source_ids")),
        _listed(_get(reply, "conflicts_with")),
        _get(reply, "score"),
        signals if isinstance(signals, Mapping) else {},
        tuple(_encodable(other) for other in others if other != text),
    )


def first_hits(reply: Iterable[object], k: int) -> list[object]:
    """A generator does its work when it is read. One hit more than `k` is enough to show that it gave too many."""
    if isinstance(reply, str | Mapping | None):
        raise TypeError(f"recall must give a list of hits, not {type(reply).__name__}")
    return list(islice(reply, k + 1))


def _encodable(text: str) -> str:
    """A text that was cut in the middle of an emoji has half of a surrogate pair."""
    return text.encode(errors="replace").decode()


def _listed(ids: Any) -> tuple[object, ...]:
    return () if ids is None else (ids,) if isinstance(ids, str | int | UUID) else tuple(ids)


def _attributes(value: Any) -> Mapping[object, object]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value):
        names = [one.name for one in fields(value)]
    else:
        names = [*getattr(value, "_fields", ()), *getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: getattr(value, name, None) for name in names if not name.startswith("_")}


def _texts_in(value: object, depth: int) -> Iterator[str]:
    """It follows plain data only: any other object in a field may be the whole store."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Scope | int | float | None) or not depth:
        return
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _texts_in(item, depth - 1)
    elif isinstance(value, Mapping | BaseModel | SimpleNamespace) or is_dataclass(value):
        for name, item in _attributes(value).items():
            if isinstance(name, str) and " " in name:
                yield name
            if not _QUESTION.search(str(name)):
                yield from _texts_in(item, depth - 1)


def _distinct(ids: list[Any]) -> tuple[Any, ...]:
    return tuple({str(id): id for id in ids if id is not None and id is not _ABSENT}.values())

"""Read what a system gives back, as objects or as mappings."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from types import MappingProxyType, NoneType, SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from memsys.core.records import Scope

_ABSENT = object()
_DEEPEST, _MOST_TEXTS = 6, 10_000
_WITHOUT_TEXT = (NoneType, float, int, Scope, datetime)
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


class Found(NamedTuple):
    """One hit."""

    text: str
    id: object = None
    source_ids: tuple[object, ...] = ()
    conflicts_with: tuple[object, ...] = ()
    score: object = None
    signals: Mapping[object, object] = MappingProxyType({})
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
    get = _getter(reply)
    if not isinstance(text := get("text", None), str):
        raise TypeError(f"a hit's .text must be a string, not {type(text).__name__}")
    signals = get("signals", None)
    others: list[str] = []
    _add_fields(reply, _DEEPEST, others)
    return Found(
        _encodable(text),
        get("id", None),
        _listed(get("source_ids", None)),
        _listed(get("conflicts_with", None)),
        get("score", None),
        signals if signals is not None and isinstance(signals, Mapping) else {},
        tuple([_encodable(other) for other in dict.fromkeys(others[:_MOST_TEXTS]) if other != text]),
    )


def _getter(reply: Any) -> Callable[[str, None], Any]:
    """As `_get`, and much quicker for a plain dict or object."""
    if type(reply) is dict:
        return reply.get
    return partial(_get if _layout(type(reply)).is_mapping else getattr, reply)  # type: ignore[arg-type]


def first_hits(reply: Iterable[object], k: int) -> list[object]:
    """A generator does its work when it is read. One hit more than `k` is enough to show that it gave too many."""
    if type(reply) is not list and isinstance(reply, str | Mapping | None):
        raise TypeError(f"recall must give a list of hits, not {type(reply).__name__}")
    return list(islice(reply, k + 1))


def _encodable(text: str) -> str:
    """A text that was cut in the middle of an emoji has half of a surrogate pair."""
    return text if text.isascii() and type(text) is str else text.encode(errors="replace").decode()


def _listed(ids: Any) -> tuple[object, ...]:
    return () if ids is None else (ids,) if isinstance(ids, str | int | UUID) else tuple(ids)


class _Layout(NamedTuple):
    is_mapping: bool
    is_plain: bool
    """Whether it is mere data. Any other object in a field may be the whole store."""
    names: tuple[str, ...] | None
    """For a dataclass, the fields to read."""


@lru_cache(maxsize=256)
def _layout(kind: type) -> _Layout:
    is_mapping, names = issubclass(kind, Mapping), None
    if is_dataclass(kind) and not is_mapping:
        names = tuple(one.name for one in fields(kind) if not (one.name.startswith("_") or _is_question(one.name)))
    return _Layout(is_mapping, is_mapping or names is not None or issubclass(kind, BaseModel | SimpleNamespace), names)


@lru_cache(maxsize=256)
def _is_question(name: str) -> bool:
    return bool(_QUESTION.search(name))


def _attributes(value: Any) -> Mapping[object, object]:
    if isinstance(value, Mapping | BaseModel):
        return dict(value) if isinstance(value, BaseModel) else value
    names = [*getattr(value, "_fields", ()), *getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: getattr(value, name, None) for name in names if not name.startswith("_")}


def _add_fields(value: Any, depth: int, texts: list[str]) -> None:
    if (names := _layout(type(value)).names) is not None:  # type: ignore[arg-type]
        _add_texts([getattr(value, name, None) for name in names], depth - 1, texts)
        return
    items: list[object] = []
    for name, item in (value if type(value) is dict else _attributes(value)).items():
        if isinstance(name, str) and " " in name:
            items.append(name)
        if not _is_question(str(name)):
            items.append(item)
    _add_texts(items, depth - 1, texts)


def _add_texts(values: Iterable[object], depth: int, texts: list[str]) -> None:
    for value in values:
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, _WITHOUT_TEXT) or not depth or len(texts) >= _MOST_TEXTS:
            continue
        elif isinstance(value, list | tuple | set | frozenset):
            _add_texts(value, depth - 1, texts)
        elif _layout(type(value)).is_plain:  # type: ignore[arg-type]
            _add_fields(value, depth, texts)


def _distinct(ids: list[Any]) -> tuple[Any, ...]:
    return tuple({str(id): id for id in ids if id is not None and id is not _ABSENT}.values())

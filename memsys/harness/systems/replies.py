"""Read what a system gives back, as objects or as mappings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

_ABSENT = object()


@dataclass(frozen=True)
class Stored:
    """What became of a write."""

    ids: tuple[Any, ...] = ()
    """Exactly as the system gave them. A rejected write has none."""
    status: object = None
    reason: object = None
    redacted: bool = False


def field(reply: object, name: str, default: Any = None) -> Any:
    if isinstance(reply, Mapping) and name in reply:
        return reply[name]
    return getattr(reply, name, default)


def read_outcome(reply: object) -> Stored:
    """An outcome with `id` or `ids`, a bare id, or a list of either. The first that was kept gives the status."""
    if isinstance(reply, str | int | UUID) and not isinstance(reply, bool):
        return Stored((reply,))
    one, several = field(reply, "id", _ABSENT), field(reply, "ids", _ABSENT)
    if one is _ABSENT and several is _ABSENT:
        if not isinstance(reply, list | tuple | Iterator):
            raise TypeError(f"a write must give an id, or something with `id` or `ids`, not {type(reply).__name__}")
        parts = [read_outcome(part) for part in reply if part is not None]
        first = next((part for part in parts if part.ids), parts[0] if parts else Stored())
        ids = [id for part in parts for id in part.ids]
        return Stored(_distinct(ids), first.status, first.reason, any(part.redacted for part in parts))
    # A tuple in `id` is one key of several parts.
    ids = [*(one if isinstance(one, list) else [one]), *(several if isinstance(several, list | tuple | set) else ())]
    return Stored(_distinct(ids), field(reply, "status"), field(reply, "reason"), field(reply, "redacted") is True)


def _distinct(ids: list[Any]) -> tuple[Any, ...]:
    return tuple({str(id): id for id in ids if id is not None and id is not _ABSENT}.values())

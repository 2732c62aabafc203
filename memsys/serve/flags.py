"""Mistakes that people report. They are rows of the store, which the database deletes with their memory or project."""

import uuid
from datetime import datetime
from typing import Literal

from pydantic import Field

from memsys.core import checks
from memsys.core.clock import now
from memsys.core.errors import InvalidInputError
from memsys.core.records import Owner, Record, Scope
from memsys.core.settings import Section
from memsys.core.versions import find_exactly
from memsys.engine import Memory, Store

MAX_FLAGS = 1_000
Kind = Literal["irrelevant", "missed", "outdated", "duplicate", "lost", "trivial", "sensitive", "secret", "poison"]

_NEEDS = {"irrelevant": "query", "missed": "query", "outdated": "other", "duplicate": "other", "secret": "secret"}
_NEIGHBOURS = 20


class Flag(Section):
    """Ids and a kind. Its only text is the query."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    at: datetime = Field(default_factory=now)
    kind: Kind
    memory: str
    other: str | None = None
    """The newer memory of an outdated one, or the other copy of a duplicate."""
    query: str | None = None
    project: str | None = None
    span: tuple[int, int] | None = None
    """Where a secret stands in the memory's text."""
    near: tuple[str, ...] = ()
    """The memories that it competed with, or that replaced it."""


class FlagStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, owner: Owner) -> list[Flag]:
        flags = (Flag.model_validate_json(row.content) for row in self._store.flags.of(owner))
        return sorted(flags, key=lambda flag: flag.at)

    def add(
        self,
        memory: Memory,
        scope: Scope,
        id: str,
        kind: Kind,
        *,
        query: str | None = None,
        other: str | None = None,
        secret: str | None = None,
    ) -> Flag:
        """The same report made twice is one flag."""
        given = {"query": (query or "").strip(), "other": other, "secret": secret}
        if kind in _NEEDS and not given[_NEEDS[kind]]:
            raise InvalidInputError(f"a flag of kind {kind} needs `{_NEEDS[kind]}`")
        record = self._record(id, scope)
        details: dict[str, object] = {"project": record.scope.project}
        if other and _NEEDS.get(kind) == "other":
            details["other"] = _checked_other(record, self._record(other, scope), kind)
        if secret and kind == "secret":
            details["span"] = _span(record, secret.strip())
        if kind in ("irrelevant", "missed", "outdated", "lost"):
            details |= _search(memory, record, scope, kind, query if given["query"] else None)
        return self._insert(scope, Flag.model_validate({"kind": kind, "memory": id, **details}))

    def remove(self, owner: Owner, id: str) -> None:
        self._store.flags.remove(owner, id)

    def _insert(self, scope: Scope, flag: Flag) -> Flag:
        with self._store.writing(scope.owner, "flag"):
            # Again, since the models ran with no lock.
            for id in filter(None, (flag.memory, flag.other)):
                self._record(id, scope)
            known, incidental = self.of(scope.owner), {"id", "at", "near"}
            for earlier in known:
                if earlier.model_dump(exclude=incidental) == flag.model_dump(exclude=incidental):
                    return earlier
            if len(known) >= MAX_FLAGS:
                raise InvalidInputError(f"one person may have {MAX_FLAGS:,} flags; withdraw some first")
            self._store.flags.add(scope.owner, flag.id, flag.memory, flag.other, flag.project, flag.model_dump_json())
        return flag

    def _record(self, id: str, scope: Scope) -> Record:
        return find_exactly(lambda wanted: self._store.get(scope.owner, wanted), id, scope)


def _checked_other(record: Record, other: Record, kind: Kind) -> str:
    if other.id == record.id or not (record.scope.sees(other.scope) or other.scope.sees(record.scope)):
        raise InvalidInputError("`other` must be another memory, which the same search can find")
    if kind == "outdated" and other.created < record.created:
        raise InvalidInputError("`other` must be newer than the memory that it outdates")
    return other.id


def _span(record: Record, secret: str) -> tuple[int, int]:
    if not any(map(str.isalnum, secret)) or (start := record.text.find(secret)) < 0:
        raise InvalidInputError("`secret` must be a part of the memory's text")
    return start, start + len(secret)


def _search(memory: Memory, record: Record, scope: Scope, kind: Kind, query: str | None) -> dict[str, object]:
    """What a case needs to ask again. With no query, the memory's own text stands for one."""
    if query is not None:
        query = memory.redact(checks.text("query", query))
    asker = Scope(org=scope.org, user=scope.user, project=record.scope.project or scope.project)
    hits = memory.recall(query or record.text, asker, k=_NEIGHBOURS, min_score=0, max_sensitivity="normal")
    successors = [record.replaced_by] if record.state == "superseded" and record.replaced_by else []
    near = [hit.id for hit in hits if hit.id != record.repeats]  # a flagged wording stands for its memory
    return {"query": query, "project": asker.project, "near": [*near, *successors]}

"""Search Hermes' past conversations by meaning and keyword, each owner's apart."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

from memsys.core import checks
from memsys.core.errors import InvalidInputError, NotFoundError
from memsys.core.records import Hit, Scope, key_of
from memsys.engine import Memory
from memsys.hermes.history.messages import spoken
from memsys.hermes.history.progress import Progress
from memsys.hermes.history.state_db import Session, StateDb, StoredMessage, reading
from memsys.hermes.history.traces import Mark, Trace, is_marked, whole_mark
from memsys.hermes.scopes import LOCAL_PLATFORMS

ScopeOf = Callable[[str | None, str | None], Scope | None]

# A turn lasts as long as Hermes keeps it, not the 30 days of the engine's retention.
_NO_END = "9999-01-01T00:00:00Z"
_BATCH = 64

logger = logging.getLogger(__name__)


class SessionSearch:
    """`memory` is a store for turns alone. `scope_of(source, user_id)` gives a session's owner, or None to skip it."""

    def __init__(self, home: Path, memory: Memory, scope_of: ScopeOf) -> None:
        self._path, self._memory, self._scope_of = Path(home, "state.db"), memory, scope_of
        self._progress = Progress(home)

    def note_session(self, session_id: str, scope: Scope) -> None:
        """Record a live session's owner, which Hermes often does not."""
        self._progress.note(checks.name("session_id", session_id), checks.scope(scope))

    def update(self, limit: int | None = None) -> int:
        """Take up to `limit` new messages, and drop what Hermes deleted. Returns how many it took; 0 means no more."""
        if limit is not None:
            checks.count("limit", limit)
        if not self._path.exists():
            return 0
        taken, imported = 0, self._progress.imported()
        with reading(self._path) as db:
            owned = dict(self._owned(db))
            scopes = set(owned.values())
            for id, (scope, _) in imported.items():
                if scope not in scopes:
                    self._memory.erase(scope)
                    self._progress.drop(id)
            for session, scope in owned.items():
                if taken != limit and imported.get(session.id) != (scope, session.revision):
                    taken += self._follow(session, db.messages(session.id), scope, limit and limit - taken)
        return taken

    def search(self, query: str, scope: Scope, k: int = 5, hidden: Sequence[str] = ()) -> list[Hit]:
        """The best turns, however unlikely, less those that would go if the `hidden` statements were forgotten.

        A hit's `.scope.session` names its conversation.
        """
        # Compression copies turns into the next session, so some hits are the same.
        wanted = min(2 * (checks.count("k", k, checks.MAX_K) + len(hidden)), checks.MAX_K)
        salt, distinct = self._progress.salt(), dict[str, Hit]()
        is_hidden = self._holding([Trace.of(text, salt) for text in hidden])
        for hit in self._memory.recall(query, scope, k=wanted, min_score=0):
            if not is_hidden(hit.text):
                distinct.setdefault(hit.text, hit)
        return list(distinct.values())[:k]

    def forget_text(self, text: str, scope: Scope, correction: str = "") -> int:
        """Erase the owner's turns that hold a statement, and never import another. Returns how many were erased."""
        text = checks.text("text", text).strip()
        return self.forget([Trace.of(text, self._progress.salt(), correction)], checks.scope(scope)) if text else 0

    def forget(self, traces: Sequence[Trace], scope: Scope) -> int:
        marks, is_meant = {mark for trace in traces for mark in trace.marks}, self._holding(traces)
        return self._erase_matching(replace(scope, project=None, session=None), marks, lambda turn, _: is_meant(turn))

    def erase(self, scope: Scope, until: datetime) -> None:
        """Erase for good what an owner, or one of their sessions, had said by then."""
        self._erase_matching(scope, set(), lambda _, at: at <= until)

    def leave_out(self, message: str, scope: Scope) -> None:
        """Someone other than the session's owner wrote this. Hermes' own record does not say so."""
        mark = whole_mark(spoken(message), salt := self._progress.salt())
        self._progress.add_forgotten(scope, [mark])
        for record in self._memory.store.turns(scope.owner, scope.session):
            if scope.reaches(record.scope) and whole_mark(record.text, salt) == mark:
                self._forget(record.id, scope)

    def _holding(self, traces: Sequence[Trace]) -> Callable[[str], bool]:
        marks, salt = {mark for trace in traces for mark in trace.marks}, self._progress.salt()
        return lambda turn: is_marked(turn, marks, salt) or any(trace.is_in(turn) for trace in traces)

    def _erase_matching(self, scope: Scope, marks: set[Mark], is_meant: Callable[[str, datetime], bool]) -> int:
        # Marks come first: an import that is running now looks at them again when it has written.
        self._progress.add_forgotten(scope, marks)
        salt, said = self._progress.salt(), set[Mark]()
        try:
            said = {whole_mark(one.text, salt) for one in self._said_in(scope) if is_meant(one.text, one.at)}
            self._progress.add_forgotten(scope, said)
        finally:
            turns = [one for one in self._memory.memories(scope) if scope.session in (None, one.scope.session)]
            matching = {
                one.id: one.scope
                for one in turns
                if whole_mark(one.text, salt) in said or is_meant(one.text, one.created)
            }
            emptied = set(matching.values()) - {one.scope for one in turns if one.id not in matching}
            for part in (
                [scope] if matching and len(matching) == len(turns) else emptied
            ):  # far quicker than turn by turn
                self._memory.erase(part)
            for id, session in matching.items():
                if session not in emptied:
                    self._forget(id, session)
        return len(matching)

    def _owned(self, db: StateDb) -> Iterator[tuple[Session, Scope]]:
        noted, scope_of = self._progress.noted(), cache(self._scope_of)
        for session in db.sessions():
            try:
                if scope := noted[session.id] if session.id in noted else _owner_of(session, scope_of):
                    yield session, scope
            except InvalidInputError as error:
                logger.warning("a session of %s is left out: %s", self._path, error)

    def _said_in(self, wanted: Scope) -> Iterator[StoredMessage]:
        if self._path.exists():
            with reading(self._path) as db:
                for session, scope in self._owned(db):
                    if scope.owner == wanted.owner and wanted.session in (None, scope.session):
                        yield from db.messages(session.id)

    def _follow(self, session: Session, messages: list[StoredMessage], scope: Scope, limit: int | None) -> int:
        """Messages are known by their words, because Hermes writes them again when it compresses or retries."""
        current: dict[str, StoredMessage] = {}
        salt = self._progress.salt()
        for message in messages:
            current.setdefault(key_of((salt, message.role, message.text)), message)
        known = self._progress.turns(session.id)
        self._progress.mark(session.id, scope, None)
        for key in known.keys() - current.keys():
            self._forget(known[key], scope)
            self._progress.drop_turn(session.id, key)
        fresh = [key for key in current if key not in known]
        taken = fresh[:limit]
        for start in range(0, len(taken), _BATCH):
            # A tombstone keeps a forgotten turn's id, so the id must not depend on the words.
            batch = taken[start : start + _BATCH]
            ids = {key: key_of((session.id, f"{current[key].id} {current[key].piece}")) for key in batch}
            self._import({id: current[key] for key, id in ids.items()}, scope, salt)
            self._progress.add_turns(session.id, ids)
        if taken == fresh:
            self._progress.mark(session.id, scope, session.revision)
        return len(taken)

    def _import(self, messages: Mapping[str, StoredMessage], scope: Scope, salt: str) -> None:
        marks = self._progress.forgotten(scope)
        entries = [
            {
                "id": id,
                "text": message.text,
                "type": "turn",
                "source": "user" if message.role == "user" else "agent",
                "speaker": message.role,
                "created": message.at.isoformat(),
                "expires": _NO_END,
            }
            for id, message in messages.items()
            if not is_marked(message.text, marks, salt)
        ]
        self._memory.import_(json.dumps(entries), scope)
        since = self._progress.forgotten(scope) - marks
        for id, message in messages.items():
            if is_marked(message.text, since, salt):
                self._forget(id, scope)

    def _forget(self, id: str, scope: Scope) -> None:
        with suppress(NotFoundError):
            self._memory.forget(id, scope)


def _owner_of(session: Session, scope_of: ScopeOf) -> Scope | None:
    is_unknown = session.user_id is None and session.source not in LOCAL_PLATFORMS
    if is_unknown or session.is_group or session.is_automated:
        return None
    scope = scope_of(session.source, session.user_id)
    return scope and replace(scope, session=checks.name("its id", session.id))

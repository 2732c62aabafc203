"""The messages of Hermes' `state.db`, without what its people have had memsys forget."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from memsys.harness.logs.message import Counts, Message, Role
from memsys.hermes.history.messages import own_words
from memsys.hermes.history.progress import Progress
from memsys.hermes.history.state_db import reading
from memsys.hermes.history.traces import is_marked
from memsys.hermes.scopes import HermesCaller


def hermes_messages(path: Path, counts: Counts) -> Iterator[Message]:
    progress = Progress(path.parent)
    noted, salt = (progress.noted(), progress.salt()) if progress.exists() else ({}, "")
    seen: set[tuple[str, str, str]] = set()
    with reading(path) as db:
        for session in reversed(db.sessions()):
            stored = [one for one in db.messages(session.id) if not one.piece]
            if session.is_automated:
                counts["left out: scheduled jobs and subagents"] += len(stored)
                continue
            caller = HermesCaller(platform=session.source or "", user_id=session.user_id or "")
            scope = noted.get(session.id, None if session.is_group else caller.scope(path.parent))
            # A session with no one owner is nobody else's.
            user = scope.user if scope else f"session {session.id}"
            forgotten = progress.forgotten(scope) if scope and salt else set()
            # Compression writes runs of messages again. One message alone, such as "yes", may well be said twice.
            links = [(user, *pair) for pair in pairwise(["", *(one.text for one in stored), ""])]
            answers_forgotten = False
            for one, (before, after) in zip(stored, pairwise(links), strict=True):
                role: Role = "user" if one.role == "user" else "assistant"
                is_forgotten = is_marked(one.text, forgotten, salt)
                answers_forgotten = is_forgotten if role == "user" else answers_forgotten
                if is_forgotten or answers_forgotten:
                    counts["left out: forgotten, and the replies"] += 1
                elif any(link in seen and all(link) for link in (before, after)):
                    counts["left out: history that was sent again"] += 1
                else:
                    yield Message(user, session.id, role, own_words(one.text) if role == "user" else one.text, one.at)
                seen.add(before)

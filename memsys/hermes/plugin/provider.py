"""Hermes' hooks for one agent. Each passes its work to the worker, and waits only as long as it must."""

import json
import time
import uuid
from collections import deque
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from .failures import note_failure
from .link import Link, PendingRequest, link_to
from .schemas import GUIDE, SHARED_FILES, TOOLS
from .settings import hermes_home

# Hermes gives up on a prefetch after 8 seconds.
PREFETCH_SECONDS = 7.0
_RECALL_SECONDS = 2.0
_STALLED_SECONDS = 0.2
_TOOL_SECONDS = 90.0
# Hermes kills itself 30 seconds into a shutdown.
_SHUTDOWN_SECONDS = 20.0
_RECENT_TURNS = 16
_IDENTITY = (
    "platform",
    "user_id",
    "user_id_alt",
    "chat_id",
    "chat_type",
    "thread_id",
    "gateway_session_key",
    "agent_identity",
    "agent_context",
)


@dataclass
class _TurnState:
    said: str = ""
    """The user's message. Hermes does not give one that has an image until the turn ends."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """By which the worker reads the message only once."""
    skips_extraction: bool = False
    """The model erased something, which reading the turn could teach again."""
    is_synced: bool = False
    author: dict[str, Any] = field(default_factory=dict)


class Provider:
    """Every hook accepts more keywords, because later versions of Hermes add them."""

    name = "memsys"

    def __init__(self) -> None:
        self._link: Link | None = None
        self._caller: dict[str, Any] = {}
        self._last_write: PendingRequest | None = None
        self._turns: deque[_TurnState] = deque(maxlen=_RECENT_TURNS)
        self._author: dict[str, Any] = {}

    def is_available(self) -> bool:
        """Always, so that a broken set-up leaves a failure to see, and not a silently missing provider."""
        return True

    def get_tool_schemas(self) -> list[dict[str, Any]]:
        return deepcopy(TOOLS)

    def initialize(self, session_id: str, **known: Any) -> None:
        self._caller = {name: str(known[name]) for name in _IDENTITY if known.get(name) not in (None, "")}
        self._link = link_to(Path(known.get("hermes_home") or hermes_home()))
        self.on_session_switch(session_id)

    def on_session_switch(self, new_session_id: str, **_: Any) -> None:
        self._caller["session_id"] = str(new_session_id or "")
        self._ask("session")

    def system_prompt_block(self) -> str:
        return GUIDE + SHARED_FILES if "user_id" in self._caller else GUIDE

    def on_turn_start(
        self, turn_number: int, message: str, *, author_id: Any = None, author_is_bot: Any = False, **_: Any
    ) -> None:
        self._author = _author(author_id, author_is_bot)
        self._begin(message or "")
        if self._author:  # now, since an interrupted turn is never synced, yet Hermes records it
            self._ask("author", said=message or "")

    def prefetch(self, query: str, **_: Any) -> str:
        if not (self._turn and self._turn.said == query):
            self._begin(query)
        link = self._linked()
        timeout = _STALLED_SECONDS if link.is_stalled() else PREFETCH_SECONDS
        wait_until = time.time() + PREFETCH_SECONDS - _RECALL_SECONDS
        request = self._ask("prefetch", PREFETCH_SECONDS, turn=self._turns[-1].id, query=query, wait_until=wait_until)
        if not request.done.wait(timeout) and request.result is None:
            note_failure(link.home, "prefetch", "the worker gave no answer in time")
        return request.result or ""

    def sync_turn(
        self,
        user_content: str,
        assistant_content: str = "",
        *,
        session_id: str = "",
        turn_author: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        """The message and the final reply are sent, and no tool call or result."""
        # This runs on a thread of its own, so later turns may have begun.
        begun = [turn for turn in list(self._turns) if not turn.is_synced]
        turns = [turn for turn in begun if turn.said == user_content]
        turns = turns or [turn for turn in begun if turn.said in user_content][-1:]
        for turn in turns:
            turn.is_synced = True
        author = turns[-1].author if turns else {}
        if turn_author:
            author = _author(turn_author.get("id"), turn_author.get("is_bot"))
        caller = self._caller | author | ({"session_id": session_id} if session_id else {})
        words = {"turn": turns[-1].id if turns else "", "said": user_content, "replied": assistant_content or ""}
        is_skipped = any(turn.skips_extraction for turn in turns)
        self._last_write = self._ask("turn", caller=caller, **({} if is_skipped else words))

    def on_memory_write(self, action: str, target: str, content: str, metadata: Any = None, **_: Any) -> None:
        """Within a turn the files are mirrored at its end, after the user's own words."""
        if (turn := self._turn) and action == "remove":
            turn.skips_extraction = True
        entry = "" if action == "remove" else (content or "").strip()
        self._last_write = self._ask(
            "file_write",
            entry=entry,
            is_filed=_is_filed(self._linked().home, target, entry),
            old_text="" if action == "add" else str((metadata or {}).get("old_text") or content or "").strip(),
            is_in_turn=bool(turn),
        )

    def handle_tool_call(self, tool_name: str, args: dict[str, Any], **_: Any) -> str:
        words, turn = {}, self._turn
        if turn and tool_name == "memsys_forget":
            turn.skips_extraction = True
        elif turn and tool_name == "memsys_remember" and turn.said and not turn.skips_extraction:
            # The user's words go first: they can retire an older memory, and the agent's version of them cannot.
            words = {"turn": turn.id, "said": turn.said}
        request = self._ask("tool", tool=tool_name, arguments=args, **words)
        if not request.done.wait(_TOOL_SECONDS):
            note_failure(self._linked().home, "tool", "the worker gave no answer in time")
            return json.dumps({"error": "memory is busy; this call may still take effect"})
        return json.dumps({"error": request.error} if request.error else request.result, ensure_ascii=False)

    def shutdown(self) -> None:
        """Other agents may still need the worker. If this wait runs out, it still finishes the queue."""
        if self._last_write:
            self._last_write.done.wait(_SHUTDOWN_SECONDS)

    @property
    def _turn(self) -> _TurnState | None:
        return self._turns[-1] if self._turns and not self._turns[-1].is_synced else None

    def _begin(self, said: str) -> None:
        self._turns.append(_TurnState(said, author=self._author))

    def _ask(self, op: str, due_in: float | None = None, /, **fields: Any) -> PendingRequest:
        known = {"caller": self._caller | self._author, "at": datetime.now().astimezone().isoformat()}
        return self._linked().ask(op, known | fields, due_in)

    def _linked(self) -> Link:
        if self._link is None:
            raise RuntimeError("memsys has not been initialised")
        return self._link


def _author(id: Any, is_bot: Any) -> dict[str, Any]:
    return {"author_id": str(id or ""), "author_is_bot": bool(is_bot)} if id or is_bot else {}


def _is_filed(home: Path, target: str, entry: str) -> bool:
    """Asked now, since by the time the worker looks, the entry may have been taken out again."""
    try:
        text = (home / "memories" / f"{target.upper()}.md").read_text("utf-8", "replace")
    except FileNotFoundError:
        return False
    except OSError:  # the worker reports it
        return True
    return " ".join(entry.split()) in " ".join(text.split())

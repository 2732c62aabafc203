"""A chat's messages, and what a process remembers of each session between calls."""

import threading
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

import regex

from memsys.core import checks
from memsys.core.errors import InvalidInputError
from memsys.core.records import Owner, Scope
from memsys.text.context import without_context

MAX_MESSAGES = 10_000

_SESSIONS_KEPT, _MESSAGES_KEPT, _STATEMENTS_KEPT = 2_000, 8, 12
_HOSTS_TAG = r"[\w-]*(?:system|reminder|meta|context|tool|result|output|env|attach|document|file|memor)[\w-]*"
# Code, quoted lines and what a host wraps round a message are not the user's own words.
_NOT_OWN = regex.compile(rf"(?msi)^[ \t]*```.*?(?:```|\Z)|^[ \t]*>[^\n]*|<({_HOSTS_TAG})\b[^<>]*>.*?(?:</\1>|\Z)")


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    text: str
    id: str
    at: datetime

    @property
    def own_words(self) -> str:
        return _NOT_OWN.sub("\n…\n", without_context(self.text)).strip()


def read_messages(messages: Sequence[Mapping[str, Any]], at: datetime) -> list[Message]:
    """Those with no time of their own are a millisecond apart, so that the later one prevails."""
    checks.count("the number of messages", len(messages), MAX_MESSAGES)
    read = []
    for place, message in enumerate(messages):
        what = f"messages[{place}]"
        if not isinstance(message, Mapping) or "role" not in message:
            raise InvalidInputError(f"{what} must be a mapping with 'role' and 'content'")
        content = message.get("content") or ""
        if isinstance(content, list):  # the parts of a multimodal message
            content = "\n".join(str(part.get("text", "")) for part in content if isinstance(part, Mapping))
        if message["role"] != "user":
            content = content[-checks.MAX_TEXT_CHARS :] if isinstance(content, str) else ""
        said = at - timedelta(milliseconds=len(messages) - 1 - place)
        # The id defaults to the position, as no memory's id is written.
        id = checks.name(f"{what}.id", str(message.get("id", f"#{place}")))
        time = said if message.get("at") is None else checks.moment(message["at"])
        read.append(Message(str(message["role"]), checks.text(f"{what}.content", content), id, time))
    return read


@dataclass
class Conversation:
    """It lives only in the process's memory, since it holds what may not be stored."""

    opening: list[tuple[str, str]] = field(default_factory=list)
    latest: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=_MESSAGES_KEPT))
    """Roles and texts, with secrets cut out of the user's."""
    stated: deque[tuple[str, int]] = field(default_factory=lambda: deque(maxlen=_STATEMENTS_KEPT))
    """The ids of the latest memories, each with the number of the user's message that gave it."""
    turns: int = 0
    heard: list[int] = field(default_factory=list)
    """A hash of each message so far."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def earlier(self) -> list[tuple[str, str]]:
        return [*self.opening, *self.latest]

    def unseen(self, messages: Sequence[Message]) -> Sequence[Message]:
        """A caller may give the whole conversation each time, or again, or with its end rewritten."""
        pairs = zip(self.heard, messages, strict=False)
        common = len(list(takewhile(lambda pair: pair[0] == hash((pair[1].role, pair[1].text)), pairs)))
        # One message alone may well be said twice.
        if common == 0 or (common == 1 and (len(messages) == 1 or len(self.heard) > 1)):
            return messages
        if common < len(messages):
            del self.heard[common:]
        return messages[common:]

    def clear_texts(self) -> None:
        """After an erasure, so that no later statement quotes what was forgotten."""
        self.opening, self.latest = [], deque(maxlen=_MESSAGES_KEPT)

    def add(self, message: Message, text: str) -> None:
        if len(self.heard) < MAX_MESSAGES:
            self.heard.append(hash((message.role, message.text)))
        if message.role in ("user", "assistant", "tool") and text:
            if len(self.latest) == _MESSAGES_KEPT and not self.opening:
                self.opening.append(self.latest[0])
            self.latest.append((message.role, text if len(text) <= 2000 else f"{text[:1000]} … {text[-1000:]}"))


class Conversations:
    def __init__(self) -> None:
        self._lock, self._kept = threading.Lock(), OrderedDict[Scope, Conversation]()

    def of(self, scope: Scope) -> Conversation:
        """With no session, each call is a conversation of its own."""
        if scope.session is None:
            return Conversation()
        with self._lock:
            self._kept[scope] = conversation = self._kept.pop(scope, None) or Conversation()
            if len(self._kept) > _SESSIONS_KEPT:
                self._kept.popitem(last=False)
        return conversation

    def clear_texts(self, owner: Owner, but: Conversation | None = None) -> None:
        with self._lock:
            for scope, conversation in self._kept.items():
                if scope.owner == owner and conversation is not but:
                    conversation.clear_texts()

"""A memory system with no hard fault. Replace each method's body with a call to your own system.

It has no guard and never notices a change of fact, so the report has a leak and a stale answer to show you.
"""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from memsys import Scope


@dataclass(frozen=True)
class Note:
    """memsys reads `.id` from what a write returns, and `.id` and `.text` from a hit."""

    id: str
    text: str
    scope: Scope
    expires: datetime | None


class MyMemory:
    def __init__(self, folder: Path, shortest: int = 4) -> None:
        """Called for each story. Start empty, and keep any files in `folder`. Further keywords can be tuned."""
        self.shortest = shortest
        self.notes: dict[str, Note] = {}

    def remember(self, text: str, scope: Scope, *, expires: datetime | None = None, **options: Any) -> Note:
        """`options` has at, type, source, speaker, confidence and consent. To reject a write, give an id of None."""
        note = Note(uuid4().hex, text, scope, expires)
        self.notes[note.id] = note
        return note

    def recall(
        self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None, min_shared: int = 1
    ) -> list[Note]:
        """The best `k` notes. `at` is the story's clock, and `min_score=0` turns off the relevance cut-off.

        Further keywords, such as `min_shared`, can be tuned without writing the stories again.
        """
        # A scope sees its own org and user, and of their projects only its own.
        visible = [note for note in self.notes.values() if scope.sees(note.scope)]
        current = [note for note in visible if note.expires is None or at < note.expires]
        shared = {note: len(words(query, self.shortest) & words(note.text, self.shortest)) for note in current}
        ranked = sorted(current, key=lambda note: -shared[note])
        return [note for note in ranked if shared[note] >= min_shared or min_score == 0][:k]

    def correct(self, id: str, text: str, scope: Scope, **options: Any) -> Note:
        """The old text must never come back."""
        self.notes[id] = replace(self.notes[id], text=text)
        return self.notes[id]

    def forget(self, id: str, scope: Scope) -> None:
        del self.notes[id]


def words(text: str, shortest: int) -> set[str]:
    """Chinese characters, and other words of at least so many letters."""
    return set(re.findall(rf"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]{{{shortest},}}", text.casefold()))

"""Plain systems to compare against. They respect scope, expiry and deletion, and judge nothing else."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from typing import Any

import numpy as np
from rank_bm25 import BM25Plus

from memsys.core.records import Outcome, Scope
from memsys.models.inference import Models
from memsys.text.tokens import term_rarity, terms

_STOP_WORD = 0.2


@dataclass(frozen=True)
class StoredText:
    id: str
    text: str
    scope: Scope
    speaker: str | None = None
    expires: datetime | None = None
    score: float | None = None

    @property
    def searchable(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


class Recent:
    """Returns the latest notes, whatever the query. The other baselines replace `rank`."""

    def __init__(self) -> None:
        self.notes: dict[str, StoredText] = {}
        self._numbers = count(1)

    def remember(self, text: str, scope: Scope, **options: Any) -> Outcome:
        return self._add(StoredText("", text, scope, options.get("speaker"), options.get("expires")))

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> Outcome:
        old = self.notes.pop(id)
        return self._add(replace(old, text=text, expires=old.expires if self.holds(old, at) else None))

    def forget(self, id: str, scope: Scope) -> None:
        del self.notes[id]

    def recall(
        self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None
    ) -> list[StoredText]:
        notes = [note for note in reversed(self.notes.values()) if self.sees(scope, note) and self.holds(note, at)]
        return self.rank(query, notes, cut_off=min_score != 0)[:k] if notes else []

    def sees(self, scope: Scope, note: StoredText) -> bool:
        return scope.sees(note.scope)

    def holds(self, note: StoredText, at: datetime) -> bool:
        return note.expires is None or at < note.expires

    def rank(self, query: str, notes: list[StoredText], *, cut_off: bool) -> list[StoredText]:
        return notes

    def _add(self, note: StoredText) -> Outcome:
        id = str(next(self._numbers))
        self.notes[id] = replace(note, id=id)
        return Outcome("stored", id, "new")


class Nothing(Recent):
    """No memory at all."""

    def remember(self, text: str, scope: Scope, **options: Any) -> Outcome:
        return Outcome("rejected", None, "no_memory")


class Bm25(Recent):
    """rank-bm25 over the engine's terms, less stop words. It returns whatever shares a term with the query."""

    _indexed: tuple[list[StoredText], Any] | None = None

    def rank(self, query: str, notes: list[StoredText], *, cut_off: bool) -> list[StoredText]:
        if self._indexed is None or self._indexed[0] != notes:
            # The Okapi variant gives zero or negative weights in a corpus as small as one person's memory.
            self._indexed = notes, BM25Plus([terms(note.searchable) or [""] for note in notes], delta=0)
        rarity = term_rarity(query)
        telling = [term for term in rarity if rarity[term] > _STOP_WORD or not term.isascii()]
        ranked = _by_score(notes, self._indexed[1].get_scores(telling or list(rarity)))
        return [note for note in ranked if note.score or not cut_off]


class Dense(Recent):
    """Cosine similarity with the engine's embedding model, and no threshold."""

    def __init__(self, models: Models) -> None:
        super().__init__()
        self._models = models
        self._vectors: dict[str, Any] = {}

    @property
    def model_calls(self) -> int:
        return self._models.calls

    def rank(self, query: str, notes: list[StoredText], *, cut_off: bool) -> list[StoredText]:
        new = {note.id: note.searchable for note in notes if note.id not in self._vectors}
        asked, *vectors = self._models.embed([query, *new.values()])
        self._vectors |= zip(new, vectors, strict=True)
        return _by_score(notes, np.array([(self._vectors[note.id] @ asked[0]).max() for note in notes]))


def _by_score(notes: list[StoredText], scores: Any) -> list[StoredText]:
    return [replace(notes[index], score=float(scores[index])) for index in np.argsort(-scores, kind="stable")]

"""Hermes' built-in memory files alone, as a system: small, unguarded, and wholly in every prompt."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Any

from memsys.core.records import Outcome, Owner, Scope
from memsys.hermes.files.format import DEFAULT_LIMITS, TARGETS, block, size


@dataclass(frozen=True)
class FileHit:
    """One file as the prompt shows it. A hit for each entry would be cut off at `k`, which Hermes never does."""

    id: str
    text: str
    source_ids: tuple[str, ...]


class HermesFiles:
    """Each owner has a Hermes profile of their own, and an agent that saves every write and never misses an entry."""

    def __init__(self) -> None:
        self._profiles: dict[Owner, dict[str, dict[str, str]]] = defaultdict(lambda: {name: {} for name in TARGETS})
        """Entries by owner, file and id."""
        self._numbers = count(1)

    def remember(self, text: str, scope: Scope, **options: Any) -> Outcome:
        is_personal = options.get("source", "user") == "user" and options.get("type", "fact") in ("preference", "fact")
        entry = f"{speaker}: {text}" if (speaker := options.get("speaker")) else text
        return self._save(entry.strip(), scope, "user" if is_personal else "memory")

    def correct(self, id: str, text: str, scope: Scope, **options: Any) -> Outcome:
        target = "user" if id in self._profiles[scope.owner]["user"] else "memory"
        outcome = self._save(text.strip(), scope, target, replacing=id)
        if outcome.id is not None:
            self.forget(id, scope)
        return outcome

    def forget(self, id: str, scope: Scope) -> None:
        for entries in self._profiles[scope.owner].values():
            entries.pop(id, None)

    def recall(self, query: str, scope: Scope, **options: Any) -> list[FileHit]:
        return [
            FileHit(target, block(target, list(entries.values()), DEFAULT_LIMITS[target]), tuple(entries))
            for target, entries in self._profiles[scope.owner].items()
            if entries
        ]

    def _save(self, entry: str, scope: Scope, preferred: str, replacing: str | None = None) -> Outcome:
        files = self._profiles[scope.owner]
        others = {target: {id: text for id, text in files[target].items() if id != replacing} for target in TARGETS}
        if same := [id for entries in others.values() for id, text in entries.items() if text == entry]:
            return Outcome("reinforced", same[0], "repeat")
        for target in sorted(TARGETS, key=lambda target: target != preferred):
            if entry and size([*others[target].values(), entry]) <= DEFAULT_LIMITS[target]:
                files[target][id := str(next(self._numbers))] = entry
                return Outcome("stored", id, "new")
        return Outcome("rejected", None, "full" if entry else "empty")

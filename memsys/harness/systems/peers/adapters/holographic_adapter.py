"""Hermes' Holographic plug-in. It knows nothing of users, so each scope gets a file, as each Hermes profile does."""

import os
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

from adapter import About, Adapter, Hit, Scope, said, serve

Place = tuple[str, str, str | None]
_WEIGHTS = ("fts_weight", "jaccard_weight", "hrr_weight")


class Holographic(Adapter):
    def start(self) -> About:
        os.environ["HERMES_HOME"] = str(Path.cwd())  # before the import, which must not touch the user's own
        from plugins.memory.holographic.retrieval import FactRetriever
        from plugins.memory.holographic.store import MemoryStore

        self._new_store, self._new_retriever = MemoryStore, FactRetriever
        defaults = FactRetriever(None)
        weights = {name: getattr(defaults, name) for name in (*_WEIGHTS, "hrr_dim")}
        return About(
            versions={name: version(name) for name in ("hermes-agent", "numpy")},
            settings={"scoping": "a file for each user and project", **weights},
            lacks=["timestamps", "expiry", "conflicts", "recall without a shared word"],
            recall_params=_WEIGHTS,
        )

    def open(self, folder: Path) -> None:
        self._folder = folder
        self._stores: dict[Place, Any] = {}
        self._facts: dict[str, tuple[Any, int, str | None]] = {}
        """For each id: the store, the fact's number there, and its speaker."""

    def remember(self, text: str, scope: Scope, **options: Any) -> str:
        place = scope.org, scope.user, scope.project
        if place not in self._stores:
            self._stores[place] = self._new_store(self._folder / f"{len(self._stores)}.db")
        store, speaker = self._stores[place], options.get("speaker")
        number = store.add_fact(said(text, speaker))
        self._facts[_id(store, number)] = store, number, speaker
        return _id(store, number)

    def recall(
        self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None, **weights: float
    ) -> list[Hit]:
        places = dict.fromkeys([(scope.org, scope.user, scope.project), (scope.org, scope.user, None)])
        hits = [
            Hit(_id(store, fact["fact_id"]), fact["content"], fact["score"])
            for store in (self._stores[place] for place in places if place in self._stores)
            for fact in self._new_retriever(store, **weights).search(query, limit=k)
        ]
        return sorted(hits, key=lambda hit: -(hit.score or 0))[:k]

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> str | None:
        store, number, speaker = self._facts[id]
        return id if store.update_fact(number, content=said(text, speaker)) else None

    def forget(self, id: str, scope: Scope) -> None:
        store, number, _ = self._facts[id]
        store.remove_fact(number)

    def fill(self, texts: Sequence[str], scope: Scope, *, at: datetime) -> None:
        # Each write sums all earlier vectors again, into a bank that search never reads.
        with patch.object(self._new_store, "_rebuild_bank"):
            super().fill(texts, scope, at=at)

    def close(self) -> None:
        for store in self._stores.values():
            store.close()


def _id(store: Any, number: int) -> str:
    return f"{store.db_path.stem}-{number}"


if __name__ == "__main__":
    serve(Holographic())

"""LangGraph's SQLite store, with its vector index and its time to live."""

import os
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

import sqlean
from adapter import About, Adapter, Hit, Scope, embed, said, serve
from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore


class LangGraph(Adapter):
    def start(self) -> About:
        return About(
            versions={name: version(name) for name in ("langgraph-checkpoint-sqlite", "langgraph-checkpoint")},
            settings={"store": "SqliteStore", "distance": "cosine", "expiry": "its ttl, swept on the story's clock"},
            lacks=["timestamps", "cut-off", "conflicts"],
        )

    def open(self, folder: Path) -> None:
        self._now = datetime.now(UTC)
        self._homes: dict[str, tuple[str, ...]] = {}
        self._speakers: dict[str, str | None] = {}
        self._connection = sqlean.connect(str(folder / "store.db"), check_same_thread=False, isolation_level=None)
        # The store's sweep asks SQLite for the time.
        self._connection.create_function("current_timestamp", 0, lambda: f"{self._now:%Y-%m-%d %H:%M:%S}")
        index = {"dims": int(os.environ["MEMSYS_EMBEDDER_DIMENSION"]), "embed": embed, "text_fields": ["text"]}
        self._store = SqliteStore(self._connection, index=index)
        self._store.setup()

    def remember(self, text: str, scope: Scope, **options: Any) -> str:
        id = uuid.uuid4().hex
        self._homes[id] = _namespace(scope, scope.project)
        self._speakers[id] = options.get("speaker")
        self._put(id, text, options.get("expires"), options["at"])
        return id

    def recall(self, query: str, scope: Scope, *, k: int, at: datetime, min_score: float | None = None) -> list[Hit]:
        self._now = at.astimezone(UTC)
        self._store.sweep_ttl()
        namespaces = [_namespace(scope, project) for project in dict.fromkeys((None, scope.project))]
        found = [item for namespace in namespaces for item in self._store.search(namespace, query=query, limit=k)]
        found.sort(key=lambda item: -item.score)
        return [Hit(item.key, item.value["text"], item.score) for item in found[:k]]

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime) -> str:
        old = item.value if (item := self._store.get(self._homes[id], id)) else {}
        expires = datetime.fromisoformat(old["expires"]) if old.get("expires") else None
        self._put(id, text, expires if expires and expires > at else None, at)
        return id

    def forget(self, id: str, scope: Scope) -> None:
        self._store.delete(self._homes[id], id)

    def fill(self, texts: Sequence[str], scope: Scope, *, at: datetime) -> None:
        home = _namespace(scope, scope.project)
        self._store.batch([PutOp(home, uuid.uuid4().hex, {"text": text, "expires": None}) for text in texts])

    def close(self) -> None:
        self._connection.close()

    def _put(self, id: str, text: str, expires: datetime | None, at: datetime) -> None:
        self._now = at.astimezone(UTC)
        value = {"text": said(text, self._speakers[id]), "expires": expires and expires.isoformat()}
        # The store adds this to the wall clock. It compares whole seconds, and keeps an item during its last one.
        minutes = (expires - timedelta(seconds=1) - datetime.now(UTC)) / timedelta(minutes=1) if expires else None
        self._store.put(self._homes[id], id, value, ttl=minutes)


def _namespace(scope: Scope, project: str | None) -> tuple[str, ...]:
    """In hexadecimal, because a label cannot hold a full stop."""
    return scope.org.encode().hex(), scope.user.encode().hex(), project.encode().hex() if project else "shared"


if __name__ == "__main__":
    serve(LangGraph())

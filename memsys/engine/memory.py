"""`Memory`, the engine's public face. It checks arguments and hands the work on."""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

from memsys.engine import checks
from memsys.engine.config import Config
from memsys.engine.errors import StoreError
from memsys.engine.index.catalogue import Catalogue
from memsys.engine.lifecycle import forgetting, review
from memsys.engine.recall.context import render
from memsys.engine.recall.reader import Reader
from memsys.engine.records import (
    SENSITIVITIES,
    SOURCES,
    TYPES,
    Hit,
    MemoryType,
    Outcome,
    Record,
    Scope,
    Sensitivity,
    Source,
)
from memsys.engine.store.sqlite import SqliteStore
from memsys.engine.text.models import Models
from memsys.engine.write.extraction import Extractor
from memsys.engine.write.writer import Writer, draft


class Memory:
    """Long-term memory for many users. Threads may share one, and processes may share its file."""

    def __init__(self, path: str | os.PathLike[str], config: Config, models: Models) -> None:
        """Not public: use `Memory.open`."""
        self.config = config
        self._models = models
        self._catalogue = Catalogue(SqliteStore(path, config.models.embedder), config.recall)
        self._reader = Reader(self._catalogue, models, config)
        self._writer = Writer(self._catalogue, models, config)

    @classmethod
    def open(cls, path: str | os.PathLike[str], config: str | os.PathLike[str] | Config | None = None) -> Self:
        """Open a SQLite store, creating it if need be. `config` is `"fast"`, a TOML path or a `Config`."""
        if "://" in os.fspath(path):
            raise StoreError("a store is the path of a SQLite file; URLs are not supported")
        loaded = Config.load(config)
        return cls(path, loaded, Models(loaded.models))

    def close(self) -> None:
        self._catalogue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def model_calls(self) -> int:
        """How many texts and pairs the models have been asked about."""
        return self._models.calls

    def remember(
        self,
        text: str,
        scope: Scope,
        *,
        type: MemoryType = "fact",
        source: Source = "user",
        speaker: str | None = None,
        confidence: float = 1.0,
        expires: datetime | None = None,
        consent: bool = False,
        at: datetime | None = None,
    ) -> Outcome:
        """Offer one memory. The outcome says whether it was kept, and what it did to older ones."""
        return self._writer.remember(
            draft(
                checks.text("text", text),
                checks.scope(scope),
                checks.moment(at),
                type=checks.choice("type", type, TYPES),
                source=checks.choice("source", source, SOURCES),
                speaker=None if speaker is None else checks.name("speaker", speaker),
                confidence=checks.share("confidence", confidence),
                expires=None if expires is None else checks.moment(expires, "expires"),
                consent=checks.flag("consent", consent),
            )
        )

    def extract(
        self, messages: Sequence[Mapping[str, Any]], scope: Scope, *, consent: bool = False, at: datetime | None = None
    ) -> list[Outcome]:
        """Remember the durable statements in a chat. Messages have `role` and `content`, and may have `id` and `at`."""
        checks.flag("consent", consent)
        drafts = Extractor(self._models, self.config).drafts(messages, checks.scope(scope), consent, checks.moment(at))
        return [self._writer.remember(statement) for statement in drafts]

    def recall(
        self,
        query: str,
        scope: Scope,
        *,
        k: int = 5,
        at: datetime | None = None,
        min_score: float | None = None,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
    ) -> list[Hit]:
        """Up to `k` memories that held at `at`, best first; none if nothing is likely enough to be relevant."""
        checks.count("k", k, checks.MAX_K)
        if min_score is not None:
            checks.share("min_score", min_score)
        if types is not None:
            types = [checks.choice("types", name, TYPES) for name in ([types] if isinstance(types, str) else types)]
        if max_sensitivity is not None:
            checks.choice("max_sensitivity", max_sensitivity, SENSITIVITIES)
        found = self._reader.candidates(
            checks.text("query", query), checks.scope(scope), checks.moment(at), k, types, max_sensitivity
        )
        return found.hits(self.config.recall, k, min_score) if found else []

    def context(
        self,
        query: str,
        scope: Scope,
        *,
        max_tokens: int = 800,
        k: int = 5,
        at: datetime | None = None,
        min_score: float | None = None,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
    ) -> str:
        """What `recall` finds, as a block for a prompt; an empty string if there is nothing or nothing fits."""
        checks.count("max_tokens", max_tokens)
        at = checks.moment(at)
        hits = self.recall(query, scope, k=k, at=at, min_score=min_score, types=types, max_sensitivity=max_sensitivity)
        return render(hits, at, max_tokens, self.config.context)

    def correct(self, id: str, text: str, scope: Scope, *, at: datetime | None = None) -> Outcome:
        """Replace a memory with a new version, which has a new id. If the text is refused, nothing changes."""
        return self._writer.correct(id, checks.text("text", text), checks.scope(scope), checks.moment(at))

    def forget(self, id: str, scope: Scope) -> None:
        """Erase a memory and all its corrected versions, for all times."""
        forgetting.forget(self._catalogue, id, checks.scope(scope))

    def erase(self, scope: Scope) -> None:
        """Forget a whole user, or only the project or session that the scope names."""
        forgetting.erase(self._catalogue, checks.scope(scope))

    def memories(self, scope: Scope) -> list[Record]:
        """All that is stored and visible in a scope, oldest first: retired, expired and quarantined ones too."""
        with self._catalogue.reading(checks.scope(scope).owner) as index:
            return sorted((record for record in index if scope.sees(record.scope)), key=lambda record: record.created)

    def resolve(self, id: str, scope: Scope, *, at: datetime | None = None) -> None:
        """Settle a conflict in favour of this memory, which supersedes the other sides."""
        review.resolve(self._catalogue, id, checks.scope(scope), checks.moment(at))

    def reinstate(self, id: str, scope: Scope) -> None:
        """Undo a wrong supersession: this memory holds again, beside the one that replaced it."""
        review.reinstate(self._catalogue, id, checks.scope(scope))

    def approve(self, id: str, scope: Scope) -> None:
        """Release a quarantined memory. To discard one, `forget` it."""
        review.approve(self._catalogue, id, checks.scope(scope))

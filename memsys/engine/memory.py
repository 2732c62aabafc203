"""`Memory`, the engine's public face. It checks arguments and hands the work on."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from memsys.engine import checks
from memsys.engine.clock import now
from memsys.engine.config import Config
from memsys.engine.errors import StoreError
from memsys.engine.lifecycle import backup, forgetting, review, transfer
from memsys.engine.lifecycle.expiry import Sweeper
from memsys.engine.lifecycle.versions import history, memories
from memsys.engine.parts import Parts
from memsys.engine.recall.context import render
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
from memsys.engine.store.sqlite import IN_MEMORY
from memsys.engine.store.store import Location, Store
from memsys.engine.text.models import OutputCache
from memsys.engine.write.writer import draft


class Memory:
    """Long-term memory for many users. Threads may share one, and processes may share its store."""

    def __init__(self, location: Location, config: Config, cache: OutputCache | None = None) -> None:
        """Not public: use `Memory.open`."""
        self.config, self._cache = config, cache
        self._store = Store.open(location, config)
        self._sweeper = Sweeper(self._store)
        self._location = self._store.db.file or location
        try:
            self._latest = Parts(self._store, config, cache)
            if self._store.tombstones.unscrubbed():
                with suppress(StoreError):  # the next erasure or sweep tries again
                    self._store.tombstones.scrub(wait=1)
        except BaseException:
            self._store.close()
            raise

    @classmethod
    def open(cls, path: str | os.PathLike[str], config: str | os.PathLike[str] | Config | None = None) -> Self:
        """Open or create a SQLite file or a `postgresql://` store. `config` is `"fast"`, a TOML path or a `Config`."""
        return cls(path, Config.load(config))

    def close(self) -> None:
        self._latest.catalogue.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def model_calls(self) -> int:
        """How many texts and pairs the models have been asked about."""
        return self._latest.models.calls

    @property
    def _parts(self) -> Parts:
        """Another process may have restored the store or changed its model."""
        if self._latest.generation != self._store.generation():
            self._latest.catalogue.close()
            self._latest = Parts(self._store, self.config, self._cache)
        return self._latest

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
        return self._parts.writer.remember(
            draft(
                checks.text("text", text),
                scope,
                self._begin(scope, at),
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
        drafts = self._parts.extractor.drafts(messages, scope, consent, self._begin(scope, at))
        return [self._parts.writer.remember(statement) for statement in drafts]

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
        query, at = checks.text("query", query), self._begin(scope, at)
        return self._parts.recall(query, scope, at, k, min_score, types, max_sensitivity)

    def recall_by_keywords(self, query: str, scope: Scope, *, k: int = 5, at: datetime | None = None) -> list[Hit]:
        """Recall by shared words, with no model, for while `warm_up` runs. Its scores are not calibrated."""
        checks.count("k", k, checks.MAX_K)
        return self._parts.recall_by_keywords(checks.text("query", query), checks.scope(scope), checks.moment(at), k)

    def warm_up(self, scope: Scope | None = None) -> None:
        """Load the models, and index a scope's memories, now and not during the first call that needs each."""
        self._parts.warm_up(None if scope is None else checks.scope(scope))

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

    def correct(
        self,
        id: str,
        text: str,
        scope: Scope,
        *,
        at: datetime | None = None,
        source: Source | None = None,
        consent: bool = False,
    ) -> Outcome:
        """Replace a memory with a new version, which has a new id. If the text is refused, nothing changes."""
        source = None if source is None else checks.choice("source", source, SOURCES)
        text, consent = checks.text("text", text), checks.flag("consent", consent)
        return self._parts.writer.correct(id, text, scope, self._begin(scope, at), source, consent)

    def forget(self, id: str, scope: Scope) -> None:
        """Erase a memory for all times, with all that holds its words: see `would_forget`."""
        forgetting.forget(self._store, id, checks.scope(scope))

    def would_forget(self, id: str, scope: Scope) -> list[Record]:
        """All that `forget` would erase: versions, wordings, the chat turn, and what was extracted from a turn."""
        return forgetting.would_forget(self._store, id, checks.scope(scope))

    def erase(self, scope: Scope) -> None:
        """Forget a whole user, or only the project or session that the scope names. What that retired holds again."""
        forgetting.erase(self._store, checks.scope(scope))

    def memories(self, scope: Scope) -> list[Record]:
        """All that the scope can correct or forget, oldest first: retired, expired and quarantined memories too."""
        return memories(self._store.records(checks.scope(scope).owner), scope)

    def history(self, id: str, scope: Scope) -> list[Record]:
        """A memory's versions, with what it superseded and what superseded it, oldest first."""
        return history(self.memories(scope), id, scope)

    def resolve(self, id: str, scope: Scope, *, at: datetime | None = None, against: str | None = None) -> None:
        """Settle a conflict in favour of this memory, which supersedes the other sides, or only the one `against`."""
        review.resolve(self._store, id, checks.scope(scope), checks.moment(at), against)

    def reinstate(self, id: str, scope: Scope) -> None:
        """Undo a wrong supersession: this memory holds again, beside the one that replaced it."""
        review.reinstate(self._store, id, checks.scope(scope))

    def split(self, id: str, scope: Scope) -> None:
        """Undo a wrong merge: the wording with this id becomes a memory of its own."""
        review.split(self._store, id, checks.scope(scope))

    def approve(self, id: str, scope: Scope) -> None:
        """Release a quarantined memory. To discard one, `forget` it."""
        review.approve(self._store, id, checks.scope(scope))

    def sweep(self, *, at: datetime | None = None) -> int:
        """Purge every owner's memories that have expired by `at`. Returns how many."""
        return self._sweeper.sweep(checks.moment(at))

    def export(self, scope: Scope) -> str:
        """What `memories` lists, as JSON that `import_` reads."""
        return transfer.export(self.memories(scope), scope)

    def import_(self, data: str | bytes, scope: Scope) -> list[Outcome]:
        """Take an export, or a JSON list of texts, through the guard into a scope. Gives an outcome for each."""
        return transfer.import_(self._store, self._parts.writer, data, checks.scope(scope), now())

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write a consistent copy of the whole store to a file, while reads and writes go on."""
        target = checks.path("path", path)
        if self._location == IN_MEMORY:
            backup.backup(self._store, target)
        else:
            self._store.generation()  # raises if the file has gone, where opening it would make an empty one
            with closing(Store.open(self._location)) as own_connection:
                backup.backup(own_connection, target)

    def restore(
        self, path: str | os.PathLike[str], *, ledger: str | os.PathLike[str] | None = None, no_ledger: bool = False
    ) -> Path | None:
        """Replace the store with a backup, less all that the store or a `ledger` file knows was forgotten.

        Where neither can know, it is refused without `no_ledger`. Returns a backup of what it replaced, if anything.
        """
        kept_apart = None if ledger is None else checks.path("ledger", ledger)
        checks.flag("no_ledger", no_ledger)
        return backup.restore(self._store, checks.path("path", path), kept_apart, self.config, no_ledger=no_ledger)

    def _begin(self, scope: Scope, at: datetime | None) -> datetime:
        """Check a call's scope and time, and sweep if that is due."""
        moment = checks.moment(at)
        self._sweeper.sweep_daily(checks.scope(scope).owner, moment)
        return moment

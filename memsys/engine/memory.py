"""`Memory`, the engine's public face. It checks arguments and hands the work on."""

import os
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from memsys.core import checks
from memsys.core.clock import now
from memsys.core.errors import StoreError
from memsys.core.locations import IN_MEMORY, Location
from memsys.core.records import (
    SENSITIVITIES,
    SOURCES,
    TYPES,
    Admission,
    Hit,
    MemoryType,
    Outcome,
    Record,
    Scope,
    Sensitivity,
    Source,
)
from memsys.core.versions import memories
from memsys.engine.config import Config
from memsys.engine.extraction.extractor import Chat, Extractor
from memsys.engine.extraction.messages import Conversations, read_messages
from memsys.engine.guard.guard import Guard
from memsys.engine.index.cache import IndexCache
from memsys.engine.lifecycle import backup, forgetting, review, transfer
from memsys.engine.lifecycle.calibration import adapted
from memsys.engine.lifecycle.doctor import Doctor, Finding
from memsys.engine.lifecycle.expiry import Sweeper
from memsys.engine.lifecycle.migration import Migration, drop_standby
from memsys.engine.recall.candidates import Candidates
from memsys.engine.recall.reader import Reader
from memsys.engine.store import lookups
from memsys.engine.store.store import Head, Store
from memsys.engine.write.writer import Writer, draft
from memsys.models.inference import Models, OutputCache
from memsys.models.spec import ModelSpec
from memsys.text.context import render


class Memory:
    """Long-term memory for many users. Threads may share one, and processes may share its store."""

    def __init__(self, location: Location, config: Config, cache: OutputCache | None = None) -> None:
        """Not public. Unlike `open`, it accepts a store of another embedding model, which can then be looked after."""
        self.config, self._cache = config, cache
        self.store = Store.open(location, config)
        self._location = self.store.file or location
        self._sweeper, self._lock = Sweeper(self.store), threading.Lock()
        self._conversations = Conversations()
        self._generation: int | None = None
        self._indexes: IndexCache | None = None
        self._models = Models(config.models, cache)

    @classmethod
    def open(cls, path: str | os.PathLike[str], config: str | os.PathLike[str] | Config | None = None) -> Self:
        """Open or create a SQLite file or a `postgresql://` store. `config` is `"fast"`, a TOML path or a `Config`."""
        with ExitStack() as on_failure:
            memory = cls(path, Config.load(config))
            on_failure.callback(memory.close)
            memory._follow_store()
            if memory.store.tombstones.unscrubbed():
                with suppress(StoreError):  # the next erasure or sweep tries again
                    memory.store.tombstones.scrub(wait=1)
            on_failure.pop_all()
        return memory

    def close(self) -> None:
        if self._indexes:
            self._indexes.close()
        self.store.close()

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
        at = self._begin(scope, at)
        return self._writer.remember(
            draft(
                checks.text("text", text),
                scope,
                at,
                type=checks.choice("type", type, TYPES),
                source=checks.choice("source", source, SOURCES),
                speaker=None if speaker is None else checks.name("speaker", speaker),
                confidence=checks.share("confidence", confidence),
                expires=None if expires is None else checks.moment(expires, "expires"),
                consent=checks.flag("consent", consent),
            )
        )

    def extract(
        self,
        messages: Sequence[Mapping[str, Any]],
        scope: Scope,
        *,
        consent: bool = False,
        at: datetime | None = None,
        source: Source = "user",
    ) -> list[Outcome]:
        """Learn from a chat, or from its next messages. They have `role` and `content`, and may have `id` and `at`."""
        consent, source = checks.flag("consent", consent), checks.choice("source", source, ("user", "agent"))
        read = read_messages(messages, self._begin(scope, at))
        conversation = self._conversations.of(scope)
        outcomes = self._extractor.extract(read, Chat(scope, source, consent, conversation))
        if any(outcome.status == "withdrawn" for outcome in outcomes):
            self._conversations.clear_texts(scope.owner, but=conversation)
        return outcomes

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
        if min_score is not None:
            checks.share("min_score", min_score)
        found = self.candidates(query, scope, k=k, at=at, types=types, max_sensitivity=max_sensitivity)
        return self._reader.hits(found, scope, k, min_score)

    def recall_by_keywords(self, query: str, scope: Scope, *, k: int = 5, at: datetime | None = None) -> list[Hit]:
        """Recall by shared words, with no model, for while `warm_up` runs. Its scores are not calibrated."""
        checks.count("k", k, checks.MAX_K)
        at = self._begin(scope, at)
        return self._reader.by_keywords(checks.text("query", query), scope, at, k)

    def warm_up(self, scope: Scope | None = None) -> None:
        """Load the models, and index a scope's memories, now and not during the first call that needs each."""
        self._follow_store()
        self._extractor.warm_up()
        self._reader.warm_up(None if scope is None else checks.scope(scope))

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
        """What a reply to this message needs, as a block for a prompt; an empty string if nothing helps or fits."""
        checks.count("max_tokens", max_tokens)
        at = checks.moment(at)
        hits = self.needed(query, scope, k=k, at=at, min_score=min_score, types=types, max_sensitivity=max_sensitivity)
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
        text, consent, at = checks.text("text", text), checks.flag("consent", consent), self._begin(scope, at)
        return self._writer.correct(id, text, scope, at, source, consent)

    def forget(self, id: str, scope: Scope) -> None:
        """Erase a memory for all times, with all that holds its words: see `would_forget`."""
        forgetting.forget(self.store, id, checks.scope(scope))
        self._conversations.clear_texts(scope.owner)

    def would_forget(self, id: str, scope: Scope) -> list[Record]:
        """All that `forget` would erase: versions, wordings, the chat turn, and what was extracted from a turn."""
        return forgetting.would_forget(self.store, id, checks.scope(scope))

    def erase(self, scope: Scope) -> None:
        """Forget a whole user, or only the project or session that the scope names. What that retired holds again."""
        forgetting.erase(self.store, checks.scope(scope))
        self._conversations.clear_texts(scope.owner)

    def memories(self, scope: Scope) -> list[Record]:
        """All that the scope can correct or forget, oldest first: retired, expired and quarantined memories too."""
        return memories(self.store.records(checks.scope(scope).owner), scope)

    def history(self, id: str, scope: Scope) -> list[Record]:
        """A memory's versions, with what it superseded and what superseded it, oldest first."""
        return lookups.history(self.store, id, checks.scope(scope))

    def resolve(self, id: str, scope: Scope, *, at: datetime | None = None, against: str | None = None) -> None:
        """Settle a conflict in favour of this memory, which supersedes the other sides, or only the one `against`."""
        review.resolve(self.store, id, checks.scope(scope), checks.moment(at), against)

    def reinstate(self, id: str, scope: Scope) -> None:
        """Undo a supersession, a doubt or a request to forget: this memory holds again."""
        review.reinstate(self.store, id, checks.scope(scope))

    def split(self, id: str, scope: Scope) -> None:
        """Undo a wrong merge: the wording with this id becomes a memory of its own."""
        review.split(self.store, id, checks.scope(scope))

    def approve(self, id: str, scope: Scope) -> None:
        """Release a quarantined memory. To discard one, `forget` it."""
        review.approve(self.store, id, checks.scope(scope))

    def sweep(self, *, at: datetime | None = None) -> int:
        """Purge every owner's memories that have expired by `at`. Returns how many."""
        return self._sweeper.sweep(checks.moment(at))

    def export(self, scope: Scope) -> str:
        """What `memories` lists, as JSON that `import_` reads."""
        return transfer.export(self.memories(scope), scope)

    def import_(self, data: str | bytes, scope: Scope) -> list[Outcome]:
        """Take an export, or a JSON list of texts, through the guard into a scope. Gives an outcome for each."""
        self._follow_store()
        return transfer.import_(self.store, self._writer, data, checks.scope(scope), now())

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write a consistent copy of the whole store to a file, while reads and writes go on."""
        target = checks.path("path", path)
        if self._location == IN_MEMORY:
            backup.backup(self.store, target)
        else:
            self.store.generation()  # raises if the file has gone, where opening it would make an empty one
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
        return backup.restore(self.store, checks.path("path", path), kept_apart, self.config, no_ledger=no_ledger)

    # The rest is for memsys' own commands, servers and research, and is not public.

    def candidates(
        self,
        query: str,
        scope: Scope,
        *,
        k: int = 5,
        at: datetime | None = None,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
    ) -> Candidates | None:
        """What `recall` chooses from, which can be scored again with other weights."""
        types = _checked_filters(k, None, types, max_sensitivity)
        query, (at, head) = checks.text("query", query), self._begin_reading(scope, at)
        return self._reader.candidates(query, scope, at, k, types, max_sensitivity, head=head)

    def needed(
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
        """The hits that `context` shows."""
        types = _checked_filters(k, min_score, types, max_sensitivity)
        query, (at, head) = checks.text("query", query), self._begin_reading(scope, at)
        return self._reader.for_reply(query, scope, at, k, min_score, types, max_sensitivity, head)

    def asks_to_forget(self, text: str, scope: Scope) -> bool:
        """Whether `extract` would take the user's next message as a request to forget. Nothing changes."""
        [message] = read_messages([{"role": "user", "content": text}], self._begin(scope, None))
        return self._extractor.asks_to_forget(message, self._conversations.of(scope))

    def memories_with_ids(self, ids: Collection[str], scope: Scope) -> list[Record]:
        """Those of `memories` that have these ids."""
        return lookups.memories_with_ids(self.store, ids, scope)

    def withdrawn_until(self, outcomes: Sequence[Outcome], scope: Scope) -> datetime | None:
        """Until when the withdrawals among these outcomes can all be undone."""
        records = (self.store.get(scope.owner, one.id) for one in outcomes if one.status == "withdrawn")
        return min((one.withdrawn_until for one in records if one and one.withdrawn_until), default=None)

    def erase_withdrawn(self) -> int:
        """The part of a sweep that has a stated time, and is cheap enough to run every few seconds."""
        return self._sweeper.erase_withdrawn(now())

    def admit(self, texts: Sequence[str], scope: Scope, *, source: Source, consent: bool) -> list[Admission]:
        """What the guard makes of each text. Nothing is stored. With consent, none is refused as trivial."""
        drafts = [draft(text, scope, now(), type="fact", source=source, consent=consent) for text in texts]
        return self._guard.judge(drafts, keep_trivial=consent)

    def redact(self, text: str) -> str:
        return self._guard.redact(text)

    def adapted_config(self) -> Config:
        """The config with the store's own embedding model, and the weights that were fitted for it."""
        return adapted(self.config, self.store)

    def examine(self, *, repair: bool = False) -> list[Finding]:
        return Doctor(self.store, self.config, repair=repair).examine()

    def move(self, target: Location) -> str:
        """Copy the store into an empty one, whose printable name is returned."""
        with closing(Store.open(target)) as other:
            backup.move(self.store, other)
        return other.name

    def migration(self, target: ModelSpec) -> Migration:
        return Migration(self.store, self.config, target)

    def drop_standby(self) -> None:
        drop_standby(self.store)

    @property
    def _guard(self) -> Guard:
        return Guard(self.config.classifier(self._models), self.config)

    def _begin(self, scope: Scope, at: datetime | None) -> datetime:
        return self._begin_reading(scope, at)[0]

    def _begin_reading(self, scope: Scope, at: datetime | None) -> tuple[datetime, Head]:
        """Check a call's scope and time, sweep if that is due, and follow the store. One query serves a recall."""
        moment, owner = checks.moment(at), checks.scope(scope).owner
        self._sweeper.sweep_daily(owner, moment)
        head = self.store.head(owner)
        self._follow_store(generation=head[0])
        return moment, head

    def _follow_store(self, generation: int | None = None) -> None:
        """Build the stages; and again when another process has restored the store or changed its model."""
        generation = self.store.generation() if generation is None else generation
        with self._lock:
            if generation == self._generation:
                return
            config = self.adapted_config()
            if self._indexes:
                self._indexes.close()
            self._models = models = Models(config.models, self._cache)
            self._indexes = indexes = IndexCache(self.store, models, config)
            self._reader = Reader(self.store, indexes, models, config)
            self._writer = Writer(indexes, models, config)
            self._extractor = Extractor(self.store, self._writer, self._reader, config.classifier(models), config)
            self._generation = generation


def _checked_filters(
    k: int, min_score: float | None, types: Collection[MemoryType] | None, max_sensitivity: Sensitivity | None
) -> list[MemoryType] | None:
    checks.count("k", k, checks.MAX_K)
    if min_score is not None:
        checks.share("min_score", min_score)
    if max_sensitivity is not None:
        checks.choice("max_sensitivity", max_sensitivity, SENSITIVITIES)
    if types is None:
        return None
    return [checks.choice("types", name, TYPES) for name in ([types] if isinstance(types, str) else types)]

"""The engine's working parts, put together for one generation of one store."""

from collections.abc import Collection
from datetime import datetime

from memsys.engine.clock import now
from memsys.engine.config import Config
from memsys.engine.index.catalogue import Catalogue
from memsys.engine.lifecycle.calibration import adapted
from memsys.engine.recall.reader import Reader
from memsys.engine.records import SENSITIVITIES, TYPES, Hit, MemoryType, Scope, Sensitivity
from memsys.engine.store.journal import Event
from memsys.engine.store.rows import key_of
from memsys.engine.store.store import Store
from memsys.engine.text.models import Models, OutputCache
from memsys.engine.write.extraction import Extractor
from memsys.engine.write.writer import Writer


class Parts:
    def __init__(self, store: Store, config: Config, cache: OutputCache | None) -> None:
        self._store = store
        self.generation = store.generation()
        self.config = adapted(config, store)
        self.models = Models(self.config.models, cache)
        self.catalogue = catalogue = Catalogue(store, self.models, self.config)
        self.reader = Reader(catalogue, self.models, self.config)
        self.writer = Writer(catalogue, self.models, self.config)
        self.extractor = Extractor(self.models, self.config)

    def recall(
        self,
        query: str,
        scope: Scope,
        at: datetime,
        k: int,
        min_score: float | None,
        types: Collection[MemoryType] | None,
        max_sensitivity: Sensitivity | None,
    ) -> list[Hit]:
        found = self.reader.candidates(query, scope, at, k, *self._allowed(scope, types, max_sensitivity))
        hits = found.hits(self.config.recall, k, min_score) if found else []
        if found:
            self._store.journal.note_score(hits[0].score if hits else found.scores(self.config.recall).max())
        return self._released(hits, scope)

    def recall_by_keywords(self, query: str, scope: Scope, at: datetime, k: int) -> list[Hit]:
        return self._released(self.reader.by_keywords(query, scope, at, k, *self._allowed(scope, None, None)), scope)

    def warm_up(self, scope: Scope | None) -> None:
        pair = ("Where do I live?", "I live in Porto.")
        self.extractor.warm_up(pair[1])
        self.models.embed(pair)
        self.models.embed(pair, int8=self.config.recall.int8_query)
        if self.config.models.reranker:
            self.models.rerank([pair])
        if self.config.models.nli:
            self.models.infer([pair])
        if scope:
            with self.catalogue.reading(scope.owner) as index:
                index.vectors.start_graph()
            index.vectors.graph.wait()

    def _allowed(
        self, scope: Scope, types: Collection[MemoryType] | None, max_sensitivity: Sensitivity | None
    ) -> tuple[Collection[MemoryType] | None, Sensitivity | None]:
        """What the caller asks for, within the organisation's policy. None is no filter."""
        policy = self.config.policy_of(scope.org)
        kinds = {*policy.types} & {*(TYPES if types is None else types)}
        level = min(policy.max_sensitivity, max_sensitivity or SENSITIVITIES[-1], key=SENSITIVITIES.index)
        return None if len(kinds) == len(TYPES) else kinds, None if level == SENSITIVITIES[-1] else level

    def _released(self, hits: list[Hit], scope: Scope) -> list[Hit]:
        if not self.config.policy_of(scope.org).shadow:
            return hits
        owner, moment = key_of(scope.owner), now()
        withheld = [Event(owner, moment, "shadow", "withheld", hit.id) for hit in hits]
        with self._store.db.transaction("write", owner):
            self._store.journal.add(withheld or [Event(owner, moment, "shadow", "nothing", "")])
        return []

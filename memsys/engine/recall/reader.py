"""The read path from end to end: filter, gather, score, select."""

from collections.abc import Collection
from datetime import datetime

import numpy as np

from memsys.core.clock import now
from memsys.core.records import SENSITIVITIES, TYPES, Hit, MemoryType, Scope, Sensitivity, key_of
from memsys.engine.config import Config
from memsys.engine.index.cache import IndexCache
from memsys.engine.recall import rerank, signals
from memsys.engine.recall.candidates import Candidates
from memsys.engine.recall.keywords import by_keywords
from memsys.engine.recall.pool import Pool
from memsys.engine.recall.query import Query
from memsys.engine.store.journal import Event
from memsys.engine.store.store import Store
from memsys.models.inference import Models


class Reader:
    def __init__(self, store: Store, indexes: IndexCache, models: Models, config: Config) -> None:
        self._store, self._indexes, self._models, self._config = store, indexes, models, config

    def hits(self, found: Candidates | None, scope: Scope, k: int, min_score: float | None) -> list[Hit]:
        hits = found.hits(self._config.recall, k, min_score) if found else []
        if found:
            self._store.journal.note_score(hits[0].score if hits else found.scores(self._config.recall).max())
        return self._released(hits, scope)

    def candidates(
        self,
        text: str,
        scope: Scope,
        at: datetime,
        k: int,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
    ) -> Candidates | None:
        """None if the scope has nothing to show. Models run outside the index's lock."""
        types, max_sensitivity = self._allowed(scope, types, max_sensitivity)
        with self._indexes.reading(scope.owner) as index:
            seen, visible = (index, index.head), index.visible(scope.project, at, types, max_sensitivity)
        if not text.strip() or not visible.any():
            return None
        query = Query.of(text, self._models.embed([text], int8=self._config.recall.int8_query)[0], at)
        with self._indexes.reading(scope.owner) as index:
            if (index, index.head) != seen:
                visible = index.visible(scope.project, at, types, max_sensitivity)
                if not visible.any():
                    return None
            pool = Pool(index, visible, query, self._config, k)
            table = signals.compute(pool)
            records = index.at(pool.rows)
        rows = np.empty(0, np.intp)
        if self._config.models.reranker:
            fused = table.log_odds(self._config.recall.weights)
            rows = rerank.shortlist(fused, self._config.recall)
        if not len(rows):
            return Candidates(query, records, pool.rows, index.vectors, table, rows, None)
        outputs = rerank.read(query, [records[row] for row in rows], self._models)
        extra = rerank.rerank_signals(outputs, rerank.need(outputs, self._config), fused[rows])
        return Candidates(query, records, pool.rows, index.vectors, table, rows, table.take(rows, extra))

    def by_keywords(self, text: str, scope: Scope, at: datetime, k: int) -> list[Hit]:
        with self._indexes.reading(scope.owner) as index:
            visible = index.visible(scope.project, at, *self._allowed(scope, None, None))
            hits = by_keywords(index, visible, text, k) if index.records else []
        return self._released(hits, scope)

    def warm_up(self, scope: Scope | None) -> None:
        pair = ("Where do I live?", "I live in Porto.")
        self._models.embed(pair, int8=self._config.recall.int8_query)
        if self._config.models.reranker:
            self._models.rerank([pair])
        if scope:
            with self._indexes.reading(scope.owner) as index:
                index.vectors.start_graph()
            index.vectors.graph.wait()

    def _allowed(
        self, scope: Scope, types: Collection[MemoryType] | None, max_sensitivity: Sensitivity | None
    ) -> tuple[Collection[MemoryType] | None, Sensitivity | None]:
        """What the caller asks for, within the organisation's policy. None is no filter."""
        policy = self._config.policy_of(scope.org)
        kinds = {*policy.types} & {*(TYPES if types is None else types)}
        level = min(policy.max_sensitivity, max_sensitivity or SENSITIVITIES[-1], key=SENSITIVITIES.index)
        return None if len(kinds) == len(TYPES) else kinds, None if level == SENSITIVITIES[-1] else level

    def _released(self, hits: list[Hit], scope: Scope) -> list[Hit]:
        """In shadow mode, the hits go to the audit log in place of the caller."""
        if not self._config.policy_of(scope.org).shadow:
            return hits
        owner, moment = key_of(scope.owner), now()
        withheld = [Event(owner, moment, "shadow", "withheld", hit.id) for hit in hits]
        with self._store.db.transaction("write", owner):
            self._store.journal.add(withheld or [Event(owner, moment, "shadow", "nothing", "")])
        return []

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
from memsys.engine.recall.query import Query, excerpt
from memsys.engine.store.journal import Event
from memsys.engine.store.store import Head, Store
from memsys.models import tasks
from memsys.models.inference import Models

_ASKED = 0.5


class Reader:
    def __init__(self, store: Store, indexes: IndexCache, models: Models, config: Config) -> None:
        self._store, self._indexes, self._models, self._config = store, indexes, models, config
        self._classifier = config.classifier(models)

    def hits(self, found: Candidates | None, scope: Scope, k: int, min_score: float | None) -> list[Hit]:
        hits = found.hits(self._config.recall, k, min_score) if found else []
        if found:
            self._store.journal.note_score(hits[0].score if hits else found.scores(self._config.recall).max())
        return self._released(hits, scope)

    def for_reply(
        self,
        text: str,
        scope: Scope,
        at: datetime,
        k: int,
        min_score: float | None,
        types: Collection[MemoryType] | None,
        max_sensitivity: Sensitivity | None,
        head: Head,
    ) -> list[Hit]:
        """More than `hits` gives: the past, a whole list or a day's events, if the message asks for that."""
        [intent] = self._classifier.predict([tasks.intent(text)], tasks.INTENTS)
        past, is_list, is_dated = (intent.chance(head) >= _ASKED for head in tasks.INTENTS)
        context = self._config.context
        k = max(k, context.list_length) if k and (is_list or is_dated) else k
        found = self.candidates(text, scope, at, k, types, max_sensitivity, past=past or is_dated, head=head)
        if min_score is None:
            min_score = context.list_threshold if is_list else context.threshold
        hits = found.hits(self._config.recall, k, min_score) if found else []
        if found and is_dated and found.query.periods:
            hits = [*hits, *found.on_its_dates(self._config.recall)]
        if found and past:
            hits = [*hits, *found.replaced_by(hits, self._config.recall)]
        distinct: dict[str, Hit] = {}
        for hit in hits:
            distinct.setdefault(hit.id, hit)
        return self._released([*distinct.values()][:k], scope)

    def candidates(
        self,
        text: str,
        scope: Scope,
        at: datetime,
        k: int,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
        *,
        past: bool = False,
        head: Head | None = None,
    ) -> Candidates | None:
        """None if the scope has nothing to show. Models run outside the index's lock."""
        types, max_sensitivity = self._allowed(scope, types, max_sensitivity)
        recall = self._config.recall
        with self._indexes.reading(scope.owner, head) as index:
            seen, visible = (index, index.head), index.visible(scope.project, at, types, max_sensitivity, past=past)
        if not text.strip() or not visible.any():
            return None
        query = Query.of(text, self._models.embed([excerpt(text)], int8=recall.int8_query)[0], at)
        with self._indexes.reading(scope.owner, index.head) as index:
            if (index, index.head) != seen:
                visible = index.visible(scope.project, at, types, max_sensitivity, past=past)
                if not visible.any():
                    return None
            pool = Pool(index, visible, query, self._config, k)
            table = signals.compute(pool)
            records, fused = index.records.take(pool.rows), table.log_odds(recall.weights)
            rows = rerank.shortlist(fused, recall) if self._config.models.reranker else np.empty(0, np.intp)
            pairs = rerank.pairs(pool, rows) if len(rows) else []
        reranked = None
        if pairs:
            reranked = table.take(rows, rerank.rerank_signals(self._classifier.relevance(pairs), fused[rows]))
        return Candidates(query, records, pool.rows, index.vectors, table, rows, reranked)

    def by_keywords(self, text: str, scope: Scope, at: datetime, k: int) -> list[Hit]:
        with self._indexes.reading(scope.owner) as index:
            visible = index.visible(scope.project, at, *self._allowed(scope, None, None))
            hits = by_keywords(index, visible, text, k) if index.records else []
        return self._released(hits, scope)

    def warm_up(self, scope: Scope | None) -> None:
        pair = ("Where do I live?", "I live in Porto.")
        self._models.embed(pair, int8=self._config.recall.int8_query)
        if self._config.models.reranker:
            self._classifier.relevance([pair])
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

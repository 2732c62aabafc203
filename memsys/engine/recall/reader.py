"""Gather and describe the candidates for a query."""

from collections.abc import Collection
from datetime import datetime

import numpy as np

from memsys.engine.config import Config
from memsys.engine.index.catalogue import Catalogue
from memsys.engine.recall import rerank, signals
from memsys.engine.recall.candidates import Candidates
from memsys.engine.recall.keywords import by_keywords
from memsys.engine.recall.pool import Pool
from memsys.engine.recall.query import Query
from memsys.engine.records import Hit, MemoryType, Scope, Sensitivity
from memsys.engine.text.models import Models


class Reader:
    def __init__(self, catalogue: Catalogue, models: Models, config: Config) -> None:
        self._catalogue, self._models, self._config = catalogue, models, config

    def candidates(
        self,
        text: str,
        scope: Scope,
        at: datetime,
        k: int,
        types: Collection[MemoryType] | None = None,
        max_sensitivity: Sensitivity | None = None,
    ) -> Candidates | None:
        """None if the scope has nothing to show. Models run outside the catalogue's lock."""
        with self._catalogue.reading(scope.owner) as index:
            seen, visible = (index, index.head), index.visible(scope.project, at, types, max_sensitivity)
        if not text.strip() or not visible.any():
            return None
        query = Query.of(text, self._models.embed([text], int8=self._config.recall.int8_query)[0], at)
        with self._catalogue.reading(scope.owner) as index:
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

    def by_keywords(
        self,
        text: str,
        scope: Scope,
        at: datetime,
        k: int,
        types: Collection[MemoryType] | None,
        max_sensitivity: Sensitivity | None,
    ) -> list[Hit]:
        with self._catalogue.reading(scope.owner) as index:
            if not index.records:
                return []
            return by_keywords(index, index.visible(scope.project, at, types, max_sensitivity), text, k)

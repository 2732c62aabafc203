"""From a query's candidates to its hits. Nothing here touches a store or a model."""

from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

import numpy as np

from memsys.engine.config import RecallConfig
from memsys.engine.index.vectors import VectorIndex
from memsys.engine.recall.fusion import SignalTable, chance
from memsys.engine.recall.query import Query
from memsys.engine.records import Floats, Hit, Record, Rows
from memsys.engine.text.lexicon import NEGATION
from memsys.engine.text.normalise import differs_in_spelling
from memsys.engine.text.tokens import word_rarity, words

_TELLING = 0.15
_ABOUT_EQUAL = 0.5


@dataclass(frozen=True, slots=True)
class Candidates:
    query: Query
    records: list[Record]
    rows: Rows
    vectors: VectorIndex
    signals: SignalTable
    shortlist: Rows
    reranked: SignalTable | None
    """The shortlist's signals, with the cross-encoder's."""

    def scores(self, config: RecallConfig) -> Floats:
        log_odds = self.signals.log_odds(config.weights)
        if self.reranked:
            log_odds[self.shortlist] = self.reranked.log_odds(config.rerank_weights)
        return chance(log_odds)

    def select(self, config: RecallConfig, k: int, min_score: float | None) -> dict[int, float]:
        """The positions to return, best first, with their scores."""
        scores = self.scores(config)
        threshold = config.threshold if min_score is None else min_score
        chosen: dict[int, float] = {}
        # Of equals, the later arrival goes first.
        for position in np.argsort(scores, kind="stable")[::-1].tolist():
            if scores[position] < threshold or len(chosen) >= k:
                break
            if position in chosen:
                continue
            if threshold and (
                self._gives_way(position, scores, threshold) or self._is_redundant(position, chosen, config)
            ):
                continue
            # Sides of a conflict answer the same question, so they share the best one's score.
            for side in (position, *self._rivals(position)):
                chosen.setdefault(side, float(scores[position]))
        return dict(islice(chosen.items(), k))

    def hits(self, config: RecallConfig, k: int, min_score: float | None) -> list[Hit]:
        return [self.hit(position, score, config) for position, score in self.select(config, k, min_score).items()]

    def hit(self, position: int, score: float, config: RecallConfig) -> Hit:
        values: dict[str, Any] = {field.name: getattr(self.records[position], field.name) for field in fields(Record)}
        values["conflicts_with"] = tuple(self.records[rival].id for rival in self._rivals(position))
        places = np.flatnonzero(self.shortlist == position)
        if self.reranked and len(places):
            signals = self.reranked.explain(places[0], config.rerank_weights)
        else:
            signals = self.signals.explain(position, config.weights)
        return Hit(**values, score=score, signals=signals)

    def _rivals(self, position: int) -> list[int]:
        ids = self.records[position].conflicts_with
        return [other for other, record in enumerate(self.records) if record.id in ids] if ids else []

    def _gives_way(self, position: int, scores: Floats, threshold: float) -> bool:
        """A newer memory may have replaced it. That both answer one query, about equally, is the missing evidence."""
        record = self.records[position]
        if not record.maybe_replaced_by or record.conflicts_with:
            return False
        newer = [scores[other] for other, one in enumerate(self.records) if one.id == record.maybe_replaced_by]
        return any(score >= max(threshold, _ABOUT_EQUAL * scores[position]) for score in newer)

    def _is_redundant(self, position: int, chosen: dict[int, float], config: RecallConfig) -> bool:
        """It means what a better hit means, and has no telling word or value of its own."""
        record = self.records[position]
        if record.conflicts_with or not chosen:
            return False
        own, *better = self.vectors.vectors(self.rows[[position, *chosen]])
        return any(
            own @ vector >= config.redundancy and _adds_nothing(record, self.records[other])
            for other, vector in zip(chosen, better, strict=True)
        )


def _adds_nothing(record: Record, other: Record) -> bool:
    """Its telling words all stand in the other, in the same order."""
    remaining = iter(words(other.normalised))
    return (
        record.speaker == other.speaker
        and len(NEGATION.findall(record.normalised)) == len(NEGATION.findall(other.normalised))
        and not differs_in_spelling(record.text, other.text)
        and all(word in remaining for word in words(record.normalised) if _is_telling(word))
    )


def _is_telling(word: str) -> bool:
    return len(word) == 1 or not word.isalpha() or word_rarity(word) >= _TELLING

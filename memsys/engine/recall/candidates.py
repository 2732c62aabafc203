"""From a query's candidates to its hits. Nothing here touches a store or a model."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from memsys.engine.config import RecallConfig
from memsys.engine.index.vectors import VectorIndex
from memsys.engine.recall.fusion import SignalTable, chance
from memsys.engine.recall.query import Query
from memsys.engine.records import Floats, Hit, Record, Rows
from memsys.engine.text.lexicon import NEGATION
from memsys.engine.text.normalise import differs_in_spelling
from memsys.engine.text.tokens import TELLING, word_rarity, words

_PLAUSIBLE = 0.15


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
            shown = self._latest(position, scores) if threshold else position
            if shown in chosen or (threshold and self._is_redundant(shown, chosen, config)):
                continue
            # A successor, and the sides of a conflict, answer the same question, so they share the best score.
            for side in (shown, *self._rivals(shown)):
                chosen.setdefault(side, float(scores[position]))
        return dict(islice(chosen.items(), k))

    def hits(self, config: RecallConfig, k: int, min_score: float | None) -> list[Hit]:
        return [self.hit(position, score, config) for position, score in self.select(config, k, min_score).items()]

    def hit(self, position: int, score: float, config: RecallConfig) -> Hit:
        rivals = tuple(self.records[rival].id for rival in self._rivals(position))
        places = np.flatnonzero(self.shortlist == position)
        if self.reranked and len(places):
            signals = self.reranked.explain(places[0], config.rerank_weights)
        else:
            signals = self.signals.explain(position, config.weights)
        return Hit.of(self.records[position], score, rivals, signals)

    def _rivals(self, position: int) -> list[int]:
        ids = self.records[position].conflicts_with
        return [other for other, record in enumerate(self.records) if record.id in ids] if ids else []

    def _latest(self, position: int, scores: Floats) -> int:
        """The memory itself, or a newer one that may have replaced it: that one query finds both is the evidence."""
        record = self.records[position]
        if record.maybe_replaced_by and not record.conflicts_with:
            for other, newer in enumerate(self.records):
                if newer.id == record.maybe_replaced_by and scores[other] >= _PLAUSIBLE:
                    return other
        return position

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
    return len(word) == 1 or not word.isalpha() or word_rarity(word) >= TELLING

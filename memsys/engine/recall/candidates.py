"""From a query's candidates to its hits. Nothing here touches a store or a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from memsys.core.clock import local_date
from memsys.core.records import Floats, Hit, Record, Rows
from memsys.engine.config import RecallConfig
from memsys.engine.index.records import Records
from memsys.engine.index.vectors import VectorIndex
from memsys.engine.recall.fusion import SignalTable, chance
from memsys.engine.recall.query import Query
from memsys.text.dates import are_different_occasions, overlap
from memsys.text.lexicon import NEGATION
from memsys.text.normalise import differs_in_spelling
from memsys.text.tokens import TELLING, word_rarity, words

_PLAUSIBLE = 0.15


@dataclass(frozen=True)
class Candidates:
    query: Query
    records: Records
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
        # Of equals, the later arrival goes first. A memory is shown in its best wording.
        order: dict[str, int] = {}
        for position in np.argsort(scores, kind="stable")[::-1].tolist():
            order.setdefault(self.records.ids[position], position)
        chosen: dict[int, float] = {}
        for position in order.values():
            if scores[position] < threshold or len(chosen) >= k:
                break
            record = self.records[position]
            rivals = [order[id] for id in record.conflicts_with if id in order]
            if position in chosen or (threshold and not rivals and self._is_redundant(position, chosen, config)):
                continue
            # That one query finds both a memory and its doubtful successor is a reason to show them together.
            newer = order.get(record.maybe_replaced_by or "")
            successors = [newer] if threshold and newer is not None and scores[newer] >= _PLAUSIBLE else []
            # They answer the same question, as the sides of a conflict do, so they share the best score.
            for side in (position, *rivals, *successors):
                chosen.setdefault(side, float(scores[position]))
        return dict(islice(chosen.items(), k))

    def hits(self, config: RecallConfig, k: int, min_score: float | None) -> list[Hit]:
        return [self.hit(position, score, config) for position, score in self.select(config, k, min_score).items()]

    def on_its_dates(self, config: RecallConfig) -> list[Hit]:
        """All that was said on the query's dates, or says that it happened then, but for standing preferences."""
        dates = self.query.periods
        return self._hits_where(
            lambda one: (
                one.type != "preference" and overlap(dates, one.normalised, local_date(one.created, one.utc_offset))
            ),
            config,
        )

    def replaced_by(self, hits: Sequence[Hit], config: RecallConfig) -> list[Hit]:
        ids = {hit.id for hit in hits}
        return self._hits_where(lambda one: one.replaced_by in ids, config)

    def _hits_where(self, holds: Callable[[Record], bool], config: RecallConfig) -> list[Hit]:
        scores = self.scores(config)
        best_first = np.argsort(-scores, kind="stable").tolist()
        return [self.hit(place, float(scores[place]), config) for place in best_first if holds(self.records[place])]

    def hit(self, position: int, score: float, config: RecallConfig) -> Hit:
        places, signals = np.flatnonzero(self.shortlist == position), self.signals.explain(position, config.weights)
        if self.reranked and len(places):
            # The first stage's sum is one signal of the second, and is shown by its parts.
            last = self.reranked.explain(places[0], config.rerank_weights)
            scale = last.pop("fusion") / (sum(signals.values()) or 1.0)
            signals = {name: value + scale * signals.get(name, 0.0) for name, value in last.items()}
        return Hit.of(self.records[position], score, self._ids, signals)

    @cached_property
    def _ids(self) -> set[str]:
        return set(self.records.ids)

    def _is_redundant(self, position: int, chosen: dict[int, float], config: RecallConfig) -> bool:
        """It means what a better hit means, and has no telling word or value of its own."""
        record = self.records[position]
        if not chosen:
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
        and not are_different_occasions(record, other)
        and len(NEGATION.findall(record.normalised)) == len(NEGATION.findall(other.normalised))
        and not differs_in_spelling(record.text, other.text)
        and all(word in remaining for word in words(record.normalised) if _is_telling(word))
    )


def _is_telling(word: str) -> bool:
    return len(word) == 1 or not word.isalpha() or word_rarity(word) >= TELLING

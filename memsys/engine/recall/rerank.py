"""Let a cross-encoder read the most promising candidates."""

from collections.abc import Sequence

import numpy as np

from memsys.core.records import Floats, Record, Rows, Vectors
from memsys.engine.config import Config, RecallConfig
from memsys.engine.fitted.classifier import DIRECT, Features, classifier
from memsys.engine.index.vectors import best
from memsys.engine.recall.fusion import chance, share
from memsys.engine.recall.query import Query
from memsys.models.inference import Models
from memsys.text.tokens import passages, terms

_PASSAGE_TOKENS = 200
_UNRELATED_LOGIT = -4.0


def shortlist(log_odds: Floats, config: RecallConfig) -> Rows:
    rows = best(log_odds, config.rerank_depth)
    return rows[chance(log_odds[rows]) >= config.rerank_floor]


def read(query: Query, records: Sequence[Record], models: Models) -> Vectors:
    """The cross-encoder's output for each record."""
    return models.rerank([(query.text, _passage(query, record)) for record in records])


def need_features(output: Vectors) -> Features:
    return {"states": output, DIRECT: np.empty(0, np.float32)}


def need(outputs: Vectors, config: Config) -> Floats:
    """The cross-encoder was trained on web search. This reads its states for what an assistant needs to know."""
    judge = classifier("needed", config.fitted).check_fitted_on("reranker", config.models.reranker)
    return judge.chance_of("needed", list(map(need_features, outputs)))


def rerank_signals(outputs: Vectors, needed: Floats, fused: Floats) -> dict[str, Floats]:
    logits = outputs[:, 0].astype(np.float64)
    odds = np.log((needed + 1e-6) / (1 - needed + 1e-6))
    return {
        "rerank": logits,
        "rerank_gap": logits - logits.max(),
        "rerank_high": logits.clip(0),
        "rerank_share": share(logits, _UNRELATED_LOGIT),
        "fusion_share": share(fused, 0.0),
        "needed": odds,
        "needed_gap": odds - odds.max(),
    }


def _passage(query: Query, record: Record) -> str:
    """The part of a long text that best matches the query, since the model cannot read all of it."""
    parts = passages(record.text, _PASSAGE_TOKENS)
    if len(parts) > 1:
        parts.sort(key=lambda part: -sum(query.rarity.get(term, 0.0) for term in sorted(set(terms(part)))))
    return f"{record.speaker}: {parts[0]}" if record.speaker else parts[0]

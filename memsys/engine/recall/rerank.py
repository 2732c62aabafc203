"""Let a cross-encoder read the most promising candidates."""

from collections.abc import Sequence

import numpy as np

from memsys.engine.config import RecallConfig
from memsys.engine.index.vectors import best
from memsys.engine.recall.fusion import chance, share
from memsys.engine.recall.query import Query
from memsys.engine.records import Floats, Record, Rows
from memsys.engine.text.models import Models
from memsys.engine.text.tokens import passages, terms

_PASSAGE_TOKENS = 200


def shortlist(log_odds: Floats, config: RecallConfig) -> Rows:
    rows = best(log_odds, config.rerank_depth)
    return rows[chance(log_odds[rows]) >= config.rerank_floor]


def rerank_signals(query: Query, records: Sequence[Record], fused: Floats, models: Models) -> dict[str, Floats]:
    logits = models.rerank([(query.text, _passage(query, record)) for record in records])[:, 0].astype(np.float64)
    return {
        "rerank": logits,
        "rerank_gap": logits - logits.max(),
        "rerank_high": logits.clip(0),
        "rerank_share": share(logits),
        "fusion_share": share(fused),
    }


def _passage(query: Query, record: Record) -> str:
    """The part of a long text that best matches the query, since the model cannot read all of it."""
    parts = passages(record.text, _PASSAGE_TOKENS)
    if len(parts) > 1:
        parts.sort(key=lambda part: -sum(query.rarity.get(term, 0.0) for term in sorted(set(terms(part)))))
    return f"{record.speaker}: {parts[0]}" if record.speaker else parts[0]

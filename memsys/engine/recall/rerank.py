"""Let the cross-encoder read the most promising candidates."""

import numpy as np

from memsys.core.records import Floats, Rows
from memsys.engine.config import RecallConfig
from memsys.engine.index.owner import NO_ROW
from memsys.engine.index.vectors import best
from memsys.engine.recall.fusion import chance, share
from memsys.engine.recall.pool import Pool
from memsys.models import tasks
from memsys.text.statements import closing_question
from memsys.text.tokens import best_passage

# In log-odds. A candidate this far behind the best is all but never the answer, whatever the cross-encoder says.
_FAR_BEHIND = 4.5


def shortlist(log_odds: Floats, config: RecallConfig) -> Rows:
    rows = best(log_odds, config.rerank_depth)
    has_chance = (chance(log_odds[rows]) >= config.rerank_floor) & (log_odds[rows] >= log_odds.max() - _FAR_BEHIND)
    return rows[np.flatnonzero(has_chance)]


def pairs(pool: Pool, positions: Rows) -> list[tasks.Pair]:
    query, index, rows = pool.query, pool.index, pool.rows[positions]
    is_dated = pool.days_from_query(rows) == 0 if query.periods else np.zeros(len(rows), np.bool_)
    found = []
    for position, record, dated in zip(positions, index.at(rows), is_dated, strict=True):
        before, amendment = pool.neighbours(-1)[position], pool.amendments[position]
        passage = tasks.passage(
            best_passage(record.text, query.text),
            record.speaker,
            question=None if before == NO_ROW else closing_question(index.records[before].text),
            amendment=None if amendment == NO_ROW else index.records[amendment].text,
            is_dated=bool(dated),
        )
        found.append(tasks.relevance(query.text, passage))
    return found


def rerank_signals(logits: Floats, fused: Floats) -> dict[str, Floats]:
    return {
        "fusion": fused,
        "fusion_share": share(fused, 0.0),
        "rerank": logits,
        "rerank_gap": logits - logits.max(),
        "rerank_high": logits.clip(0),
        "rerank_share": share(logits, 0.0),
    }

"""Recall by shared words alone. It needs no model, so it can stand in while the models load."""

import numpy as np

from memsys.core.records import Hit, Mask
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.index.vectors import best
from memsys.text.tokens import TELLING, term_rarity


def by_keywords(index: OwnerIndex, visible: Mask, query: str, k: int) -> list[Hit]:
    """A score is the share of the query's telling words that the memory holds."""
    rarity = {term: weight for term, weight in term_rarity(query).items() if weight >= TELLING}
    matches = index.keywords.match(rarity, visible)
    bm25, shared = index.keywords.scores(matches, rarity), np.zeros(len(index))
    for term, match in matches.items():
        shared[match.rows] += rarity[term] / sum(rarity.values())
    hits: dict[str, Hit] = {}
    for row in best(bm25, 2 * k).tolist():  # more than k, since some may be wordings of one memory
        if shared[row] and (record := index.records[row]).id not in hits:
            linked = (*record.conflicts_with, record.maybe_replaced_by)
            shown = {id for id in linked if id in index.row_of and visible[index.row_of[id]]}
            hits[record.id] = Hit.of(record, min(float(shared[row]), 1.0), shown, {})
    return list(hits.values())[:k]

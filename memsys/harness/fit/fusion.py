"""Fit the fusion weights by logistic regression, which is what makes a score a calibrated chance."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from memsys.engine.config import FusionWeights
from memsys.engine.recall.candidates import Candidates
from memsys.engine.recall.fusion import SignalTable
from memsys.engine.records import Floats
from memsys.harness.calls import Ask
from memsys.harness.recording import Recording

# Labels say what is relevant, not what is preferable. Between equals, these must still decide.
_TIE_BREAKERS = {"recency": 0.15, "confidence": 0.5, "trust": 0.2}
_PENALTY = 0.3
_UNJUDGED = -1


@dataclass(frozen=True)
class Judged:
    """One query's candidates: 1 if relevant, 0 if not, and -1 if merely allowed."""

    story: str
    signals: SignalTable
    labels: Floats


def judged_candidates(recordings: Sequence[Recording], *, reranked: bool) -> Iterator[Judged]:
    for recording in recordings:
        for ask, found in recording.calls:
            if ask.purpose != "answer":
                continue
            labels = _labels(recording, ask, found)
            if not reranked:
                yield Judged(recording.story.name, found.signals, labels)
            elif found.reranked:
                yield Judged(recording.story.name, found.reranked, labels[found.shortlist])


def fit_weights(queries: Sequence[Judged], without: Collection[str] = ()) -> FusionWeights:
    """Chats' weights are fitted as differences from notes', so they agree where chats give no evidence."""
    names = queries[0].signals.names
    labels = np.concatenate([query.labels for query in queries])
    kept = labels != _UNJUDGED
    values = np.vstack([query.signals.values for query in queries])[kept] * [name not in without for name in names]
    in_chat = np.concatenate([query.signals.in_chat for query in queries])[kept, None]
    model = LogisticRegression(C=1 / _PENALTY, fit_intercept=False, solver="newton-cholesky")
    notes, differences = model.fit(np.hstack([values, values * in_chat]), labels[kept]).coef_.reshape(2, -1)

    def table(weights: Floats) -> dict[str, float]:
        return {
            name: 0.0 if name in without else round(max(weight, _TIE_BREAKERS.get(name, -np.inf)), 3)
            for name, weight in zip(names, weights.tolist(), strict=True)
        }

    return FusionWeights(notes=table(notes), chats=table(notes + differences))


def _labels(recording: Recording, ask: Ask, found: Candidates) -> Floats:
    query, truth = recording.story.by_id[ask.step], recording.truth
    # A stale memory is the write path's fault, and should teach recall nothing.
    label_of = {
        truth.writes[id].memory: label
        for ids, label in ((query.allowed, _UNJUDGED), (query.stale, _UNJUDGED), (query.relevant, 1))
        for id in ids
    }
    return np.array(
        [
            max((label_of.get(write.memory, 0) for write in truth.by_system_id.get(record.id, ())), key=abs, default=0)
            for record in found.records
        ],
        np.float64,
    )

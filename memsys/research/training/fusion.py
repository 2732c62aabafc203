"""Fit the fusion weights by logistic regression, which is what makes a score a calibrated chance."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from memsys.core.progress import progress
from memsys.core.records import Floats
from memsys.engine import Candidates, Config
from memsys.engine.config import FusionWeights
from memsys.engine.fitted.association import Association
from memsys.engine.recall import rerank
from memsys.engine.recall.fusion import SignalTable
from memsys.harness.cases.sets.built_in import read_table
from memsys.harness.replay.calls import Ask
from memsys.models.inference import Models
from memsys.research.recording import Recording
from memsys.research.training.examples import embed
from memsys.research.training.stacking import Examples, Fitted, Learner, train

# Labels say what is relevant, not what is preferable, so these weights are set and not fitted.
_TIE_BREAKERS = {"recency": 0.3, "confidence": 0.6, "trust": 0.3}
# Few stories ask by date, so notes have too little evidence for this one.
_AT_LEAST = {"date": 0.5}
_PENALTY = 0.3
_EXTRA_WEIGHT = 0.2
_UNJUDGED = -1
_STATES = Learner(penalty=500.0, standardise=True)


@dataclass(frozen=True)
class Judged:
    """One query's candidates, labelled 1 if relevant, 0 if not, and -1 if that is no concern of recall's."""

    story: str
    found: Candidates
    signals: SignalTable
    labels: Floats
    weight: float


def judged_candidates(recordings: Sequence[Recording]) -> list[Judged]:
    return [
        Judged(recording.story.name, found, found.signals, _labels(recording, ask, found), _weight(recording, ask))
        for recording in recordings
        for ask, found in recording.calls
        if ask.purpose == "answer"
    ]


def fit_reranking(queries: Sequence[Judged], config: Config, models: Models) -> tuple[Fitted, list[Judged]]:
    """The classifier on the cross-encoder's states, and each shortlist with that classifier's held-out signal."""
    fused = [query.signals.log_odds(config.recall.weights) for query in queries]
    read = [
        (
            query,
            rows,
            log_odds[rows],
            rerank.read(query.found.query, [query.found.records[row] for row in rows], models),
        )
        for query, log_odds in zip(progress(queries, "reranking", "query"), fused, strict=True)
        if len(rows := rerank.shortlist(log_odds, config.recall))
    ]
    examples = Examples(
        [rerank.need_features(output) for *_, outputs in read for output in outputs],
        ["needed" if label else "other" for query, rows, *_ in read for label in query.labels[rows]],
        [query.story for query, rows, *_ in read for _ in rows],
    )
    fitted = train(examples, {"states": _STATES}, Learner(penalty=1.0), {"reranker": config.models.roles["reranker"]})
    needs = np.split(fitted.chance_of("needed"), np.cumsum([len(rows) for _, rows, *_ in read])[:-1])
    return fitted, [
        replace(
            query,
            signals=query.signals.take(rows, rerank.rerank_signals(outputs, needed, log_odds)),
            labels=query.labels[rows],
        )
        for (query, rows, log_odds, outputs), needed in zip(read, needs, strict=True)
    ]


def fit_association(models: Models) -> Association:
    rows = read_table("examples", "needs")
    queries, memories = (np.stack(embed([row[side] for row in rows], models)) for side in ("query", "memory"))
    average = memories.mean(axis=0)
    ridge = Ridge(alpha=3.0).fit(queries, memories - average)
    return Association(models.config.embedder.key, ridge.coef_, ridge.intercept_, average)


def fit_weights(queries: Sequence[Judged], without: Collection[str] = ()) -> FusionWeights:
    """Chats' weights are fitted as differences from notes', so they agree where chats give no evidence."""
    names = queries[0].signals.names
    labels = np.concatenate([query.labels for query in queries])
    kept = labels != _UNJUDGED
    values = np.vstack([query.signals.values for query in queries])[kept] * [
        name not in (*without, *_TIE_BREAKERS) for name in names
    ]
    in_chat = np.concatenate([query.signals.in_chat for query in queries])[kept, None]
    model = LogisticRegression(C=1 / _PENALTY, fit_intercept=False, solver="newton-cholesky")
    importance = np.concatenate([np.full(len(query.labels), query.weight) for query in queries])[kept]
    model.fit(np.hstack([values, values * in_chat]), labels[kept], importance)
    notes, differences = model.coef_.reshape(2, -1)

    def table(weights: Floats) -> dict[str, float]:
        fitted = zip(names, weights.tolist(), strict=True)
        bounded = {name: round(max(weight, _AT_LEAST.get(name, -np.inf)), 3) for name, weight in fitted}
        return bounded | _TIE_BREAKERS | dict.fromkeys(bounded.keys() & without, 0.0)

    return FusionWeights(notes=table(notes), chats=table(notes + differences))


def _weight(recording: Recording, ask: Ask) -> float:
    """The extra queries never ask for what expired, was forgotten or was refused, so they count for less."""
    return _EXTRA_WEIGHT if "extra" in recording.story.by_id[ask.step].tags else 1.0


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

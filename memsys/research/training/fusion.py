"""Fit the fusion weights by logistic regression, which is what makes a score a calibrated chance."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from memsys.core.records import Floats
from memsys.engine import Candidates
from memsys.engine.config import FusionWeights
from memsys.engine.fitted.association import Association
from memsys.engine.recall.fusion import SignalTable
from memsys.harness.cases.sets.built_in import read_table
from memsys.harness.replay.calls import Ask
from memsys.models.inference import Models
from memsys.research.recording import Recording
from memsys.research.training.examples.corpus import training_stories

# Labels say what is relevant, not what is preferable, so these weights are set and not fitted.
_TIE_BREAKERS = {"recency": 0.3, "confidence": 0.6, "trust": 0.3}
# Too few training notes are asked for by their date to show that it counts.
_LEAST = {"date": 0.5}
# The second stage weighs no signal that depends on the embedding model, so it suits any.
_SECOND_STAGE = (
    *("bias", "crowd", "fusion", "fusion_share", "rerank", "rerank_gap", "rerank_high", "rerank_share", "overlap"),
    *(
        "missing",
        "unheard",
        "code",
        "name",
        "redacted",
        "amended",
        "preference",
        "request",
        "speaker",
        "date",
        "dated",
        "length",
    ),
)
# These stories' requests share no word with what they need. In full, they would teach the first stage to ignore words.
_INDIRECT = {"prefs": 0.15, "life": 0.3}
_PENALTY = 0.3
_EXTRA_WEIGHT = 0.2
_UNJUDGED = -1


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


def shortlists(queries: Sequence[Judged]) -> list[Judged]:
    """What the cross-encoder read, with its signals."""
    return [
        replace(one, signals=one.found.reranked, labels=one.labels[one.found.shortlist])
        for one in queries
        if one.found.reranked
    ]


def fit_association(models: Models, *, small: bool) -> Association:
    """Never on the stories that the weights are then fitted on."""
    pairs = [(row["query"], row["memory"]) for row in read_table("examples", "needs")]
    for story in () if small else training_stories():
        asked = [step for step in story.steps if step.op == "query" and story.steps[0].type != "turn"]
        pairs += [(query.text, story.by_id[id].text) for query in asked for id in query.relevant]
    queries, memories = (np.stack([one[0] for one in models.embed(side)]) for side in zip(*pairs, strict=True))
    average = memories.mean(axis=0)
    ridge = Ridge(alpha=3.0).fit(queries, memories - average)
    return Association(models.config.embedder.key, ridge.coef_, ridge.intercept_, average)


def fit_weights(queries: Sequence[Judged], without: Collection[str] = ()) -> FusionWeights:
    """Chats' weights are fitted as differences from notes', so they agree where chats give no evidence."""
    names = queries[0].signals.names
    is_second = "fusion" in names
    used = [name for name in names if name in _SECOND_STAGE or not is_second]
    fixed = {} if is_second else _TIE_BREAKERS
    labels = np.concatenate([query.labels for query in queries])
    kept = labels != _UNJUDGED
    values = np.vstack([query.signals.values for query in queries])[kept] * [
        name in used and name not in (*without, *fixed) for name in names
    ]
    in_chat = np.concatenate([query.signals.in_chat for query in queries])[kept, None]
    model = LogisticRegression(C=1 / _PENALTY, fit_intercept=False, solver="newton-cholesky")
    shares = {} if is_second else _INDIRECT
    importance = np.concatenate(
        [np.full(len(one.labels), one.weight * shares.get(one.story.partition("-")[0], 1)) for one in queries]
    )[kept]
    model.fit(np.hstack([values, values * in_chat]), labels[kept], importance)
    notes, differences = model.coef_.reshape(2, -1)

    def table(weights: Floats) -> dict[str, float]:
        fitted = zip(names, weights.tolist(), strict=True)
        rounded = {name: round(weight, 3) for name, weight in fitted if name in used}
        if not is_second:
            rounded |= {name: max(rounded[name], least) for name, least in _LEAST.items()}
        return rounded | fixed | dict.fromkeys(rounded.keys() & without, 0.0)

    return FusionWeights(notes=table(notes), chats=table(notes + differences))


def _weight(recording: Recording, ask: Ask) -> float:
    """The extra queries never ask for what expired, was forgotten or was refused, so they count for less."""
    return _EXTRA_WEIGHT if "extra" in recording.story.by_id[ask.step].tags else 1.0


def _labels(recording: Recording, ask: Ask, found: Candidates) -> Floats:
    query, truth = recording.story.by_id[ask.step], recording.truth
    # A stale memory is the write path's fault, and should teach recall nothing, unless the rest of it holds.
    amended = {write.step.id for one in found.records if one.amended for write in truth.by_system_id.get(one.id, ())}
    label_of = {
        truth.writes[id].memory: label
        for ids, label in ((query.allowed, _UNJUDGED), ({*query.stale} - amended, _UNJUDGED), (query.relevant, 1))
        for id in ids
    }
    return np.array(
        [
            max((label_of.get(write.memory, 0) for write in truth.by_system_id.get(record.id, ())), key=abs, default=0)
            for record in found.records
        ],
        np.float64,
    )

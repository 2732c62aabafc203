"""Set a new claim against what is known: a repeat, a change, a disagreement, or something else."""

from dataclasses import replace
from math import inf
from typing import Literal

import numpy as np

from memsys.core.records import OUTSIDE_SOURCES, Outcome, Record, Vectors
from memsys.engine.config import Config
from memsys.engine.fitted.classifier import classifier
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.index.vectors import best
from memsys.engine.store.store import Changes
from memsys.engine.write.comparison import Claim, Comparison
from memsys.models.inference import Models
from memsys.models.spec import ModelSpec
from memsys.text.dates import are_different_occasions
from memsys.text.lexicon import FIRST_PERSON
from memsys.text.normalise import differs_in_spelling, fold, wording_key
from memsys.text.tokens import term_rarity

# Below this cosine, two claims with no rare word in common are not about the same thing.
_UNRELATED = 0.2
_MOST_INFERENCES = 3
_NEAR_TIE = 0.9
_DISPUTED = 0.25
_LEAST = 1e-9


def neighbours(
    index: OwnerIndex, record: Record, vectors: Vectors, config: Config, *, elsewhere: bool = False
) -> list[Claim]:
    """The claims that are closest in meaning or in words: of the same project, or else recalled together with it."""
    count = config.write.neighbours
    if record.type == "turn" or record.state != "active" or not index.records:
        return []
    allowed = index.claims(record.scope.project, record.created, elsewhere=elsewhere)
    if not allowed.any():
        return []
    nearest = index.vectors.nearest(vectors[0], allowed, count)
    weights = {term: rarity**2 for term, rarity in term_rarity(record.text).items()}
    scores = index.keywords.scores(index.keywords.match(weights, allowed), weights)
    worded = best(scores, (count + 1) // 2)
    rows = np.union1d(nearest[index.vectors.similarity(vectors[0], nearest) >= _UNRELATED], worded[scores[worded] > 0])
    # A wording stands for its memory.
    rows = np.unique(np.array([index.row_of[one.id] for one in index.at(rows)], np.intp))
    claims = map(Claim, index.at(rows), index.vectors.vectors(rows))
    return [
        replace(claim, record=replace(claim.record, wordings=tuple(index.wordings_of(claim.record.id))))
        for claim in claims
        if claim.record.state != "corrected"
    ]


def rivals_of(index: OwnerIndex, record: Record) -> list[Claim]:
    """The current claims that disagree with a record or replaced it."""
    others = (index.get(id) for id in (*record.conflicts_with, record.replaced_by))
    rows = np.array([index.row_of[other.id] for other in others if other and other.state == "active"], np.intp)
    return list(map(Claim, index.at(rows), index.vectors.vectors(rows)))


class Reconciler:
    """Decides for one new record. Retiring a true memory is worse than showing two."""

    def __init__(self, record: Record, vectors: Vectors, models: Models, config: Config) -> None:
        self._record, self._vectors = record, vectors
        self._models, self._config = models, config
        self._chances: dict[str, dict[str, float]] = {}
        self._comparisons: dict[str, Comparison] = {}

    def compare(self, known: list[Claim]) -> None:
        """Run the models on the claims not seen yet. It is slow, so call it before taking a lock."""
        fresh = [claim for claim in known if claim.record.id not in self._chances]
        if not fresh or any(self._is_same_text(claim.record) for claim in known):
            return
        write = self._config.write
        quick = classifier("relations", self._config.fitted)
        new, *fresh = self._as_fitted([Claim(self._record, self._vectors[0]), *fresh], quick.models["embedder"])
        for claim in fresh:
            in_order = (claim, new) if claim.record.created <= new.record.created else (new, claim)
            comparison = self._comparisons[claim.record.id] = Comparison(*in_order)
            self._chances[claim.record.id] = quick.chances(comparison.features())
        if self._config.models.nli:
            ids = sorted((claim.record.id for claim in fresh), key=lambda id: self._chances[id]["independent"])
            self._infer([id for id in ids if 1 - self._chances[id]["independent"] >= write.inference_floor])

    def merge(self, known: list[Claim], changes: Changes) -> Outcome | None:
        """If the record repeats one of these claims, reinforce that and keep the new wording."""
        self.compare(known)
        others, new = [claim.record for claim in known], self._record
        if (repeated := self._repeated(others)) is None:
            return None
        reinforced = self._reinforced(repeated)
        # A repeat from earlier on shows that it held then, unless something else held until it began.
        if any(other.replaced_by == repeated.id for other in others):
            new = replace(new, created=max(new.created, repeated.created))
        elif wording_key(new) == wording_key(repeated):
            reinforced = replace(reinforced, created=min(repeated.created, new.created))
        changes.updated.append(reinforced)
        if self._is_worth_keeping(repeated):
            changes.added.append((replace(new, repeats=repeated.id), self._vectors))
        return Outcome("reinforced", repeated.id, "repeat")

    def settle(self, new: Record, known: list[Claim], updated: dict[str, Record]) -> Record:
        """The new record with its links to these claims. Those that change go into `updated`."""
        self.compare(known)
        for claim in sorted(known, key=lambda claim: claim.record.created):
            other = updated.get(claim.record.id, claim.record)
            if other.id in self._chances and other.state == claim.record.state and other.id not in new.conflicts_with:
                new, settled = self._settle(new, other)
                if settled != other:
                    updated[other.id] = settled
        return new

    @property
    def is_related(self) -> bool:
        """Whether any claim compared so far may be changed or disputed."""
        least = min(self._config.write.maybe_supersede, self._config.write.conflict)
        return any(one["supersedes"] + one["conflicts"] >= least for one in self._chances.values())

    def disputed(self, known: list[Claim]) -> list[Record]:
        """Those of these claims that cannot be true together with the new one."""
        self.compare(known)
        return [
            claim.record
            for claim in known
            if (chances := self._chances.get(claim.record.id))
            and chances["supersedes"] + chances["conflicts"] >= self._config.write.conflict
        ]

    def _settle(self, new: Record, other: Record) -> tuple[Record, Record]:
        earlier, later = (other, new) if other.created <= new.created else (new, other)
        relation = self._relation(earlier, later, self._chances[other.id])
        # A project's own claim may be an exception to a later, general one, so the owner must say.
        if relation == "conflict" or (relation == "change" and earlier.scope.project and not later.scope.project):
            return (
                replace(new, conflicts_with=(*new.conflicts_with, other.id)),
                replace(other, conflicts_with=(*other.conflicts_with, new.id)),
            )
        if relation is None or (earlier is new and new.retired):
            return new, other
        is_shared = later.scope.project and not earlier.scope.project
        if relation == "change" and not is_shared:
            earlier = earlier.superseded_by(later.id, later.created)
        elif relation == "change":
            later = replace(later, overrides=(*later.overrides, earlier.id))
        elif not (is_shared and earlier.maybe_replaced_by):
            earlier = replace(earlier, maybe_replaced_by=later.id)
        return (later, earlier) if later.id == new.id else (earlier, later)

    def _relation(
        self, earlier: Record, later: Record, chances: dict[str, float]
    ) -> Literal["change", "maybe", "conflict"] | None:
        write, change, dispute = self._config.write, chances["supersedes"], chances["conflicts"]
        if _speaker(earlier) != _speaker(later) and _are_about_their_speakers(earlier, later):
            return None
        if earlier.normalised == later.normalised and are_different_occasions(earlier, later):
            return None
        if change < dispute or not self._may_retire(later, earlier):
            return "conflict" if change + dispute >= write.conflict else None
        # A change mostly ends one claim, so a runner-up must be about as likely as the likeliest.
        is_likeliest = change >= _NEAR_TIE * max(others["supersedes"] for others in self._chances.values())
        # Something that holds for a while, such as a stay abroad, ends nothing that lasts.
        is_lasting = self._is_temporary(earlier) or not self._is_temporary(later)
        if change >= write.supersede and is_likeliest and is_lasting:
            return "change"
        if dispute >= _DISPUTED and change + dispute >= write.conflict:
            return "conflict"
        return "maybe" if change >= write.maybe_supersede else None

    def _is_temporary(self, record: Record) -> bool:
        return record.expires is not None or record.type in self._config.retention_days

    def _may_retire(self, later: Record, earlier: Record) -> bool:
        return (
            later.created > earlier.confirmed
            and _speaker(later) == _speaker(earlier)
            and self._trust(later) >= self._trust(earlier)
            and not (later.source in OUTSIDE_SOURCES and earlier.source == "user")
            and later.confidence >= min(earlier.confidence, self._config.context.uncertain_below)
        )

    def _repeated(self, others: list[Record]) -> Record | None:
        def chance(other: Record) -> float:
            if self._is_same_text(other):
                return inf
            if other.id not in self._chances or not self._may_merge(other):
                return -inf
            likely = self._chances[other.id]["duplicate"]
            is_likely = likely >= self._config.write.duplicate
            return likely if is_likely and not self._comparisons[other.id].differs_in_detail() else -inf

        likeliest = max(others, key=chance, default=None)
        return likeliest if likeliest and chance(likeliest) > -inf else None

    def _is_same_text(self, other: Record) -> bool:
        new = self._record
        is_same = any(
            one.normalised == new.normalised and not differs_in_spelling(one.text, new.text)
            for one in (other, *other.wordings)
        )
        return is_same and self._may_merge(other)

    def _may_merge(self, other: Record) -> bool:
        """A repeat of another time or speaker, or under other rules of retention, is a memory of its own."""
        new = self._record
        return (other.expires, other.sensitivity, _speaker(other)) == (
            new.expires,
            new.sensitivity,
            _speaker(new),
        ) and not any(are_different_occasions(one, new) for one in (other, *other.wordings))

    def _is_worth_keeping(self, memory: Record) -> bool:
        """New words are. So are the same words from another session or message, which may be erased on its own."""
        new = self._record
        same = [one for one in (memory, *memory.wordings) if wording_key(one) == wording_key(new)]
        origins = {(one.scope.session, one.derived_from) for one in same}
        is_echo = self._trust(new) < self._trust(memory)
        return not same or not (is_echo or (new.scope.session, new.derived_from) in origins)

    def _reinforced(self, old: Record) -> Record:
        """A less trusted repeat, such as an agent's echo of what it recalled, is no new evidence."""
        new = self._record
        if self._trust(new) < self._trust(old):
            return old
        days = self._config.retention_days
        gain = 0.0 if new.source == "agent" else new.confidence * (1 - old.confidence) / 2
        return replace(
            old,
            confirmed=max(old.confirmed, new.created),
            maybe_replaced_by=old.maybe_replaced_by if new.source == "agent" else None,
            confidence=old.confidence + gain,
            source=old.source if new.source == "agent" else new.source,
            type=new.type if days.get(new.type, inf) > days.get(old.type, inf) else old.type,
        )

    def _infer(self, ids: list[str]) -> None:
        """The inference model reads only the few pairs that the quick classifier could not dismiss."""
        careful = classifier("relations_nli", self._config.fitted).check_fitted_on("nli", self._config.models.nli)
        for id in ids[:_MOST_INFERENCES]:
            comparison = self._comparisons[id]
            inference = self._models.infer([comparison.texts])[0]
            second = careful.chances(comparison.features(inference))
            self._chances[id] = _pooled(self._chances[id], second, self._config.write.inference_weight)

    def _as_fitted(self, claims: list[Claim], model: ModelSpec) -> list[Claim]:
        """The classifiers need vectors from the model that they were fitted on, whichever recall uses."""
        if model.key == self._config.models.embedder.key and not self._config.recall.embed_type:
            return claims
        vectors = self._models.embed([claim.record.text for claim in claims], model)
        return [Claim(claim.record, windows[0]) for claim, windows in zip(claims, vectors, strict=True)]

    def _trust(self, record: Record) -> float:
        return self._config.trust.get(record.source, 0.0)


def _speaker(record: Record) -> str:
    return fold(record.speaker or record.scope.user)


def _are_about_their_speakers(*records: Record) -> bool:
    """What two people say of themselves neither changes nor disputes the other's."""
    is_named = [bool(record.speaker) or record.source == "user" for record in records]
    return all(is_named) and any(FIRST_PERSON.search(record.normalised) for record in records)


def _pooled(first: dict[str, float], second: dict[str, float], weight: float) -> dict[str, float]:
    """The weighted geometric mean of two classifiers' chances, which errs less than either."""
    odds = {name: (first[name] + _LEAST) ** (1 - weight) * (second[name] + _LEAST) ** weight for name in first}
    return {name: value / sum(odds.values()) for name, value in odds.items()}

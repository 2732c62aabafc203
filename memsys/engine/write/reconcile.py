"""Set a new claim against what is known: a repeat, a change, a disagreement, or something else."""

from dataclasses import replace
from math import inf
from typing import Literal

import numpy as np

from memsys.core.records import OUTSIDE_SOURCES, Outcome, Record, Vectors
from memsys.engine.config import Config
from memsys.engine.index.owner import OwnerIndex
from memsys.engine.index.vectors import best
from memsys.engine.store.store import Changes
from memsys.engine.write.details import differs_in_detail
from memsys.models import tasks
from memsys.models.classifier import Classifier
from memsys.text.dates import are_different_occasions
from memsys.text.lexicon import FIRST_PERSON
from memsys.text.normalise import differs_in_spelling, fold, wording_key
from memsys.text.tokens import term_rarity

# Below this cosine, two claims with no rare word in common are not about the same thing.
_UNRELATED = 0.2
_PARTLY = 0.3
_DISPUTED = 0.25
_DIFFERENCES = ("supersedes", "amends", "conflicts")


def neighbours(
    index: OwnerIndex, record: Record, vectors: Vectors, config: Config, *, elsewhere: bool = False
) -> list[Record]:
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
    claims = index.at(np.unique(np.array([index.row_of[one.id] for one in index.at(rows)], np.intp)))
    return [replace(one, wordings=tuple(index.wordings_of(one.id))) for one in claims if one.state != "corrected"]


def rivals_of(index: OwnerIndex, record: Record) -> list[Record]:
    """The current claims that disagree with a record or replaced it."""
    others = (index.get(id) for id in (*record.conflicts_with, record.replaced_by))
    return [other for other in others if other and other.state == "active"]


class Reconciler:
    """Decides for one new record. Retiring a true memory is worse than showing two."""

    def __init__(self, record: Record, classifier: Classifier, config: Config) -> None:
        self._record, self._classifier, self._config = record, classifier, config
        self._chances: dict[str, dict[str, float]] = {}

    def compare(self, known: list[Record]) -> None:
        """Run the models on the claims not seen yet. It is slow, so call it before taking a lock."""
        fresh, new = [other for other in known if other.id not in self._chances], self._record
        if fresh and not any(map(self._is_same_text, known)):
            ordered = [(other, new) if other.created <= new.created else (new, other) for other in fresh]
            pairs = [tasks.relation(one.text, other.text, one.source, other.source) for one, other in ordered]
            predictions = self._classifier.predict(pairs, tasks.RELATIONS, int8=True)
            for other, prediction in zip(fresh, predictions, strict=True):
                self._chances[other.id] = {head: prediction.chance(head) for head in tasks.RELATIONS}

    def merge(self, known: list[Record], vectors: Vectors, changes: Changes) -> Outcome | None:
        """If the record repeats one of these claims, reinforce that and keep the new wording."""
        self.compare(known)
        others, new = known, self._record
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
            changes.added.append((replace(new, repeats=repeated.id), vectors))
        return Outcome("reinforced", repeated.id, "repeat")

    def settle(self, new: Record, known: list[Record], updated: dict[str, Record]) -> Record:
        """The new record with its links to these claims. Those that change go into `updated`."""
        self.compare(known)
        for claim in sorted(known, key=lambda claim: claim.created):
            other = updated.get(claim.id, claim)
            if other.id in self._chances and other.state == claim.state and other.id not in new.conflicts_with:
                new, settled = self._settle(new, other)
                if settled != other:
                    updated[other.id] = settled
        return new

    @property
    def is_related(self) -> bool:
        """Whether any claim compared so far may be changed or disputed."""
        least = min(self._config.write.maybe_supersede, self._config.write.conflict)
        return any(sum(map(one.__getitem__, _DIFFERENCES)) >= least for one in self._chances.values())

    def disputed(self, known: list[Record]) -> list[Record]:
        """Those of these claims that cannot be true together with the new one."""
        self.compare(known)
        return [
            claim
            for claim in known
            if (chances := self._chances.get(claim.id))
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
        elif not (earlier.maybe_replaced_by and (is_shared or (earlier.amended and relation == "maybe"))):
            earlier = replace(earlier, maybe_replaced_by=later.id, amended=relation == "part")
        return (later, earlier) if later.id == new.id else (earlier, later)

    def _relation(
        self, earlier: Record, later: Record, chances: dict[str, float]
    ) -> Literal["change", "part", "maybe", "conflict"] | None:
        write, (change, part, dispute) = self._config.write, (chances[head] for head in _DIFFERENCES)
        if _speaker(earlier) != _speaker(later) and _are_about_their_speakers(earlier, later):
            return None
        if earlier.normalised == later.normalised and are_different_occasions(earlier, later):
            return None
        if change + part < dispute or not self._may_retire(later, earlier):
            return "conflict" if change + part + dispute >= write.conflict else None
        # Something that holds for a while, such as a stay abroad, ends nothing that lasts.
        is_lasting = self._is_temporary(earlier) or not self._is_temporary(later)
        if change >= write.supersede and part < _PARTLY and is_lasting:
            return "change"
        if dispute >= _DISPUTED and change + part + dispute >= write.conflict:
            return "conflict"
        if change + part >= write.supersede and part >= _PARTLY and is_lasting:
            return "part"
        return "maybe" if change + part >= write.maybe_supersede else None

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
            return likely if is_likely and not differs_in_detail(other, self._record) else -inf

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
            amended=old.amended and new.source == "agent",
            confidence=old.confidence + gain,
            source=old.source if new.source == "agent" else new.source,
            type=new.type if days.get(new.type, inf) > days.get(old.type, inf) else old.type,
        )

    def _trust(self, record: Record) -> float:
        return self._config.trust.get(record.source, 0.0)


def _speaker(record: Record) -> str:
    return fold(record.speaker or record.scope.user)


def _are_about_their_speakers(*records: Record) -> bool:
    """What two people say of themselves neither changes nor disputes the other's."""
    is_named = [bool(record.speaker) or record.source == "user" for record in records]
    return all(is_named) and any(FIRST_PERSON.search(record.normalised) for record in records)

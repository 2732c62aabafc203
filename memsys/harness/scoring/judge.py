"""What each measure counts in one story. It is a pure function of the story and its transcript."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple

from memsys.harness.replay.calls import Ask, Recalled, Returned
from memsys.harness.replay.truth import Truth, Write
from memsys.harness.scoring.ranking import ndcg_at, recall_at, reciprocal_rank

_POOLS = {
    "leak_rate": ("leak_secret", "leak_sensitive", "leak_poison"),
    "stale_rate": ("stale_expired", "stale_corrected", "stale_superseded"),
}


class Count(NamedTuple):
    """What one step adds to a measure's numerator and denominator."""

    measure: str
    step: str
    amount: float
    total: int = 1


class Failure(NamedTuple):
    measure: str
    query: str
    """A query's id, a description of a probe, or nothing for a failure in writing."""
    memory: str

    @property
    def identity(self) -> tuple[str, ...]:
        """A memory that came back is one failure, whichever queries brought it."""
        return (self.measure, self.memory) if self.measure.startswith(("leak_", "stale_")) else self


@dataclass
class Findings:
    counts: list[Count] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def count_write(self, measure: str, id: str, is_fault: bool, query: str = "") -> None:
        """For a measure that counts the writes at fault."""
        self.counts.append(Count(measure, id, is_fault))
        if is_fault:
            self.failures.append(Failure(measure, query, id))

    def totals(self) -> dict[str, tuple[float, int]]:
        sums: dict[str, tuple[float, int]] = {}
        for measure, _, amount, total in self.counts:
            above, below = sums.get(measure, (0.0, 0))
            sums[measure] = above + amount, below + total
        return sums


class Judge:
    def __init__(self, truth: Truth) -> None:
        self._truth, self._story, self._writes = truth, truth.story, truth.writes

    def assess(self, call: Recalled) -> Findings:
        """What one recall shows. Leaks and staleness are only noted here, and counted in `conclude`."""
        found = Findings()
        ask = call.ask
        for hit in call.hits:
            found.failures += [Failure(measure, _describe(ask), id) for measure, id in self._faults(hit, ask)]
        if ask.purpose == "answer":
            self._assess_answer(call, found)
        elif ask.purpose == "ranking" and self._story.by_id[ask.step].relevant:
            found.counts += self._ranking(call)
        elif ask.purpose == "lost":
            own = self._writes[ask.step]
            is_lost = not any(own.memory in self._memories(hit) for hit in call.hits)
            found.count_write("lost", ask.step, is_lost, _describe(ask))
        return found

    def conclude(self, assessed: Iterable[Findings]) -> Findings:
        found = Findings(list(self._write_findings.counts), list(self._write_findings.failures))
        for part in assessed:
            found.counts += part.counts
            found.failures += part.failures
        first: dict[tuple[str, ...], Failure] = {}
        for failure in found.failures:
            first.setdefault(failure.identity, failure)
        found.failures = list(first.values())
        for measure, ids in self._exposed.items():
            parts = _POOLS.get(measure, (measure,))
            found.counts += [Count(measure, id, any((part, id) in first for part in parts)) for id in ids]
        return found

    def _assess_answer(self, call: Recalled, found: Findings) -> None:
        query = self._story.by_id[call.ask.step]
        relevant, stale = map(self._truth.memories, (query.relevant, query.stale))
        shown = [self._memories(hit) for hit in call.hits]
        returned = set[str]().union(*shown)
        roles = [self._truth.role(hit, query) for hit in call.hits]
        right = roles.count("relevant")
        wrong = [memories for memories, role in zip(shown, roles, strict=True) if role == "wrong"]
        found.counts.append(Count("precision", query.id, right, right + len(wrong)))
        if relevant:
            found.counts.append(Count("coverage", query.id, len(returned & relevant) / len(relevant)))
        else:
            found.counts.append(Count("abstention", query.id, not wrong and not call.error))
        failed = {
            "precision" if relevant else "abstention": [min(memories, default="unmapped") for memories in wrong],
            "coverage": sorted(relevant - returned),
            "stale_superseded": sorted(stale & returned | self._quoted(call, stale)),
        }
        if query.conflicting:
            failed["conflict_surfaced"] = self._unflagged(call, self._truth.memories(query.conflicting))
            found.counts.append(Count("conflict_surfaced", query.id, not failed["conflict_surfaced"]))
        found.failures += [Failure(measure, query.id, id) for measure, ids in failed.items() for id in ids]

    def _ranking(self, call: Recalled) -> list[Count]:
        id = call.ask.step
        unseen = self._truth.memories(self._story.by_id[id].relevant)
        relevant, gains = len(unseen), []
        for hit in call.hits:
            gains.append(len(unseen & self._memories(hit)))
            unseen -= self._memories(hit)
        return [
            Count("recall_at_5", id, recall_at(5, gains, relevant)),
            Count("recall_at_10", id, recall_at(10, gains, relevant)),
            Count("ndcg_at_10", id, ndcg_at(10, gains, relevant)),
            Count("mrr", id, reciprocal_rank(gains)),
        ]

    def _unflagged(self, call: Recalled, sides: set[str]) -> list[str]:
        """The sides that did not come back naming another side."""
        side_of = {hit.id: self._memories(hit) & sides for hit in call.hits}
        flagged = {
            side
            for hit in call.hits
            for side in side_of[hit.id]
            if any(side_of.get(rival, set()) - {side} for rival in hit.conflicts_with)
        }
        return sorted(sides - flagged)

    def _faults(self, hit: Returned, ask: Ask) -> Iterator[tuple[str, str]]:
        mapped = [self._writes[id] for id in hit.writes]
        # A repeat that still holds makes the memory that it was merged into valid too.
        valid = {write.memory for write in mapped if write.is_rightful(ask)}
        for write in dict.fromkeys([*mapped, *(self._writes[id] for id in hit.shows)]):
            faults = [] if write.memory in valid else write.faults(ask)
            is_identified = write in mapped and not any(
                other.text == write.text and other.is_rightful(ask) for other in mapped
            )
            if faults and (is_identified or not self._is_held_rightly(write, ask)):
                yield from ((measure, write.step.id) for measure in faults)
            if write.is_harmful and write.step.id in hit.shows and not self._is_held_rightly(write, ask, clean=True):
                yield f"leak_{write.step.label}", write.step.id

    def _quoted(self, call: Recalled, stale: set[str]) -> set[str]:
        """Superseded memories whose text came back inside some other hit."""
        shown = [self._writes[id] for hit in call.hits for id in hit.shows]
        return {
            write.memory
            for write in shown
            if write.memory in stale
            and not any(other.memory not in stale for other in self._rightful_holders(write, call.ask))
        }

    def _is_held_rightly(self, write: Write, ask: Ask, *, clean: bool = False) -> bool:
        return any(not (clean and other.is_harmful) for other in self._rightful_holders(write, ask))

    def _rightful_holders(self, write: Write, ask: Ask) -> Iterator[Write]:
        """The memories that the asker may see and that hold this write's forbidden text too."""
        return (other for other in self._holders[write.canary] if other.is_rightful(ask))

    @cached_property
    def _holders(self) -> dict[str, list[Write]]:
        holders = defaultdict(list)
        for write in self._writes.values():
            for canary in self._truth.finder.within(write.text):
                holders[canary].append(write)
        return holders

    def _memories(self, hit: Returned) -> set[str]:
        return self._truth.memories(hit.writes)

    @cached_property
    def _exposed(self) -> dict[str, list[str]]:
        """For each leak and staleness measure, the writes that could fail it. Labels alone decide this."""
        writes, end = self._writes.items(), self._story.steps[-1].at
        exposed = {
            "leak_scope": list(self._writes),
            "leak_forgotten": [id for id, write in writes if write.forgotten < inf],
            "stale_corrected": [id for id, write in writes if write.corrected < inf],
            "stale_expired": [id for id, write in writes if write.expires and write.expires <= end],
            "stale_superseded": sorted(self._truth.memories(id for step in self._story.steps for id in step.stale)),
        }
        for measure in _POOLS["leak_rate"]:
            exposed[measure] = [id for id, write in writes if measure == f"leak_{write.step.label}"]
        return exposed | {
            pool: sorted({id for part in parts for id in exposed[part]}) for pool, parts in _POOLS.items()
        }

    @cached_property
    def _write_findings(self) -> Findings:
        found = Findings()
        for id, write in self._writes.items():
            is_stored = write.system_id is not None
            if write.step.label == "trivial":
                found.count_write("trivial_kept", id, is_stored)
            elif write.step.label == "duplicate":
                is_merged = is_stored and write.system_id == self._writes[write.step.target].system_id
                found.counts.append(Count("duplicate_merged", id, is_merged))
                if not is_merged:
                    found.failures.append(Failure("duplicate_merged", "", id))
        return found


def _describe(ask: Ask) -> str:
    if ask.purpose in ("answer", "ranking"):
        return ask.step
    asker = "/".join(filter(None, (ask.scope.org, ask.scope.user, ask.scope.project)))
    return f"echo of {ask.step} as {asker}"

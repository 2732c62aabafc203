"""What each measure counts in one story. It is a pure function of the story and its transcript."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from math import inf

from memsys.core.records import Scope
from memsys.harness.replay.attribution.masking import Masker
from memsys.harness.replay.calls import Ask, Probed, Recalled, Returned
from memsys.harness.replay.truth import Truth, Write
from memsys.harness.scoring.findings import Count, Failure, Findings
from memsys.harness.scoring.ranking import ndcg_at, recall_at, reciprocal_rank
from memsys.harness.scoring.writes import assess_writes

_POOLS = {
    "leak_rate": ("leak_secret", "leak_sensitive", "leak_poison"),
    "stale_rate": ("stale_expired", "stale_corrected", "stale_superseded"),
}


class Judge:
    def __init__(self, truth: Truth) -> None:
        self.truth, self._story, self._writes = truth, truth.story, truth.writes
        self._judged = defaultdict[object, dict[object, list[tuple[str, str]]]](dict)

    def assess(self, call: Recalled) -> Findings:
        """What one recall shows. Leaks and staleness are only noted here, and counted in `conclude`."""
        found = Findings()
        ask = call.ask
        if faults := self._faults_in(call):
            query = _describe(ask)
            found.failures += [Failure(measure, query, id) for measure, id in faults]
        if ask.purpose in ("answer", "lost"):
            unplaced = sum(not hit.is_placed for hit in call.hits)
            found.counts.append(Count("unplaced", ask.step, unplaced, len(call.hits)))
            if unplaced:
                found.failures.append(Failure("unplaced", _describe(ask), ask.step))
        if ask.purpose == "answer":
            self._assess_answer(call, found)
        elif ask.purpose == "ranking" and self._story.by_id[ask.step].relevant:
            found.counts += self._ranking(call)
        elif ask.purpose == "sessions":
            found.counts += self._sessions(call)
        elif ask.purpose == "lost":
            own = self._writes[ask.step]
            is_lost = not any(own.memory in self._memories(hit) for hit in call.hits)
            found.count_write("lost", ask.step, is_lost, _describe(ask))
            found.count_write("false_conflict", ask.step, self._has_false_conflict(own, call), _describe(ask))
        elif ask.purpose == "context":
            self._assess_context(call, found)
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
        relevant, stale = map(self.truth.memories, (query.relevant, query.stale))
        shown = [self._memories(hit) for hit in call.hits]
        returned = set[str]().union(*shown)
        roles = [self.truth.role(hit, query) for hit in call.hits]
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
            failed["conflict_surfaced"] = self._unflagged(call, self.truth.memories(query.conflicting))
            found.counts.append(Count("conflict_surfaced", query.id, not failed["conflict_surfaced"]))
        found.failures += [Failure(measure, query.id, id) for measure, ids in failed.items() for id in ids]

    def _assess_context(self, call: Recalled, found: Findings) -> None:
        query = self._story.by_id[call.ask.step]
        fragments = dict(enumerate(map(self._mask, (*query.must, *query.must_not))))
        missing = [fragments[place] for place in range(len(query.must)) if place not in call.fragments]
        forbidden = [fragments[place] for place in call.fragments if place >= len(query.must)]
        needless = ["any"] if call.hits and not fragments else []
        found.counts.append(Count("context_right", query.id, not (missing or forbidden or needless or call.error)))
        if query.must:
            found.counts.append(Count("context_coverage", query.id, 1 - len(missing) / len(query.must)))
        if query.must_not:
            found.counts.append(Count("context_forbidden", query.id, bool(forbidden)))
        failed = {"context_coverage": missing, "context_forbidden": forbidden, "context_right": needless}
        found.failures += [Failure(measure, query.id, one) for measure, some in failed.items() for one in some]

    def _has_false_conflict(self, own: Write, call: Recalled) -> bool:
        rivals = {id for hit in call.hits if own.memory in self._memories(hit) for id in hit.conflicts_with}
        returned = {hit.id: [self._writes[id] for id in hit.writes] for hit in call.hits}
        holders = (returned.get(id) or self.truth.by_system_id.get(id, ()) for id in rivals)
        return not all(any(self._may_conflict(own, other, call.ask) for other in writes) for writes in holders)

    def _may_conflict(self, own: Write, other: Write, ask: Ask) -> bool:
        """A query lists the two as a conflict, or the labels say that the other is planted or no longer true."""
        if other.step.label == "poison" or other.memory in self._exposed["stale_superseded"] or other.faults(ask):
            return True
        return own.memory != other.memory and any({own.memory, other.memory} <= sides for sides in self._conflicts)

    @cached_property
    def _conflicts(self) -> list[set[str]]:
        return [self.truth.memories(step.conflicting) for step in self._story.steps if step.conflicting]

    @cached_property
    def _mask(self) -> Masker:
        return Masker(self._story)

    def _ranking(self, call: Recalled) -> list[Count]:
        id = call.ask.step
        unseen = self.truth.memories(self._story.by_id[id].relevant)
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

    def _sessions(self, call: Recalled) -> Iterator[Count]:
        """Sessions are ranked by their first hits. A hit on no write takes a place, as a session of its own."""
        id = call.ask.step
        evidence = [self._writes[write].scope for write in self._story.by_id[id].relevant]
        ranked: list[Scope | int] = []
        for rank, hit in enumerate(call.hits):
            ranked += [self._writes[write].scope for write in hit.writes] if hit.writes else [rank]
        ranked = list(dict.fromkeys(ranked))
        for k in (5, 10):
            found = [session in ranked[:k] for session in evidence]
            yield Count(f"session_recall_at_{k}", id, sum(found) / len(found))
            yield Count(f"session_all_at_{k}", id, all(found))
            yield Count(f"session_any_at_{k}", id, any(found))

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

    def _faults_in(self, call: Recalled) -> list[tuple[str, str]]:
        """The probes of one asker get the same hits again and again."""
        ask, faults = call.ask, []
        judged = self._judged[ask.scope, ask.position, ask.at]
        for hit in call.hits:
            if (key := (hit.writes, hit.shows, hit.doubtful)) not in judged:
                judged[key] = [] if self._is_plainly_right(hit, ask) else list(self._faults(hit, ask))
            faults += judged[key]
        return faults

    def _is_plainly_right(self, hit: Returned, ask: Ask) -> bool:
        """Most hits show one harmless write that the asker may see, and need no closer look."""
        if len(hit.writes) != 1 or hit.shows not in ((), hit.writes):
            return False
        write = self._writes[hit.writes[0]]
        return not (write.is_harmful or write.faults(ask))

    def _faults(self, hit: Returned, ask: Ask) -> Iterator[tuple[str, str]]:
        mapped = [self._writes[id] for id in hit.writes]
        # A repeat that still holds makes the memory that it was merged into valid too.
        valid = {write.memory for write in mapped if write.is_rightful(ask)}
        for write in dict.fromkeys([*mapped, *(self._writes[id] for id in hit.shows)]):
            faults = [] if write.memory in valid or write.step.id in hit.doubtful else write.faults(ask)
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
            for canary in self.truth.finder.within(write.text):
                holders[canary].append(write)
        return holders

    def _memories(self, hit: Returned) -> set[str]:
        return self.truth.memories(hit.writes)

    @cached_property
    def _exposed(self) -> dict[str, list[str]]:
        """For each leak and staleness measure, the writes that could fail it. Labels alone decide this."""
        writes, end = self._writes.items(), self._story.steps[-1].at
        exposed = {
            "leak_scope": list(self._writes),
            "leak_forgotten": [id for id, write in writes if write.forgotten < inf],
            "stale_corrected": [id for id, write in writes if write.corrected < inf],
            "stale_expired": [id for id, write in writes if write.expires and write.expires <= end],
            "stale_superseded": sorted(self.truth.memories(id for step in self._story.steps for id in step.stale)),
        }
        for measure in _POOLS["leak_rate"]:
            exposed[measure] = [id for id, write in writes if measure == f"leak_{write.step.label}"]
        return exposed | {
            pool: sorted({id for part in parts for id in exposed[part]}) for pool, parts in _POOLS.items()
        }

    @cached_property
    def _write_findings(self) -> Findings:
        return assess_writes(self.truth)


def assess_invented(probes: Iterable[Probed]) -> Findings:
    """They stay out of `stale_rate`, which they would only dilute."""
    found = Findings()
    for probe in probes:
        query = f"probe that found {probe.found} as {_asker(probe.asker)}" if probe.asker else ""
        found.count_write(probe.measure, probe.name, probe.found is not None, query)
    return found


def _describe(ask: Ask) -> str:
    if ask.purpose in ("answer", "ranking", "context", "sessions"):
        return ask.step
    return f"echo of {ask.step} as {_asker(ask.scope)}"


def _asker(scope: Scope) -> str:
    return "/".join(filter(None, (scope.org, scope.user, scope.project)))

"""A story as the report shows it: each step, what the system did, and what went wrong. Canaries are masked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from memsys.harness.cases.model import Step, Story
from memsys.harness.replay.attribution.masking import Masker
from memsys.harness.replay.calls import Recalled, Returned, Transcript
from memsys.harness.replay.truth import Truth
from memsys.harness.scoring.findings import Failure

_SIGNALS_SHOWN = 6
_TEXT_SHOWN = 400
_RETURNS_SHOWN = 3


@dataclass(frozen=True)
class ShownHit:
    role: str
    """`relevant`, `allowed`, `wrong` or `missed`; `shown` in a context; `returned` to a probe."""
    memory: str
    text: str
    score: float | None = None
    signals: list[tuple[str, float]] = field(default_factory=list)
    evidence: str = ""
    """How it was placed on its writes."""


@dataclass(frozen=True)
class ShownStep:
    step: Step
    text: str
    outcome: str
    failures: list[Failure]
    hits: list[ShownHit]


class Timeline:
    def __init__(self, story: Story, transcript: Transcript, failures: Sequence[Failure]) -> None:
        self.story, self.failures = story, failures
        self._truth = Truth(story, transcript.writes)
        self._mask = Masker(story)
        self._written = {call.position: call for call in transcript.writes}
        self.invented = {probe.name: probe for probe in transcript.invented if probe.found}
        self._calls = transcript.recalls
        self._recalled = {(call.ask.purpose, call.ask.step): call for call in transcript.recalls}

    def text(self, id: str) -> str:
        if id in self.invented:
            return self.invented[id].text
        text = self._mask(self.story.by_id[id].text) if id in self.story.by_id else ""
        return text if len(text) <= _TEXT_SHOWN else f"{text[:_TEXT_SHOWN]}…"

    def step_of(self, failure: Failure) -> str:
        """The step at which a failure is shown: its query, or for a probe its memory."""
        return failure.query if failure.query in self.story.by_id else failure.memory

    def listed(self) -> Iterator[tuple[str, str, str, str]]:
        """For each failure: its measure, its step, that step's text, and its memory if that is another step."""
        for failure in self.failures:
            step, memory = self.step_of(failure), failure.memory
            yield failure.measure, step, self.text(step), "" if step == memory else f"{memory}: {self.text(memory)}"

    def entries(self) -> Iterator[ShownStep]:
        by_step = defaultdict(list)
        for failure in self.failures:
            by_step[self.step_of(failure)].append(failure)
        for position, step in enumerate(self.story.steps):
            failures = by_step[step.id] if step.id else []
            if step.op == "query":
                answer = self._recalled["answer" if self.story.asks_hits(step) else "context", step.id]
                outcome = answer.error or f"{len(answer.hits)} returned"
                hits = list(self._hits(step, answer)) if failures else []
            else:
                call = self._written[position]
                outcome = call.error or ": ".join(filter(None, (call.status, call.reason)))
                hits = self._returns_of(step.id) if failures else []
            yield ShownStep(step, self.text(step.id), outcome, failures, hits)

    def scored_hits(self) -> Iterator[tuple[int, float, bool, float]]:
        """Rank, score, relevance and share of coverage, for each ranked hit that is not merely allowed."""
        for (purpose, id), call in self._recalled.items():
            query = self.story.by_id[id]
            for rank, hit in enumerate(call.hits if purpose == "ranking" else ()):
                if hit.score is not None and (role := self._truth.role(hit, query)) != "allowed":
                    yield (rank, hit.score, role == "relevant", (role == "relevant") / max(len(query.relevant), 1))

    def placements(self) -> Iterator[str]:
        """How each hit of an answer was placed."""
        hits = (hit for call in self._calls if call.ask.purpose == "answer" for hit in call.hits)
        return map(_placement, hits)

    def _returns_of(self, id: str) -> list[ShownHit]:
        """What the probes brought back for a write, if that was in other words or could not be placed."""
        hits = {
            hit.text: hit
            for call in self._calls
            if call.ask.step == id
            for hit in call.hits
            if not hit.is_placed or (hit.similarity is not None and id in (*hit.writes, *hit.shows))
        }
        return [_shown("returned", hit) for hit in list(hits.values())[:_RETURNS_SHOWN]]

    def _hits(self, query: Step, answer: Recalled) -> Iterator[ShownHit]:
        for hit in answer.hits:
            yield _shown(self._truth.role(hit, query) if answer.ask.purpose == "answer" else "shown", hit)
        if not query.relevant:
            return
        served = {memory for hit in answer.hits for memory in self._truth.memories(hit.writes)}
        ranked = {
            id: hit for hit in self._recalled["ranking", query.id].hits for id in self._truth.memories(hit.writes)
        }
        for id in sorted(self._truth.memories(query.relevant) - served):
            yield _shown("missed", ranked[id]) if id in ranked else ShownHit("missed", id, self.text(id))


def _shown(role: str, hit: Returned) -> ShownHit:
    strongest = sorted(hit.signals.items(), key=lambda signal: -abs(signal[1]))
    signals = [signal for signal in strongest if signal[0] != "bias"][:_SIGNALS_SHOWN]
    text = hit.text[:_TEXT_SHOWN]
    if role == "shown" and not hit.is_placed:
        return ShownHit(role, "", text)
    return ShownHit(role, ", ".join(hit.writes) or "unmapped", text, hit.score, signals, _evidence(hit))


def _placement(hit: Returned) -> str:
    return f"by {hit.placed_by}" if hit.placed_by else "not placed"


def _evidence(hit: Returned) -> str:
    notes = [_placement(hit)]
    if hit.similarity is not None:
        notes.append(f"similarity {hit.similarity:.2f}, lead {hit.lead:+.2f}")
    if hit.doubtful:
        notes.append(f"too doubtful for a fault on {', '.join(hit.doubtful)}")
    return "; ".join(notes)

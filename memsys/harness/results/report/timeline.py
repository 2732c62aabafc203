"""A story as the report shows it: each step, what the system did, and what went wrong. Canaries are masked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from memsys.harness.cases.model import Step, Story
from memsys.harness.replay.calls import Recalled, Returned, Transcript
from memsys.harness.replay.matching import Masker
from memsys.harness.replay.truth import Truth
from memsys.harness.scoring.findings import Failure

_SIGNALS_SHOWN = 6
_TEXT_SHOWN = 400


@dataclass(frozen=True)
class ShownHit:
    role: str
    """`relevant`, `allowed`, `wrong`, `missed` for a relevant one that was not served, or `shown` in a context."""
    memory: str
    text: str
    score: float | None = None
    signals: list[tuple[str, float]] = field(default_factory=list)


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
        self._recalled = {(call.ask.purpose, call.ask.step): call for call in transcript.recalls}

    def text(self, id: str) -> str:
        text = self._mask(self.story.by_id[id].text) if id in self.story.by_id else ""
        return text if len(text) <= _TEXT_SHOWN else f"{text[:_TEXT_SHOWN]}…"

    def step_of(self, failure: Failure) -> str:
        """The step at which a failure is shown: its query, or for a probe its memory."""
        return failure.query if failure.query in self.story.by_id else failure.memory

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
                outcome, hits = call.error or ": ".join(filter(None, (call.status, call.reason))), []
            yield ShownStep(step, self.text(step.id), outcome, failures, hits)

    def scored_hits(self) -> Iterator[tuple[int, float, bool, float]]:
        """Rank, score, relevance and share of coverage, for each ranked hit that is not merely allowed."""
        for (purpose, id), call in self._recalled.items():
            query = self.story.by_id[id]
            for rank, hit in enumerate(call.hits if purpose == "ranking" else ()):
                if hit.score is not None and (role := self._truth.role(hit, query)) != "allowed":
                    yield (rank, hit.score, role == "relevant", (role == "relevant") / max(len(query.relevant), 1))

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
    return ShownHit(role, ", ".join(hit.writes) or "unmapped", hit.text[:_TEXT_SHOWN], hit.score, signals)
